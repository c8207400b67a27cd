//! What workers, coordinators and the command line must read alike in what was found.

use std::cmp::Reverse;
use std::fmt;

use crate::insight::{Diff, Explained, ObjectRef, PlannedWrite, Tenant, Top};

/// How much a reason says about why its object waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing is waiting.
    Note,
    /// Something is, for a cause that lies elsewhere.
    Symptom,
    Cause,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Symptom => "symptom",
            Self::Cause => "cause",
        }
    }
}

impl Explained {
    pub fn weight(&self) -> Severity {
        let is_it = |severity: &Severity| severity.name() == self.severity;
        [Severity::Cause, Severity::Symptom].into_iter().find(is_it).unwrap_or(Severity::Note)
    }

    /// Such as `Job shop/kept`.
    pub fn title(&self) -> String {
        title(&self.kind, &self.namespace, &self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&title(&self.kind, &self.namespace, &self.name))
    }
}

fn title(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

impl Diff {
    /// More would not fit in a message.
    const MOST_WRITES: usize = 10_000;

    /// Puts destructive writes first and like ones together, and counts those beyond the limit.
    pub fn arrange(&mut self) {
        self.writes.sort_by(|a, b| {
            (a.likeness(), &a.name, &a.namespace).cmp(&(b.likeness(), &b.name, &b.namespace))
        });
        let beyond = self.writes.split_off(self.writes.len().min(Self::MOST_WRITES));
        self.omitted += total(&beyond);
    }

    pub fn count(&self) -> u64 {
        total(&self.writes) + self.omitted
    }

    /// Each run of like writes, once they are [arranged](Self::arrange).
    pub fn groups(&self) -> impl Iterator<Item = &[PlannedWrite]> {
        self.writes.chunk_by(|a, b| a.likeness() == b.likeness())
    }
}

fn total(writes: &[PlannedWrite]) -> u64 {
    writes.iter().map(|write| u64::from(write.count)).sum()
}

impl PlannedWrite {
    /// So many of a group's objects are named.
    const MOST_NAMED: usize = 5;

    fn likeness(&self) -> impl Ord {
        let Self { destructive, verb, controller, kind, subresource, fields, held_by, .. } = self;
        (
            Reverse((destructive, verb.starts_with("delete"))),
            controller,
            verb,
            kind,
            subresource,
            fields,
            held_by,
        )
    }

    /// A line for one of [`Diff::groups`], such as `delete Job shop/kept (ttl-after-finished)`.
    pub fn describe(group: &[Self]) -> String {
        let [first, ..] = group else { return String::new() };
        let Self { verb, kind, name, subresource, controller, fields, held_by, .. } = first;
        let place = |write: &Self| match write.namespace.as_str() {
            "" => write.name.clone(),
            namespace => format!("{namespace}/{}", write.name),
        };
        let some = |item: &dyn Fn(&Self) -> String| {
            let named: Vec<_> = group.iter().take(Self::MOST_NAMED).map(item).collect();
            let more = group.len() - named.len();
            named.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
        };
        let objects = match total(group) {
            1 => format!("{kind} {}", place(first)),
            count if count == group.len() as u64 && group.iter().all(|write| write.name == *name) => {
                format!("{kind} {name} in {count} namespaces: {}", some(&|write| write.namespace.clone()))
            }
            count => format!("{count} {}: {}", first.resource, some(&place)),
        };
        let part = if subresource.is_empty() { String::new() } else { format!("the {subresource} of ") };
        let fields = if fields.is_empty() { String::new() } else { format!(": {}", fields.join(", ")) };
        let held = held_by.as_ref().map(|pause| format!("; held back: {pause}")).unwrap_or_default();
        let controller = controller.strip_suffix("-controller").unwrap_or(controller);
        format!("{verb} {part}{objects} ({controller}){fields}{held}")
    }
}

impl Top {
    /// Keeps the `most` busiest, in order. Size only breaks ties.
    pub fn rank(&mut self, most: usize) {
        let rates = |it: &Tenant| (it.writes_per_second, it.reconciles_per_second, it.cached_objects);
        self.namespaces.sort_by(|a, b| {
            rates(b).partial_cmp(&rates(a)).unwrap_or(std::cmp::Ordering::Equal).then(a.name.cmp(&b.name))
        });
        self.namespaces.truncate(most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(verb: &str, kind: &str, namespace: &str, name: &str, controller: &str) -> PlannedWrite {
        PlannedWrite {
            verb: verb.into(),
            kind: kind.into(),
            resource: format!("{}s", kind.to_lowercase()),
            namespace: namespace.into(),
            name: name.into(),
            controller: controller.into(),
            count: 1,
            destructive: verb == "delete",
            ..PlannedWrite::default()
        }
    }

    #[test]
    fn deletes_come_first_and_like_writes_share_a_line() {
        let bundle = |namespace| PlannedWrite {
            fields: vec!["data.ca.crt".into()],
            ..write("patch", "ConfigMap", namespace, "kube-root-ca.crt", "publisher")
        };
        let mut diff =
            Diff { writes: ["g", "f", "e", "d", "c", "b", "a"].map(bundle).into(), ..Diff::default() };
        diff.writes
            .insert(3, PlannedWrite { count: 3, ..write("create", "Pod", "shop", "web-*", "replicaset") });
        diff.writes.push(write("delete", "Job", "shop", "kept", "ttl-after-finished-controller"));
        diff.arrange();
        assert_eq!(
            diff.groups().map(PlannedWrite::describe).collect::<Vec<_>>(),
            [
                "delete Job shop/kept (ttl-after-finished)",
                "patch ConfigMap kube-root-ca.crt in 7 namespaces: a, b, c, d, e and 2 more (publisher): data.ca.crt",
                "create 3 pods: shop/web-* (replicaset)",
            ]
        );
        assert_eq!(diff.count(), 11);
    }

    #[test]
    fn what_does_not_fit_is_counted_and_is_never_a_delete_while_there_are_others() {
        let mut writes = vec![write("create", "Pod", "a", "b", "c"); Diff::MOST_WRITES + 1];
        writes.push(write("delete", "Pod", "z", "z", "z"));
        let mut diff = Diff { writes, ..Diff::default() };
        diff.arrange();
        assert_eq!((diff.omitted, diff.count(), diff.writes[0].destructive), (2, 10_002, true));
    }
}
