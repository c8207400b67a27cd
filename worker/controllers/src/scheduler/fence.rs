//! After a forced move, binds that the last owner sent may still land, on room that looks free.
//!
//! Each of them carries its pod's resourceVersion. So nothing is placed until every waiting pod has been written
//! to: that either voids the bind, or meets a conflict and shows that it has landed.

use std::collections::BTreeSet;

use bulkhead_runtime::{Fate, Name, Plan, World};
use jiff::Timestamp;

use super::errands::Purpose;
use super::state::State;
use super::writes;

pub struct Fence {
    /// When no bind can land any more.
    until: Timestamp,
    /// A write has gone out, so the pods have been listed anew, and the last owner never saw those that come later.
    is_complete: bool,
    suspects: BTreeSet<Name>,
    /// The suspects that have not been written to.
    untouched: BTreeSet<Name>,
}

impl Fence {
    pub fn new(until: Timestamp) -> Self {
        Self { until, is_complete: false, suspects: BTreeSet::new(), untouched: BTreeSet::new() }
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
    pub fn passes_fence(&mut self, most_errands: usize, world: &World<'_>, plan: &mut Plan) -> bool {
        let Some(fence) = &mut self.fence else { return true };
        let is_over = fence.until <= world.now();
        if is_over && !fence.suspects.is_empty() {
            world.insist_on_fresh_lists();
        }
        if is_over || (fence.is_complete && fence.suspects.is_empty()) {
            self.fence = None;
            return true;
        }
        let room = most_errands.saturating_sub(self.errands.count());
        let next: Vec<_> = fence.untouched.extract_if(.., |key| !self.errands.has(key)).take(room).collect();
        for pod in next.iter().filter_map(|key| self.queue.get(key)) {
            self.errands.send(plan, pod, Purpose::Fence, [writes::touch(pod, None, world.now())]);
        }
        plan.wake_at(fence.until);
        false
    }
}
