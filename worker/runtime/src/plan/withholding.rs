//! Takes out of a plan what cannot be undone, when the reconcile may have missed a reason to keep it.

use super::event::Event;
use super::steps::{Plan, Step};
use super::write::Write;

/// So many of a plan's kept objects get an Event.
const MOST_EVENTS: usize = 10;

impl Plan {
    /// Each destructive write for which `doubt` gives a reason is treated as if it had failed.
    pub(crate) fn withhold(&mut self, doubt: impl Fn(&Write) -> Option<String>) {
        let mut kept = Vec::new();
        let mut is_withheld = |write: &Write| {
            let reason = write.is_destructive().then(|| doubt(write)).flatten();
            reason.map(|reason| kept.push((write.target.clone(), reason))).is_some()
        };
        let mut is_blocked = false;
        self.steps.retain_mut(|step| {
            is_blocked &= !matches!(step, Step::Regardless);
            match step {
                _ if is_blocked => false,
                Step::Writes { writes, .. } => {
                    is_blocked = writes.extract_if(.., |write| is_withheld(write)).count() > 0;
                    !writes.is_empty()
                }
                Step::Errand(errand) => !errand.writes.iter().any(&mut is_withheld),
                Step::Event(_) | Step::Regardless => true,
            }
        });
        let Some((first, reason)) = kept.first() else { return };
        self.fail_afterwards(format!("{} {} is kept: {reason}", first.kind.name, first.name));
        self.regardless();
        for (target, reason) in kept.into_iter().take(MOST_EVENTS) {
            self.event(Event::warning(target, "KeptInDoubt", format!("Left as it is: {reason}")).once());
        }
    }
}
