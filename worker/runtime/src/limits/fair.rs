//! A queue that serves homes in turn and bounds how many items are out at once.
//!
//! Items that are out for long have *stalled*, as writes do behind a hanging webhook. However many homes have such
//! items, the homes that have none still get half of the limit, on top of what is stalled.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::time::Duration;

use crate::home::Home;

/// If the apiserver is this slow for all, few places are added: half of the limit in each such span.
const PATIENCE: Duration = Duration::from_millis(400);

/// The bound on all that is out, stalled or not, as a multiple of the limit.
const MOST_OUT_PER_LIMIT: usize = 32;

/// Awaits `work`, and calls `stall` if that takes long.
pub async fn noting_stall<T>(work: impl Future<Output = T>, stall: impl FnOnce()) -> T {
    let mut work = pin!(work);
    if let Ok(output) = tokio::time::timeout(PATIENCE, &mut work).await {
        return output;
    }
    stall();
    work.await
}

struct Flow<T> {
    items: VecDeque<T>,
    running: usize,
    /// Of the running ones.
    stalled: usize,
    /// The round of its next turn. A home that has been quiet is behind, and so goes first.
    round: u64,
    in_line: bool,
}

pub struct FairQueue<T> {
    flows: BTreeMap<Home, Flow<T>>,
    /// Homes that could be served, by round and then by arrival.
    line: BTreeMap<(u64, u64), Home>,
    round: u64,
    arrivals: u64,
    running: usize,
    stalled: usize,
    limit: usize,
    limit_per_home: usize,
}

impl<T> FairQueue<T> {
    /// With `keep_room`, one home cannot take the whole limit, so its slow items leave room for the others.
    pub fn new(limit: usize, keep_room: bool) -> Self {
        let limit_per_home = if keep_room { limit - limit / 4 } else { limit };
        Self {
            flows: BTreeMap::new(),
            line: BTreeMap::new(),
            round: 0,
            arrivals: 0,
            running: 0,
            stalled: 0,
            limit,
            limit_per_home,
        }
    }

    /// Leaves the limit for one home as it is.
    pub fn resize(&mut self, limit: usize) {
        self.limit = limit;
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn push(&mut self, home: &Home, item: T) {
        self.flow(home).items.push_back(item);
        self.line_up(home);
    }

    /// The next item, if there is room for it. It is out until [`FairQueue::done`].
    pub fn pop(&mut self) -> Option<(Home, T)> {
        let is_full = self.running >= self.limit;
        let has_reserve = self.running - self.stalled < self.limit.div_ceil(2)
            && self.running < self.limit.saturating_mul(MOST_OUT_PER_LIMIT);
        if is_full && !has_reserve {
            return None;
        }
        let may_go = |home: &Home| !is_full || self.flows.get(home).is_some_and(|flow| flow.stalled == 0);
        let ((round, _), home) = self.line.extract_if(.., |_, home| may_go(home)).next()?;
        if round > self.round {
            self.round = round;
            self.flows.retain(|_, flow| !flow.items.is_empty() || flow.running > 0 || flow.round >= round);
        }
        let next_round = self.round + 1;
        let flow = self.flow(&home);
        (flow.round, flow.in_line) = (next_round, false);
        let item = flow.items.pop_front()?;
        self.occupy(&home);
        self.line_up(&home);
        Some((home, item))
    }

    /// Counts one more item as out, whether or not there is room.
    pub fn occupy(&mut self, home: &Home) {
        self.running += 1;
        self.flow(home).running += 1;
    }

    /// One of the home's items has been out for long. [`FairQueue::resume`] must come before it is done.
    pub fn stall(&mut self, home: &Home) {
        self.stalled += 1;
        self.flow(home).stalled += 1;
    }

    pub fn resume(&mut self, home: &Home) {
        self.stalled -= 1;
        self.flow(home).stalled -= 1;
    }

    pub fn done(&mut self, home: &Home) {
        self.running -= 1;
        self.flow(home).running -= 1;
        self.line_up(home);
        if self.running == 0 && self.line.is_empty() {
            self.flows.clear();
        }
    }

    pub fn others_wait(&self, home: &Home) -> bool {
        self.line.values().any(|waiting| waiting != home)
    }

    fn flow(&mut self, home: &Home) -> &mut Flow<T> {
        let quiet = || Flow { items: VecDeque::new(), running: 0, stalled: 0, round: 0, in_line: false };
        self.flows.entry(home.clone()).or_insert_with(quiet)
    }

    fn line_up(&mut self, home: &Home) {
        let Some(flow) = self.flows.get_mut(home) else { return };
        if !flow.in_line && !flow.items.is_empty() && flow.running < self.limit_per_home {
            flow.in_line = true;
            self.arrivals += 1;
            self.line.insert((flow.round, self.arrivals), home.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Space;

    use super::*;

    fn home(name: &str) -> Home {
        Home::new(Space::Namespace, name)
    }

    fn fill(queue: &mut FairQueue<String>, name: &str, count: usize) {
        (0..count).for_each(|n| queue.push(&home(name), format!("{name}{n}")));
    }

    fn serve(queue: &mut FairQueue<String>, count: usize) -> Vec<String> {
        let serve_one = |_| queue.pop().inspect(|(home, _)| queue.done(home)).unwrap().1;
        (0..count).map(serve_one).collect()
    }

    #[test]
    fn busy_homes_take_turns_and_a_quiet_one_goes_first() {
        let mut queue = FairQueue::new(1, true);
        fill(&mut queue, "a", 9);
        fill(&mut queue, "b", 9);
        assert_eq!(serve(&mut queue, 3), ["a0", "b0", "a1"]);
        fill(&mut queue, "quiet", 2);
        assert_eq!(serve(&mut queue, 5), ["quiet0", "b1", "a2", "quiet1", "b2"]);
    }

    #[test]
    fn a_home_that_keeps_coming_back_does_not_starve_a_backlog() {
        let mut queue = FairQueue::new(1, true);
        fill(&mut queue, "backlog", 20);
        let mut served = Vec::new();
        for _ in 0..20 {
            fill(&mut queue, "chatty", 1);
            served.extend(serve(&mut queue, 1));
        }
        assert!(served.iter().filter(|item| item.starts_with("backlog")).count() >= 9, "{served:?}");
    }

    #[test]
    fn any_number_of_stalled_homes_leave_room_for_one_that_is_not() {
        let mut queue = FairQueue::new(4, true);
        (0..10).for_each(|serial| fill(&mut queue, &format!("stuck{serial}"), 9));
        while let Some((home, _)) = queue.pop() {
            queue.stall(&home);
        }
        assert_eq!(queue.running, 10, "one each, and no more");
        fill(&mut queue, "other", 3);
        assert_eq!(std::iter::from_fn(|| queue.pop()).count(), 2);
        queue.done(&home("other"));
        assert_eq!(queue.pop().unwrap().1, "other2");
    }

    #[test]
    fn a_stuck_home_leaves_room_for_the_others() {
        let mut queue = FairQueue::new(4, true);
        fill(&mut queue, "stuck", 9);
        assert_eq!(std::iter::from_fn(|| queue.pop()).count(), 3);
        fill(&mut queue, "other", 2);
        assert_eq!(queue.pop().unwrap().1, "other0");
        assert!(queue.pop().is_none());
        assert!(queue.others_wait(&home("stuck")));
    }
}
