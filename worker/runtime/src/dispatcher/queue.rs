//! One controller's work queue: deduplicating, fair, with a timer and a back-off per key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::time::Duration;

use bulkhead_feeds::{ApiError, Name};
use bulkhead_support::backoff::Backoff;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::home::Home;
use crate::limits::{FairQueue, noting_stall};
use crate::metrics::QueueMetrics;
use crate::reconciler::Hints;

/// Stock waits up to 1,000 s, which leaves a workload short long after its quota or webhook is mended.
const RETRY: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(60));

/// Once the cause of a refusal has changed. It does not start at once, since admission has caches of its own, and
/// since the cause may change all the time.
const RETRY_AFTER_CHANGE: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub home: Home,
    pub name: Name,
}

/// A key that is being worked on. `notes` are handed back with it, for the next time.
pub struct Job<N> {
    pub key: Key,
    pub waited: Duration,
    pub notes: N,
}

/// What a key needs once its job has ended, beside being woken by changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Then {
    Rest,
    Continue,
    BackOff,
    /// It backs off, until [`WorkQueue::retry_refused`] cuts that short.
    Refused(ApiError),
    /// It waits for [`WorkQueue::release_held`].
    Hold,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Queued(Instant),
    Running { since: Instant, again: bool },
}

struct Entry<N> {
    phase: Phase,
    timer: Option<Instant>,
    retry: Backoff,
    hints: Hints,
    notes: N,
}

struct State<N> {
    fair: FairQueue<Name>,
    entries: HashMap<Key, Entry<N>>,
    timers: BTreeSet<(Instant, Key)>,
    /// The keys whose last job ended in a refusal.
    refused: BTreeMap<Key, ApiError>,
    /// Those whose last job was stopped by a pause or a limit.
    held: BTreeSet<Key>,
    metrics: QueueMetrics,
    /// Since the dispatcher last looked for a key.
    ignored_knocks: u32,
}

pub struct WorkQueue<N> {
    state: Mutex<State<N>>,
    changed: Notify,
}

impl<N: Default> WorkQueue<N> {
    pub fn new(fair: FairQueue<Name>, metrics: QueueMetrics) -> Self {
        let state = State {
            fair,
            entries: HashMap::new(),
            timers: BTreeSet::new(),
            refused: BTreeMap::new(),
            held: BTreeSet::new(),
            metrics,
            ignored_knocks: 0,
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn add(&self, key: Key, hints: Hints) {
        if self.state.lock().add(key, hints) {
            self.changed.notify_one();
        }
    }

    /// The hints that the key has been woken with since they were last taken.
    pub fn take_hints(&self, key: &Key) -> Hints {
        self.state
            .lock()
            .entries
            .get_mut(key)
            .map(|entry| std::mem::take(&mut entry.hints))
            .unwrap_or_default()
    }

    /// Waits for a key and for room to work on it. One task calls this.
    pub async fn next(&self) -> Job<N> {
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                if let Some(job) = state.next() {
                    return job;
                }
                state.timers.first().map(|(due, _)| *due)
            };
            match next_timer {
                Some(due) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn finish(&self, Job { key, notes, .. }: Job<N>, then: Then, wake: Option<Instant>) {
        let state = &mut *self.state.lock();
        state.fair.done(&key.home);
        self.changed.notify_one();
        let Some(entry) = state.entries.get_mut(&key) else { return };
        let again = then == Then::Continue || matches!(entry.phase, Phase::Running { again: true, .. });
        let backs_off = matches!(then, Then::BackOff | Then::Refused(_));
        let retry = backs_off.then(|| Instant::now() + entry.retry.next_pause());
        match then {
            Then::Hold => state.held.insert(key.clone()),
            _ => state.held.remove(&key),
        };
        match then {
            Then::Refused(error) => state.refused.insert(key.clone(), error),
            _ => state.refused.remove(&key),
        };
        if retry.is_none() {
            entry.retry = RETRY;
        } else {
            state.metrics.retries.inc();
        }
        (entry.phase, entry.notes, entry.timer) = (Phase::Idle, notes, wake.into_iter().chain(retry).min());
        state.timers.extend(entry.timer.map(|due| (due, key.clone())));
        if again {
            state.add(key, Hints::default());
        }
    }

    /// Brings forward the next try of the keys, in one home or in all, whose refusal may no longer hold.
    pub fn retry_refused(&self, home: Option<&Home>, may_be_lifted: impl Fn(&ApiError) -> bool) {
        let State { entries, timers, refused, .. } = &mut *self.state.lock();
        let first = home.map(|home| Key { home: home.clone(), name: Name::default() });
        let from_first = refused.range((first.map_or(Bound::Unbounded, Bound::Included), Bound::Unbounded));
        let in_home = from_first.take_while(|(key, _)| home.is_none_or(|home| key.home == *home));
        for (key, _) in in_home.filter(|(_, error)| may_be_lifted(error)) {
            let Some(entry) = entries.get_mut(key) else { continue };
            entry.retry = RETRY_AFTER_CHANGE;
            // A key without a timer is queued or running, and its next refusal starts the new back-off.
            if let Some(due) = &mut entry.timer {
                timers.remove(&(*due, key.clone()));
                *due = (Instant::now() + entry.retry.next_pause()).min(*due);
                timers.insert((*due, key.clone()));
                self.changed.notify_one();
            }
        }
    }

    pub fn release_held(&self) {
        let mut state = self.state.lock();
        for key in std::mem::take(&mut state.held) {
            state.add(key, Hints::default());
        }
        self.changed.notify_one();
    }

    pub fn running(&self) -> Vec<Duration> {
        let age = |entry: &Entry<N>| match entry.phase {
            Phase::Running { since, .. } => Some(since.elapsed()),
            _ => None,
        };
        self.state.lock().entries.values().filter_map(age).collect()
    }

    pub fn held(&self) -> usize {
        self.state.lock().held.len()
    }

    /// Looks at a key's notes, which are blank while its job runs, and at when its next job is due.
    pub fn peek<T>(&self, key: &Key, look: impl FnOnce(&N, Option<Instant>) -> T) -> Option<T> {
        let state = self.state.lock();
        let entry = state.entries.get(key)?;
        Some(look(
            &entry.notes,
            if matches!(entry.phase, Phase::Idle) { entry.timer } else { Some(Instant::now()) },
        ))
    }

    /// Awaits a running job's writes. If they hang, other homes' keys are let past.
    pub async fn during<T>(&self, home: &Home, writes: impl Future<Output = T>) -> T {
        let mut is_stalled = false;
        let stall = || {
            is_stalled = true;
            self.state.lock().fair.stall(home);
            self.changed.notify_one();
        };
        let output = noting_stall(writes, stall).await;
        if is_stalled {
            self.state.lock().fair.resume(home);
        }
        output
    }

    /// Lets another key use a running job's place while the job waits for something slow.
    pub async fn step_aside<T>(&self, home: &Home, slow: impl Future<Output = T>) -> T {
        self.state.lock().fair.done(home);
        self.changed.notify_one();
        let output = slow.await;
        self.state.lock().fair.occupy(home);
        output
    }

    /// Has the dispatcher look again if keys are waiting, and returns how many earlier knocks it has ignored.
    pub fn knock(&self) -> u32 {
        let mut state = self.state.lock();
        let ignored = state.ignored_knocks;
        if state.metrics.depth.get() > 0 {
            state.ignored_knocks += 1;
            self.changed.notify_one();
        }
        ignored
    }

    pub fn others_wait(&self, home: &Home) -> bool {
        self.state.lock().fair.others_wait(home)
    }

    /// Forgets the idle keys that `keep` rejects. It is told whether a key has a timer or is held.
    pub fn retain(&self, keep: impl Fn(&Key, &N, bool) -> bool) {
        let State { entries, timers, refused, held, .. } = &mut *self.state.lock();
        entries.retain(|key, entry| {
            let is_awaited = entry.timer.is_some() || held.contains(key);
            let kept = !matches!(entry.phase, Phase::Idle) || keep(key, &entry.notes, is_awaited);
            if !kept && let Some(due) = entry.timer {
                timers.remove(&(due, key.clone()));
            }
            kept
        });
        refused.retain(|key, _| entries.contains_key(key));
        held.retain(|key| entries.contains_key(key));
        // A gained shard queues all of its keys at once, and few of them stay.
        if entries.capacity() > 1024.max(4 * entries.len()) {
            entries.shrink_to_fit();
        }
    }
}

impl<N: Default> State<N> {
    /// Returns whether the key was newly queued.
    fn add(&mut self, key: Key, hints: Hints) -> bool {
        let idle = || Entry {
            phase: Phase::Idle,
            timer: None,
            retry: RETRY,
            hints: Hints::default(),
            notes: N::default(),
        };
        let entry = self.entries.entry(key.clone()).or_insert_with(idle);
        entry.hints.merge(hints);
        match &mut entry.phase {
            Phase::Idle => {
                entry.phase = Phase::Queued(Instant::now());
                if let Some(due) = entry.timer.take() {
                    self.timers.remove(&(due, key.clone()));
                }
                self.fair.push(&key.home, key.name);
                self.metrics.depth.inc();
                self.metrics.adds.inc();
                return true;
            }
            Phase::Queued(_) => {}
            Phase::Running { again, .. } => *again = true,
        }
        false
    }

    fn next(&mut self) -> Option<Job<N>> {
        let now = Instant::now();
        self.ignored_knocks = 0;
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.add(key, Hints::default());
        }
        let (home, name) = self.fair.pop()?;
        self.metrics.depth.dec();
        let key = Key { home, name };
        let entry = self.entries.get_mut(&key)?;
        let waited = match std::mem::replace(&mut entry.phase, Phase::Running { since: now, again: false }) {
            Phase::Queued(since) => now - since,
            _ => Duration::ZERO,
        };
        Some(Job { key, waited, notes: std::mem::take(&mut entry.notes) })
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Space;
    use futures::FutureExt;

    use super::*;

    fn queue() -> WorkQueue<u32> {
        WorkQueue::new(FairQueue::new(4, false), QueueMetrics::default())
    }

    fn key(name: &str) -> Key {
        Key { home: Home::new(Space::Namespace, "shop"), name: name.into() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_runs_once_at_a_time_and_again_if_it_changed_meanwhile() {
        let queue = queue();
        queue.add(key("web"), Hints::vague());
        queue.add(key("web"), Hints::vague());
        let job = queue.next().await;
        queue.add(key("web"), Hints::vague());
        assert!(queue.next().now_or_never().is_none());
        queue.finish(Job { notes: 7, ..job }, Then::Rest, None);
        let job = queue.next().await;
        assert_eq!(job.notes, 7);
        queue.finish(job, Then::Rest, None);
        assert!(queue.next().now_or_never().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn knocks_add_up_only_while_keys_wait_and_nobody_looks() {
        let queue = queue();
        assert_eq!([queue.knock(), queue.knock()], [0, 0]);
        queue.add(key("web"), Hints::vague());
        assert_eq!([queue.knock(), queue.knock(), queue.knock()], [0, 1, 2]);
        queue.next().await;
        assert_eq!(queue.knock(), 0);
    }

    #[test]
    fn hints_add_up_until_taken_and_a_vague_wake_outweighs_them() {
        let queue = queue();
        ["a", "b"].into_iter().for_each(|hint| queue.add(key("web"), Hints::of(Some(hint))));
        assert_eq!(queue.take_hints(&key("web")).named(), Some(&["a".into(), "b".into()].into()));
        assert_eq!(queue.take_hints(&key("web")).named(), Some(&BTreeSet::new()));
        queue.add(key("web"), Hints::vague());
        queue.add(key("web"), Hints::of(Some("a")));
        assert_eq!(queue.take_hints(&key("web")).named(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_until_a_success() {
        let queue = queue();
        queue.add(key("web"), Hints::vague());
        let mut job = queue.next().await;
        let mut pauses = Vec::new();
        for then in [Then::BackOff, Then::BackOff, Then::BackOff, Then::Continue, Then::BackOff] {
            let finished = Instant::now();
            queue.finish(job, then, None);
            job = queue.next().await;
            pauses.push(finished.elapsed().as_millis());
        }
        assert_eq!(pauses, [5, 10, 20, 0, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_to_what_refused_a_key_cuts_its_back_off_short() {
        let queue = queue();
        queue.add(key("web"), Hints::vague());
        for _ in 0..20 {
            queue.finish(queue.next().await, Then::Refused(ApiError::new(403, "", "quota")), None);
        }
        queue.retry_refused(Some(&Home::new(Space::Namespace, "other")), |_| true);
        queue.retry_refused(None, |error| error.message == "webhook");
        assert!(tokio::time::timeout(Duration::from_secs(5), queue.next()).await.is_err());
        queue.retry_refused(Some(&key("web").home), |error| error.message == "quota");
        assert!(tokio::time::timeout(Duration::from_secs(1), queue.next()).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_forgotten_key_loses_its_timer() {
        let queue = queue();
        let start = Instant::now();
        for (name, seconds) in [("lost", 1), ("kept", 2)] {
            queue.add(key(name), Hints::vague());
            queue.finish(queue.next().await, Then::Rest, Some(start + Duration::from_secs(seconds)));
        }
        queue.retain(|key, _, _| key.name == "kept");
        assert_eq!(queue.next().await.key, key("kept"));
        assert_eq!(start.elapsed(), Duration::from_secs(2));
    }
}
