# Differences that are meant. `facts` are looked for in the line that would report a difference, and * is any text.
# An entry applies only to a script in which each pattern of `when` is found in a step.

- reason: Bulkhead restores a workload's current revision at once. Stock does so at the workload's next change.
  when: ['"object":"controllerrevisions/']
  facts: ["controllerrevisions/* count: under stock 0; under Bulkhead 1"]
