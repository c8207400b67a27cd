//! What a check is given, and what it says.

use bulkhead_testbed::audit::Entry;
use jiff::Timestamp;
use serde::Serialize;

use crate::chaos::history::Change;
use crate::chaos::ledger::Reading;

#[derive(Default)]
pub struct Evidence {
    pub audit: Vec<Entry>,
    pub ledger: Vec<Reading>,
    pub history: Vec<Change>,
    pub faults: Vec<Struck>,
    /// Those that need a write all the time.
    pub namespaces: Vec<String>,
}

pub struct Struck {
    pub what: String,
    pub began: Timestamp,
    /// Set if an apiserver may not have learnt of changes to the fence, from the beginning until then.
    pub fence_lags_until: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    /// How many cases it could judge. A check that saw none has shown nothing, and fails.
    pub examined: usize,
    pub violations: Vec<String>,
}

impl Verdict {
    pub fn new(name: &str, examined: usize, violations: impl IntoIterator<Item = String>) -> Self {
        Self { name: name.into(), examined, violations: violations.into_iter().collect() }
    }

    /// Each case is one that was examined, with what is wrong with it.
    pub(super) fn of(name: &str, cases: impl IntoIterator<Item = Option<String>>) -> Self {
        let cases: Vec<_> = cases.into_iter().collect();
        Self::new(name, cases.len(), cases.into_iter().flatten())
    }
}

/// The controller's account that a write was made as.
pub(super) fn controller(write: &Entry) -> &str {
    write.account().trim_start_matches("system:serviceaccount:kube-system:")
}

pub(super) fn describe(write: &Entry) -> String {
    let (object, incarnation) = (&write.object, write.incarnation().unwrap_or("no incarnation"));
    let what = format!("{} {} {}/{}", write.verb, object.resource, object.namespace, object.name);
    format!("{}: {what} by {} of {incarnation}", write.received, controller(write))
}
