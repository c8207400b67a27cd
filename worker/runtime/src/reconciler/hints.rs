//! What has changed about a key, for reconcilers that keep results in memory and redo only some of them.

use std::collections::BTreeSet;

use bulkhead_feeds::Name;

#[derive(Debug, Default)]
pub struct Hints {
    /// The key was woken without a hint.
    is_vague: bool,
    named: BTreeSet<Name>,
}

impl Hints {
    pub fn vague() -> Self {
        Self { is_vague: true, named: BTreeSet::new() }
    }

    pub fn of(hint: Option<&str>) -> Self {
        Self { is_vague: false, named: hint.into_iter().map(Name::from).collect() }
    }

    pub fn merge(&mut self, other: Self) {
        self.is_vague |= other.is_vague;
        self.named.extend(other.named);
        if self.is_vague {
            self.named.clear();
        }
    }

    pub fn named(&self) -> Option<&BTreeSet<Name>> {
        (!self.is_vague).then_some(&self.named)
    }
}
