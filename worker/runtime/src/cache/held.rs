//! The shards that are cached, as the hashes that each view is to have.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_feeds::{Hashes, Ranges};
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{Space, hash_name};
use bulkhead_support::host::Holding;

use super::view::CachedView;
use crate::object::Reach;

#[derive(Default, PartialEq)]
pub struct HeldRanges {
    /// As owner or as standby.
    all: BySpace,
    /// Held earlier, and cached for as long as a feed is in trouble. A feed that nobody wanted would stop, and could
    /// not show whether it has recovered.
    pub(super) kept: Option<BySpace>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct BySpace(BTreeMap<Space, RangeSet>);

impl HeldRanges {
    pub fn new(holdings: &[Holding]) -> Self {
        Self { all: BySpace::new(holdings), kept: None }
    }

    pub fn wanted_by(&self, view: &CachedView) -> RangeSet {
        let held = self.all.concerning(view);
        self.kept.iter().fold(held, |held, kept| held.union(&kept.concerning(view)))
    }

    /// Returns whether that is a change.
    pub(super) fn keep(&mut self, keeps: bool) -> bool {
        let changes = keeps != self.kept.is_some();
        if changes {
            self.kept = keeps.then(|| self.all.clone());
        }
        changes
    }

    /// By the views that share a feed.
    pub(super) fn wanted_by_each(&self, views: &[Arc<CachedView>]) -> Ranges {
        let hashes = |view: &Arc<CachedView>| match view.source.reach {
            Reach::Node => Hashes::of_names(self.wanted_by(view)),
            _ if view.source.only_notable => Hashes::of_notable(self.wanted_by(view)),
            _ => Hashes::of_homes(self.wanted_by(view)),
        };
        views.iter().map(hashes).collect()
    }
}

impl BySpace {
    fn new(holdings: &[Holding]) -> Self {
        let in_space = |space| {
            holdings
                .iter()
                .filter(|held| held.shard.space() == space)
                .map(|held| held.shard.range())
                .collect()
        };
        Self([Space::Namespace, Space::Node, Space::Cluster].map(|space| (space, in_space(space))).into())
    }

    fn concerning(&self, view: &CachedView) -> RangeSet {
        let in_space = |space| self.0.get(&space).cloned().unwrap_or_default();
        match view.source.reach {
            Reach::Namespace => in_space(Space::Namespace),
            Reach::Node => in_space(Space::Node),
            Reach::Duty(duty) if !in_space(Space::Cluster).contains(hash_name(duty)) => RangeSet::default(),
            Reach::Duty(_) | Reach::Everywhere => RangeSet::everything(),
        }
    }
}
