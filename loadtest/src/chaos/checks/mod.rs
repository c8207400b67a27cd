//! What must never happen. Each check is a pure function of the evidence.

mod nodes;
mod stale_owners;
mod volumes;

use bulkhead_testbed::audit::Entry;
use serde::Serialize;

use super::history::Change;
use super::ledger::Reading;

pub const ALL: &[fn(&Evidence) -> Verdict] = &[
    stale_owners::writes_name_their_incarnation,
    stale_owners::no_write_after_a_successor,
    stale_owners::no_write_without_a_grant,
    nodes::no_cidr_on_two_nodes,
    nodes::no_pod_deleted_from_a_healthy_node,
    volumes::no_volume_bound_to_two_claims,
    volumes::no_volume_attached_twice,
    volumes::nothing_in_use_detached_or_reclaimed,
];

#[derive(Default)]
pub struct Evidence {
    pub audit: Vec<Entry>,
    pub ledger: Vec<Reading>,
    pub history: Vec<Change>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    /// How many cases it could judge, since a check that saw none has shown nothing.
    pub examined: usize,
    pub violations: Vec<String>,
}

impl Verdict {
    pub fn new(name: &str, examined: usize, violations: impl IntoIterator<Item = String>) -> Self {
        Self { name: name.into(), examined, violations: violations.into_iter().collect() }
    }

    /// Each case is one that was examined, with what is wrong with it.
    fn of(name: &str, cases: impl IntoIterator<Item = Option<String>>) -> Self {
        let cases: Vec<_> = cases.into_iter().collect();
        Self::new(name, cases.len(), cases.into_iter().flatten())
    }
}

/// The controller's account that a write was made as.
fn controller(write: &Entry) -> &str {
    write.account().trim_start_matches("system:serviceaccount:kube-system:")
}

fn describe(write: &Entry) -> String {
    let (object, incarnation) = (&write.object, write.incarnation().unwrap_or("no incarnation"));
    let what = format!("{} {} {}/{}", write.verb, object.resource, object.namespace, object.name);
    format!("{}: {what} by {} of {incarnation}", write.received, controller(write))
}
