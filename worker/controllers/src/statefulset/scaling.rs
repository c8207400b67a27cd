//! The order of work: first the wanted ordinals from the lowest, then the surplus from the highest, and then the
//! rollout. An ordered set stops at the first pod that is not healthy.

use bulkhead_runtime::{Event, Halt, Plan, World, Write};
use jiff::{SignedDuration, Timestamp};

use super::claims::Claims;
use super::members::{Members, revision_of};
use super::pods::{self, Blueprints, Verb};
use super::view::StatefulSet;
use crate::common::pod_writes::MOST_PER_PASS;
use crate::views::Pod;
use crate::views::pod::Phase;

/// A pod that its kubelet rejects is not made again sooner than this after it was made.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_secs(1);

/// What one pass has found to do.
#[derive(Default)]
struct Work {
    claim_owners: Vec<Write>,
    pod_edits: Vec<Write>,
    /// Of finished pods, whose ordinals are wanted.
    clearances: Vec<Write>,
    new_pods: Vec<Write>,
    new_claims: Vec<Write>,
    deletions: Vec<Write>,
    obstacles: Vec<Event>,
    wake_at: Option<Timestamp>,
}

struct Pass<'a, 'w> {
    set: &'a StatefulSet,
    members: &'a Members<'a>,
    blueprints: &'a Blueprints<'a>,
    world: &'a World<'w>,
    work: Work,
}

/// Plans the next steps, and returns whether there are any.
pub fn advance(
    members: &Members<'_>,
    blueprints: &Blueprints<'_>,
    world: &World<'_>,
    plan: &mut Plan,
) -> Result<bool, Halt> {
    let mut pass = Pass { set: members.set, members, blueprints, world, work: Work::default() };
    if pass.fill_ordinals() && pass.remove_surplus() && pass.work.writes() == 0 {
        pass.roll();
    }
    let work = pass.work;
    if !work.claim_owners.is_empty() {
        confirm(members.set, world)?;
    }
    let is_busy = work.writes() > 0;
    work.obstacles.into_iter().for_each(|event| plan.event(event.once()));
    plan.wake_at(work.wake_at);
    for writes in
        [work.claim_owners, work.pod_edits, work.clearances, work.new_pods, work.new_claims, work.deletions]
    {
        plan.slow_start(writes);
    }
    Ok(is_busy)
}

/// A claim's owner decides whether its data is deleted, so it is never chosen by a policy or a scale that has
/// changed since, nor given back to a set that is orphaning it.
fn confirm(set: &StatefulSet, world: &World<'_>) -> Result<(), Halt> {
    let live = world.live::<StatefulSet>(&set.meta.name)?.map(|live| live.meta);
    match live.filter(|live| live.uid == set.meta.uid && live.generation == set.meta.generation) {
        Some(live) if !live.is_deleting() => Ok(()),
        _ => Err(Halt::Failed(format!("StatefulSet {} has changed", set.meta.name))),
    }
}

impl Work {
    fn writes(&self) -> usize {
        let lists = [
            &self.claim_owners,
            &self.pod_edits,
            &self.clearances,
            &self.new_pods,
            &self.new_claims,
            &self.deletions,
        ];
        lists.iter().map(|writes| writes.len()).sum()
    }
}

impl Pass<'_, '_> {
    /// Returns whether the later phases may go ahead.
    fn fill_ordinals(&mut self) -> bool {
        let mut vacancies = 0;
        let mut may_go_on = true;
        for ordinal in self.set.ordinals() {
            let claims = Claims::of(self.set, ordinal, self.world);
            let pod = self.members.pods.get(&ordinal);
            match pod {
                Some(pod) if pod.is_finished() => self.clear_away(pod),
                Some(pod) => may_go_on &= self.maintain(ordinal, pod, &claims),
                None => vacancies += usize::from(self.create(ordinal, &claims, vacancies)),
            }
            let is_healthy = may_go_on && pod.is_some_and(|pod| self.members.is_healthy(pod));
            if (self.set.is_ordered() && !is_healthy) || vacancies >= MOST_PER_PASS {
                return false;
            }
        }
        may_go_on
    }

    fn clear_away(&mut self, pod: &Pod) {
        let due = pod.meta.created.saturating_add(SHORTEST_LIFE).unwrap_or(pod.meta.created);
        if due > self.world.now() {
            self.work.wake_at = self.work.wake_at.into_iter().chain([due]).min();
        } else if !pod.meta.is_deleting() {
            self.work.clearances.push(pods::delete(self.set, pod));
        }
    }

    /// Creates the ordinal's claims, or its pod once they exist. Returns whether nothing stands in the way.
    fn create(&mut self, ordinal: i64, claims: &Claims<'_>, earlier_vacancies: usize) -> bool {
        let name = self.set.pod_name(ordinal);
        if claims.await_collection() || self.world.get::<Pod>(&name).is_some() {
            return false;
        }
        if let Some(claim) = claims.being_deleted() {
            let cause = format!("pvc {} is being deleted", claim.meta.name);
            self.work.obstacles.push(Verb::Create.failure(self.set, &name, &cause));
            return false;
        }
        if claims.are_complete() {
            self.work.new_pods.push(self.blueprints.create(ordinal));
        } else if earlier_vacancies <= self.members.pods.len() {
            // Claims cost money, so they keep pace with the pods that the apiserver has admitted.
            self.work.new_claims.extend(claims.create_missing());
        }
        true
    }

    /// Returns whether the pod is, or can be made, what the set says.
    fn maintain(&mut self, ordinal: i64, pod: &Pod, claims: &Claims<'_>) -> bool {
        self.work.claim_owners.extend(claims.apply_retention(pod));
        if pod.meta.is_deleting() {
            return true;
        }
        self.work.pod_edits.extend(pods::restore_identity(self.set, ordinal, pod));
        let has_its_storage = claims.are_mounted_by(pod);
        if pod.status.phase == Phase::Pending || !has_its_storage {
            self.work.new_claims.extend(claims.create_missing());
        }
        if !has_its_storage {
            let cause = "it does not mount the set's claims, and a pod's volumes cannot be changed";
            self.work.obstacles.push(Verb::Update.failure(self.set, &pod.meta.name, cause));
        }
        has_its_storage
    }

    /// Returns whether the rollout may go ahead.
    fn remove_surplus(&mut self) -> bool {
        let surplus = self.members.surplus();
        for (ordinal, pod) in &surplus {
            self.work.claim_owners.extend(Claims::of(self.set, *ordinal, self.world).apply_retention(pod));
        }
        let mut doomed: Vec<&Pod> = surplus.iter().rev().map(|(_, pod)| *pod).collect();
        if self.set.is_ordered() {
            // An unhealthy pod goes only once all below it are healthy.
            let are_rest_healthy = doomed.iter().skip(1).all(|pod| self.members.is_healthy(pod));
            doomed.truncate(1);
            doomed.retain(|pod| are_rest_healthy || self.members.is_healthy(pod));
        }
        doomed.retain(|pod| !pod.meta.is_deleting());
        self.work.deletions.extend(doomed.iter().take(MOST_PER_PASS).map(|pod| pods::delete(self.set, pod)));
        surplus.is_empty() || !self.set.is_ordered()
    }

    /// Deletes the highest outdated pod above the partition, once all above it are healthy.
    fn roll(&mut self) {
        let ordinals = self.set.ordinals();
        let first = ordinals.start + i64::from(self.set.partition().unwrap_or(0));
        for ordinal in (first..ordinals.end).rev().take_while(|_| self.set.rolls()) {
            let Some(pod) = self.members.pods.get(&ordinal) else { return };
            if revision_of(pod) != self.blueprints.update.meta.name && !pod.meta.is_deleting() {
                return self.work.deletions.push(pods::delete(self.set, pod));
            }
            if !self.members.is_healthy(pod) {
                return;
            }
        }
    }
}
