//! Where a Job stands: its stored status, together with what its pods have done since.

use std::collections::{BTreeMap, HashSet};

use bulkhead_runtime::Uid;
use bulkhead_views::Pod;
use bulkhead_views::conditions::Truth;
use bulkhead_views::pod::{COMPLETION_INDEX, INDEX_FAILURES, INDEX_IGNORED_FAILURES, Phase};
use jiff::Timestamp;

use super::tracking::is_tracked;
use crate::batch::indexes::Indexes;
use crate::batch::policy::Action;
use crate::batch::seconds_after;
use crate::batch::view::{Job, Uncounted};
use crate::common::count;

pub struct Census<'a> {
    pub job: &'a Job,
    /// The Job or its namespace is being deleted, so there will be no more pods.
    pub is_going: bool,
    /// Whether a suspension clears `startTime`.
    pub forgets_start: bool,
    pub pods: Vec<&'a Pod>,
    pub active: Vec<&'a Pod>,
    /// Deleted, but not yet stopped.
    pub terminating: Vec<&'a Pod>,
    /// Those with the finalizer that the stored status lists as uncounted.
    pub listed: Vec<&'a Pod>,
    /// All others with the finalizer.
    pub unlisted: Vec<&'a Pod>,
    /// The indexes that have ended, either way, according to the stored status.
    pub recorded_indexes: Indexes,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// Under a per-index limit, the last failed pod of each index that waits for another try. It alone knows
    /// how many tries there have been, so it is kept until its replacement exists.
    pub predecessors: BTreeMap<i32, &'a Pod>,
    pub succeeded: i32,
    pub failed: i32,
}

impl<'a> Census<'a> {
    pub fn new(job: &'a Job, pods: Vec<&'a Pod>, is_going: bool) -> Self {
        let those = |is: fn(&Pod) -> bool| pods.iter().copied().filter(move |pod| is(pod));
        let uncounted = job.status.uncounted.as_ref();
        let uids: HashSet<&Uid> = uncounted.into_iter().flat_map(Uncounted::uids).collect();
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            those(is_tracked).partition(|pod| uids.contains(&pod.meta.uid));
        let (completed_indexes, failed_indexes, recorded_indexes) = ended_indexes(job, &unlisted);

        let succeeded = match job.index_count() {
            Some(_) => completed_indexes.count(),
            None => job.status.succeeded.saturating_add(
                uncounted.map_or(0, |uncounted| count(&uncounted.succeeded))
                    + count(unlisted.iter().filter(|pod| pod.status.phase == Phase::Succeeded)),
            ),
        };
        let failed = job.status.failed.saturating_add(
            uncounted.map_or(0, |uncounted| count(&uncounted.failed))
                + count(unlisted.iter().filter(|pod| job.has_failed(pod) && job.counts_failure_of(pod))),
        );
        let mut census = Self {
            job,
            is_going,
            forgets_start: false,
            active: those(Pod::is_active).collect(),
            terminating: those(|pod| pod.meta.is_deleting() && !pod.is_finished()).collect(),
            pods,
            listed,
            unlisted,
            recorded_indexes,
            completed_indexes,
            failed_indexes,
            predecessors: BTreeMap::new(),
            succeeded,
            failed,
        };
        if job.spec.backoff_limit_per_index.is_some() {
            census.predecessors = census.find_predecessors();
        }
        census
    }

    /// The indexes that have ended, or that one of these pods has.
    pub fn ended_or_held_by(&self, pods: &[&Pod]) -> Indexes {
        let ended = self.completed_indexes.union(&self.failed_indexes);
        ended.with(pods.iter().filter_map(|pod| self.job.index_of(pod)))
    }

    pub fn is_predecessor(&self, pod: &Pod) -> bool {
        let predecessor = self.job.index_of(pod).and_then(|index| self.predecessors.get(&index));
        predecessor.is_some_and(|predecessor| predecessor.meta.uid == pod.meta.uid)
    }

    fn find_predecessors(&self) -> BTreeMap<i32, &'a Pod> {
        let taken = self.ended_or_held_by(&self.active);
        let mut failed: Vec<_> = (self.listed.iter().chain(&self.unlisted))
            .filter(|pod| self.job.has_failed(pod))
            .filter_map(|pod| Some((self.job.index_of(pod).filter(|index| !taken.contains(*index))?, *pod)))
            .collect();
        // Of several for one index, the map keeps the last.
        failed.sort_by_key(|(_, pod)| (Tries::before(pod).total(), finish_time(pod)));
        failed.into_iter().collect()
    }
}

/// The completed ones, the failed ones, and those of both that are already stored. The apiserver refuses an index
/// that has both completed and failed, so what is stored stands, and otherwise success wins.
fn ended_indexes(job: &Job, pods: &[&Pod]) -> (Indexes, Indexes, Indexes) {
    let Some(count) = job.index_count() else { return Default::default() };
    let completed = Indexes::parse(&job.status.completed_indexes, count);
    let failed = Indexes::parse(job.status.failed_indexes.as_deref().unwrap_or_default(), count);
    let recorded = completed.union(&failed);
    let open = || {
        let indexed = pods.iter().filter_map(|pod| Some((job.index_of(pod)?, pod)));
        indexed.filter(|(index, _)| !recorded.contains(*index))
    };
    let successes = open().filter(|(_, pod)| pod.status.phase == Phase::Succeeded);
    let completed = completed.with(successes.map(|(index, _)| index));
    let last_tries = open().filter(|(index, pod)| !completed.contains(*index) && job.fails_its_index(pod));
    let failed = failed.with(last_tries.map(|(index, _)| index));
    (completed, failed, recorded)
}

/// What a Job makes of one of its pods.
impl Job {
    /// `None` unless the pod has an index that the Job still has.
    pub(super) fn index_of(&self, pod: &Pod) -> Option<i32> {
        let count = self.index_count()?;
        number(pod, COMPLETION_INDEX).filter(|index| *index < count)
    }

    /// A pod on a lost node never reports a failure, so being deleted is one, unless the Job would rather wait.
    pub(super) fn has_failed(&self, pod: &Pod) -> bool {
        match pod.status.phase {
            Phase::Failed => true,
            Phase::Succeeded => false,
            _ => pod.meta.is_deleting() && !self.waits_for_terminating_pods(),
        }
    }

    pub(super) fn counts_failure_of(&self, pod: &Pod) -> bool {
        (self.index_count().is_none() || self.index_of(pod).is_some()) && self.action(pod) != Action::Ignore
    }

    fn action(&self, failed: &Pod) -> Action {
        self.spec.pod_failure_policy.as_ref().map_or(Action::Count, |policy| policy.action(failed))
    }

    fn fails_its_index(&self, pod: &Pod) -> bool {
        let Some(limit) = self.spec.backoff_limit_per_index.filter(|_| self.has_failed(pod)) else {
            return false;
        };
        match self.action(pod) {
            Action::FailIndex => true,
            Action::Ignore => false,
            _ => Tries::before(pod).counted >= limit,
        }
    }
}

/// How often an index has failed. Each pod carries the numbers from before it.
#[derive(Clone, Copy, Default)]
pub struct Tries {
    pub counted: i32,
    pub ignored: i32,
}

impl Tries {
    fn before(pod: &Pod) -> Self {
        let [counted, ignored] =
            [INDEX_FAILURES, INDEX_IGNORED_FAILURES].map(|key| number(pod, key).unwrap_or(0));
        Self { counted, ignored }
    }

    pub fn including(failed: &Pod, job: &Job) -> Self {
        let mut tries = Self::before(failed);
        let counter = if job.counts_failure_of(failed) { &mut tries.counted } else { &mut tries.ignored };
        *counter = counter.saturating_add(1);
        tries
    }

    pub fn total(self) -> i32 {
        self.counted.saturating_add(self.ignored)
    }
}

fn number(pod: &Pod, annotation: &str) -> Option<i32> {
    pod.meta.annotations.get(annotation)?.parse().ok().filter(|number| *number >= 0)
}

/// When the pod stopped, by the best evidence that it has.
pub fn finish_time(pod: &Pod) -> Timestamp {
    let sidecars = (pod.status.init_container_statuses.iter())
        .filter(|status| pod.sidecars().any(|sidecar| sidecar.name == status.name));
    let last_exit = (pod.status.container_statuses.iter().chain(sidecars))
        .try_fold(None, |last, status| Some(last.max(Some(status.state.terminated?.finished_at?))));
    let unready = || {
        pod.status
            .conditions
            .ready_changed
            .filter(|_| pod.condition("Ready").is_some_and(|ready| ready.status == Truth::False))
    };
    let grace = pod.meta.deletion_grace_period_seconds.unwrap_or(0);
    let deletion = || Some(seconds_after(pod.meta.deleted?, grace.saturating_neg()));
    last_exit.flatten().or_else(unready).or_else(deletion).unwrap_or(pod.meta.created)
}
