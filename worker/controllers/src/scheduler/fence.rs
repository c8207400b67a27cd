//! After a forced move, binds that the last owner sent may still land, on room that looks free.
//!
//! Each of them carries its pod's resourceVersion. So nothing is placed until every waiting pod has been written
//! to: that either voids the bind, or meets a conflict and shows that it has landed. A few pods that a webhook keeps
//! from being written to hold up only the pods that would not fit if those few were on the same node.

use std::collections::BTreeSet;
use std::sync::Arc;

use bulkhead_runtime::{Fate, Name, Plan, World};
use jiff::Timestamp;

use super::errands::Purpose;
use super::pacing::{MOST_ERRANDS, PATIENCE};
use super::state::State;
use super::views::PodFacts;
use super::writes;

/// More would leave no room on any node, and make each attempt costly.
const MOST_SUPPOSED: usize = 64;

pub struct Fence {
    /// When no bind can land any more.
    until: Timestamp,
    /// A write has gone out, so the pods have been listed anew, and the last owner never saw those that come later.
    is_complete: bool,
    suspects: BTreeSet<Name>,
    /// The suspects that have not been written to.
    untouched: BTreeSet<Name>,
    /// The pods whose turn came, and that have to wait for the fence's end.
    put_off: BTreeSet<Name>,
}

impl Fence {
    pub fn new(until: Timestamp) -> Self {
        let (suspects, untouched, put_off) = Default::default();
        Self { until, is_complete: false, suspects, untouched, put_off }
    }

    pub fn suspects(&self, key: &str) -> bool {
        self.suspects.contains(key)
    }

    pub fn put_off(&mut self, key: &str) {
        self.put_off.insert(key.into());
    }

    pub fn suspect(&mut self, key: &str) {
        if !self.is_complete {
            self.suspects.insert(key.into());
            self.untouched.insert(key.into());
        }
    }

    pub fn clear(&mut self, key: &str) {
        self.suspects.remove(key);
        self.untouched.remove(key);
    }

    pub fn settle(&mut self, key: &str, fate: &Fate) {
        self.is_complete |= *fate != Fate::Unsent;
        match fate {
            Fate::Done => self.clear(key),
            Fate::Unsent | Fate::Stale => self.untouched.extend(self.suspects.get(key).cloned()),
            // Only time will tell.
            Fate::Refused(_) => {}
        }
    }
}

impl State {
    /// Whether pods may be placed. If not, plans the next writes that lead there.
    pub fn passes_fence(&mut self, world: &World<'_>, plan: &mut Plan) -> bool {
        let Some(fence) = &mut self.fence else { return true };
        let is_over = fence.until <= world.now();
        if is_over && !fence.suspects.is_empty() {
            world.insist_on_fresh_lists();
        }
        if is_over || (fence.is_complete && fence.suspects.is_empty()) {
            let waiting = fence.put_off.iter().filter(|key| !self.flights.contains_key(*key));
            waiting.for_each(|key| self.queue.retry_now(key));
            self.fence = None;
            return true;
        }
        let room = MOST_ERRANDS.saturating_sub(self.errands.count());
        let next: Vec<_> = fence.untouched.extract_if(.., |key| !self.errands.has(key)).take(room).collect();
        for pod in next.iter().filter_map(|key| self.queue.get(key)) {
            self.errands.send(plan, pod, Purpose::Fence, [writes::touch(pod, None, world.now())]);
        }
        plan.wake_at(fence.until);
        if !fence.is_complete || !fence.untouched.is_empty() || fence.suspects.len() > MOST_SUPPOSED {
            return false;
        }
        let may_clear_soon = fence.suspects.iter().any(|key| self.errands.has_recent(key));
        plan.wake_at(may_clear_soon.then(|| world.now() + PATIENCE));
        !may_clear_soon
    }

    /// The pods that may yet turn up on any node.
    pub fn suspects(&self) -> Vec<Arc<PodFacts>> {
        let keys = self.fence.iter().flat_map(|fence| &fence.suspects);
        keys.filter_map(|key| self.queue.get(key).cloned()).collect()
    }
}
