# Differences that are meant. `facts` are looked for in the line that would report a difference, and * is any text.
# An entry applies only to a script in which each pattern of `when` is found in a step.

- reason: When a node that was NotReady falls silent, Bulkhead marks its pods unready. Stock leaves them in their Services.
  when: ['"is":"not-ready"', '"is":"silent"']
  facts: ["/Ready: under stock True", "/status/readyReplicas", "/status/availableReplicas", "daemonsets/* /status/number"]

- reason: An ordered StatefulSet replaces an outdated pod in which nothing has ever started. Stock waits for it for ever.
  when: ['statefulsets/*app:pending', '"set"*statefulsets/*/spec/template']
  facts: ["pods/db-", "statefulsets/db /status", "controllerrevisions/db-"]

- reason: A budget does not count a pod that is stopping after its owner has gone. Stock fails, and keeps its old counts.
  when: [poddisruptionbudgets/, '"delete"']
  facts: ["poddisruptionbudgets/* under stock False SyncFailed", "poddisruptionbudgets/*Healthy: * Bulkhead none", "poddisruptionbudgets/*expectedPods: * Bulkhead none"]

- reason: >-
    A namespaced owner's deletion neither changes nor waits for a cluster-scoped object that names it, since such a
    reference is invalid. Stock takes the reference off, or waits for ever.
  when: ['"object":"*/$ID*ownerReferences']
  facts: ["/$ID* /metadata/ownerReferences", "lost the finalizer foregroundDeletion: under stock never"]

- reason: A StatefulSet that is held after an orphan deletion reports no pods. Stock keeps its last counts.
  when: ['statefulsets/*example.com/hold', 'statefulsets/*Orphan']
  facts: ["statefulsets/* /status/*eplicas: * Bulkhead none", "a takeover would patch statefulsets (statefulset-controller) status.*eplicas"]

- reason: The volume of a pod that is gone is detached at once, also if its ephemeral claim was orphaned. Stock overlooks that for a while.
  when: ['"ephemeral"', '"pods/*Orphan']
  facts: ["volumeattachments/*scratch", "/status/volumesAttached: *scratch"]

- reason: A finalizer that somebody put on an EndpointSlice stays. Stock drops it when it reuses the slice.
  when: ['endpointslices/*/metadata/finalizers']
  facts: ["endpointslices/* finalizer"]

- reason: A DaemonSet and taint eviction race to delete the same pod, and only the second leaves a condition.
  when: ['daemonsets/', NoExecute]
  facts: ["pods/agent-* /status/conditions/DisruptionTarget"]
