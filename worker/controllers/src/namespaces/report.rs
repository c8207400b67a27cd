//! What holds a namespace up, as its five conditions.

use std::collections::BTreeMap;

use bulkhead_runtime::{ApiError, Catalog, Kind, Meta, Name, Plan, Target, Write};
use bulkhead_views::Namespace;
use bulkhead_views::conditions::Condition;
use bulkhead_views::namespace::Status;
use jiff::Timestamp;

#[derive(Clone, Default)]
pub struct Report {
    undiscovered: Vec<String>,
    failures: Vec<String>,
    remaining: BTreeMap<Kind, usize>,
    finalizers: BTreeMap<Name, usize>,
}

impl Report {
    pub fn new(catalog: &Catalog) -> Self {
        Self { undiscovered: catalog.unavailable.clone(), ..Self::default() }
    }

    pub fn note_failure(&mut self, error: &ApiError) {
        self.failures.push(error.to_string());
    }

    pub fn count_remaining<'a>(&mut self, kind: Kind, objects: impl Iterator<Item = &'a Meta>) {
        for object in objects {
            *self.remaining.entry(kind).or_default() += 1;
            object.finalizers.iter().for_each(|held| *self.finalizers.entry(held.clone()).or_default() += 1);
        }
    }

    /// Nothing is left, and there is nowhere that something could hide.
    pub fn is_clear(&self) -> bool {
        self.undiscovered.is_empty() && self.failures.is_empty() && self.remaining.is_empty()
    }

    pub fn write(&self, namespace: &Namespace, now: Timestamp) -> Option<Write> {
        Write::status(namespace, &namespace.status, &self.status(&namespace.status, now))
    }

    /// Has the report written, with the error added, if the plan is refused.
    pub fn write_on_failure(self, namespace: &Namespace, now: Timestamp, plan: &mut Plan) {
        let (target, stored) = (Target::from(namespace), namespace.status.clone());
        plan.on_failure(move |error| {
            let mut report = self.clone();
            report.note_failure(error);
            Write::status(&target, &stored, &report.status(&stored, now)).into()
        });
    }

    fn status(&self, stored: &Status, now: Timestamp) -> Status {
        let mut conditions = stored.conditions.clone();
        let mut set = |name, (reason, message), trouble_reason, trouble: Option<String>| {
            conditions.set(match trouble {
                Some(trouble) => Condition::new(name, true, trouble_reason, trouble, now),
                None => Condition::new(name, false, reason, message, now),
            });
        };
        let stale =
            listed(self.undiscovered.iter().map(|api| format!("{api}: stale GroupVersion discovery: {api}")));
        set(
            "NamespaceDeletionDiscoveryFailure",
            ("ResourcesDiscovered", "All resources successfully discovered"),
            "DiscoveryFailed",
            stale.map(|stale| {
                let cause = format!("unable to retrieve the complete list of server APIs: {stale}");
                format!("Discovery failed for some groups, {} failing: {cause}", self.undiscovered.len())
            }),
        );
        // Aggregated discovery gives groups and versions apart, so there is nothing to parse.
        set(
            "NamespaceDeletionGroupVersionParsingFailure",
            ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
            "GroupVersionParsingFailed",
            None,
        );
        set(
            "NamespaceDeletionContentFailure",
            ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
            "ContentDeletionFailed",
            listed(self.failures.iter().cloned()).map(|errors| {
                format!("Failed to delete all resource types, {} remaining: {errors}", self.failures.len())
            }),
        );
        let kinds = self
            .remaining
            .iter()
            .map(|(kind, count)| format!("{}.{} has {count} resource instances", kind.plural, kind.group));
        set(
            "NamespaceContentRemaining",
            ("ContentRemoved", "All content successfully removed"),
            "SomeResourcesRemain",
            listed(kinds).map(|kinds| format!("Some resources are remaining: {kinds}")),
        );
        let held = self
            .finalizers
            .iter()
            .map(|(finalizer, count)| format!("{finalizer} in {count} resource instances"));
        set(
            "NamespaceFinalizersRemaining",
            ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
            "SomeFinalizersRemain",
            listed(held)
                .map(|held| format!("Some content in the namespace has finalizers remaining: {held}")),
        );
        Status { phase: "Terminating".into(), conditions }
    }
}

/// Sorted, so that the same trouble always reads the same. `None` if there is none.
fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    (!items.is_empty()).then(|| items.join(", "))
}
