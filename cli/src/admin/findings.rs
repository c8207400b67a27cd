//! Lays out what `diff`, `explain` and `top` find.

use bulkhead_proto::insight::{Diff, Explained, Explanation, PlannedWrite, Tenant, Top};

use super::text::{printable, table};

const MOST_TENANTS: usize = 20;

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

fn incomplete(problems: &[String]) -> impl Iterator<Item = String> {
    problems.iter().map(|problem| format!("Incomplete: {problem}"))
}

pub fn diff(diff: &Diff) -> String {
    let omitted = (diff.omitted > 0).then(|| format!("and {} more writes", diff.omitted));
    let nothing = (diff.count() == 0 && diff.problems.is_empty()).then(|| "Nothing to write.".to_owned());
    let unjudged = diff.unjudged.iter().map(|(controller, why)| format!("Not judged: {controller}: {why}"));
    lines(diff.groups().map(PlannedWrite::describe).chain(omitted).chain(nothing).chain(unjudged))
}

pub fn explanation(Explanation { summary, objects, problems }: &Explanation) -> String {
    let mut all = vec![summary.clone(), String::new()];
    for entries in objects.chunk_by(|a, b| a.title() == b.title()) {
        let indent = "  ".repeat(entries[0].depth as usize);
        all.push(format!("{indent}{}", entries[0].title()));
        for entry in entries {
            all.push(format!("{indent}  - {}", entry.reason));
            all.extend(source(entry).map(|source| format!("{indent}    {source}")));
        }
    }
    lines(all.into_iter().chain(incomplete(problems)))
}

fn source(entry: &Explained) -> Option<String> {
    let Explained {
        controller, worker, last_outcome, last_attempt, next_attempt, trace_url, trace_id, ..
    } = entry;
    let is_ours = !["kubelet", "scheduler", "apiserver"].contains(&controller.as_str());
    let parts = [
        (!controller.is_empty())
            .then(|| if is_ours { format!("{controller} on {worker}") } else { controller.clone() }),
        last_outcome
            .as_ref()
            .zip(last_attempt.as_ref())
            .map(|(outcome, at)| format!("last pass {outcome} at {at}")),
        next_attempt.as_ref().map(|at| format!("next at {at}")),
        trace_url.clone().or_else(|| trace_id.as_ref().map(|id| format!("trace {id}"))),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|line| !line.is_empty())
}

pub fn top(Top { namespaces, problems }: &Top) -> String {
    let row = |tenant: &Tenant| {
        let culprit = tenant.busiest.as_ref().and_then(|it| Some((it.object.as_ref()?, &it.controller)));
        [
            if tenant.name.is_empty() { "(cluster)".to_owned() } else { tenant.name.clone() },
            format!("{:.1}", tenant.writes_per_second),
            format!("{:.1}", tenant.reconciles_per_second),
            format!("{:.1}", tenant.errors_per_second),
            format!("{:.0}ms", tenant.queue_wait_seconds * 1e3),
            tenant.cached_objects.to_string(),
            culprit.map_or("-".to_owned(), |(object, controller)| {
                format!("{} {} ({controller})", object.kind, object.name)
            }),
        ]
    };
    let header = ["NAMESPACE", "WRITES/S", "RECONCILES/S", "ERRORS/S", "QUEUE WAIT", "OBJECTS", "MOST FROM"];
    let rows = [header.map(str::to_owned)].into_iter().chain(namespaces.iter().take(MOST_TENANTS).map(row));
    let problems = lines(incomplete(problems));
    [table(rows), problems].join("\n").trim_end().to_owned()
}
