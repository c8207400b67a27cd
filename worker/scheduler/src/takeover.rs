//! Voids the binds that the last owner may have sent, before pods are placed.

use std::sync::Arc;

use bulkhead_runtime::{Plan, World};

use crate::errands::Purpose;
use crate::pacing::{MOST_ERRANDS, PATIENCE};
use crate::state::State;
use crate::views::PodFacts;
use crate::writes;

/// More would leave no room on any node, and make each attempt costly.
const MOST_SUPPOSED: usize = 64;

impl State {
    /// Whether pods may be placed. If not, plans the next writes that lead there.
    pub fn may_place(&mut self, world: &World<'_>, plan: &mut Plan) -> bool {
        let Some(late_binds) = &mut self.late_binds else { return true };
        let is_over = late_binds.until <= world.now();
        if is_over && !late_binds.suspects.is_empty() {
            world.insist_on_fresh_lists();
        }
        if is_over || (late_binds.is_complete && late_binds.suspects.is_empty()) {
            let waiting = late_binds.put_off.iter().filter(|key| !self.flights.contains_key(*key));
            waiting.for_each(|key| self.queue.retry_now(key));
            self.late_binds = None;
            return true;
        }
        let room = MOST_ERRANDS.saturating_sub(self.errands.count());
        let next: Vec<_> =
            late_binds.untouched.extract_if(.., |key| !self.errands.has(key)).take(room).collect();
        for pod in next.iter().filter_map(|key| self.queue.get(key)) {
            self.errands.send(plan, pod, Purpose::VoidBind, [writes::touch(pod, None, world.now())]);
        }
        plan.wake_at(late_binds.until);
        if !late_binds.is_complete
            || !late_binds.untouched.is_empty()
            || late_binds.suspects.len() > MOST_SUPPOSED
        {
            return false;
        }
        let may_clear_soon = late_binds.suspects.iter().any(|key| self.errands.has_recent(key));
        plan.wake_at(may_clear_soon.then(|| world.now() + PATIENCE));
        !may_clear_soon
    }

    /// The pods that may yet turn up on any node.
    pub fn suspects(&self) -> Vec<Arc<PodFacts>> {
        let keys = self.late_binds.iter().flat_map(|late_binds| &late_binds.suspects);
        keys.filter_map(|key| self.queue.get(key).cloned()).collect()
    }
}
