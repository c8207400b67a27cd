//! The order of work: first the wanted ordinals from the lowest, then the surplus from the highest, and then the
//! rollout. An ordered set stops at the first pod that is not healthy.

use bulkhead_runtime::{Event, Feature, Halt, Plan, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::pod::Phase;
use jiff::{SignedDuration, Timestamp};

use super::claims::Claims;
use super::members::Members;
use super::pods::{self, Blueprints, Verb};
use super::retention::{Place, Retention};
use super::view::StatefulSet;
use crate::common::pod_writes::MOST_PER_PASS;

/// A pod that its kubelet rejects is not made again sooner than this after it was made.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_secs(1);

/// How the wanted ordinals stand, which decides what may be deleted. The worst of them counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// Surplus pods may go, and the rollout may go on.
    Whole,
    /// A pod is still to be made, and that may be refused. Surplus pods may go, which can make room for it.
    Short,
    /// A pod cannot be made, or an ordered set waits for one. No other pod may go.
    Blocked,
}

/// What one pass has found to do.
#[derive(Default)]
struct Work {
    deletions: Vec<Write>,
    pod_edits: Vec<Write>,
    new_pods: Vec<Write>,
    new_claims: Vec<Write>,
    warnings: Vec<Event>,
    wake_at: Option<Timestamp>,
}

struct Pass<'p, 'a> {
    set: &'a StatefulSet,
    members: &'p Members<'a>,
    blueprints: &'p Blueprints<'a>,
    world: &'p World<'a>,
    retention: Retention<'a>,
    /// How many ordinals so far lack a pod that nothing is known to stand in the way of.
    vacancies: usize,
    work: Work,
}

pub fn advance<'a>(
    members: &Members<'a>,
    blueprints: &Blueprints<'a>,
    retention: Retention<'a>,
    world: &World<'a>,
) -> Result<Plan, Halt> {
    let (set, work) = (members.set, Work::default());
    let mut pass = Pass { set, members, blueprints, world, retention, vacancies: 0, work };
    match pass.fill_ordinals() {
        Standing::Blocked => {}
        Standing::Short => pass.remove_surplus(members.last_healthy()),
        Standing::Whole => {
            pass.remove_surplus(None);
            if pass.work.is_empty() && (!set.is_ordered() || members.surplus().is_empty()) {
                if world.has(Feature::MaxUnavailable) { pass.roll_several() } else { pass.roll() }
            }
        }
    }

    let (work, mut plan) = (pass.work, Plan::new());
    work.warnings.into_iter().for_each(|event| plan.event(event.once()));
    plan.wake_at(work.wake_at);
    // A claim goes with the pod that owns it, so no pod is deleted until the owners are right.
    pass.retention.add_to(&mut plan, world)?;
    plan.in_parallel(work.deletions);
    for writes in [work.pod_edits, work.new_pods, work.new_claims] {
        plan.regardless();
        plan.slow_start(writes);
    }
    Ok(plan)
}

impl Work {
    fn is_empty(&self) -> bool {
        [&self.deletions, &self.pod_edits, &self.new_pods, &self.new_claims].into_iter().all(Vec::is_empty)
    }
}

impl<'a> Pass<'_, 'a> {
    /// Costs what exists: each turn of the loop meets a pod or a claim, or counts a vacancy.
    fn fill_ordinals(&mut self) -> Standing {
        let mut standing = Standing::Whole;
        for ordinal in self.set.ordinals() {
            let claims = Claims::of(self.set, ordinal, self.world);
            let pod = self.members.pods.get(&ordinal).copied();
            self.retention.apply(ordinal, pod, &claims.found);
            standing = standing.max(match pod {
                Some(pod) if pod.is_finished() => self.clear_away(pod),
                Some(pod) if self.is_stuck_before_its_start(ordinal, pod) => self.replace_unstarted(pod),
                Some(pod) => self.maintain(ordinal, pod, &claims),
                None => self.create(ordinal, &claims),
            });
            let is_healthy =
                standing == Standing::Whole && pod.is_some_and(|pod| self.members.is_healthy(pod));
            if self.set.is_ordered() && !is_healthy {
                return Standing::Blocked;
            }
            if self.vacancies >= MOST_PER_PASS {
                break;
            }
        }
        standing
    }

    fn clear_away(&mut self, pod: &Pod) -> Standing {
        let due = pod.meta.created.saturating_add(SHORTEST_LIFE).unwrap_or(pod.meta.created);
        if due > self.world.now() {
            self.work.wake_at = self.work.wake_at.into_iter().chain([due]).min();
        } else if !pod.meta.is_deleting() {
            self.work.deletions.push(pods::delete(self.set, pod));
        }
        Standing::Short
    }

    /// An ordered set would wait for ever for a pod whose template has been given up. One that has never run has
    /// neither served nor written anything, so replacing it out of turn loses nothing.
    fn is_stuck_before_its_start(&self, ordinal: i64, pod: &Pod) -> bool {
        self.set.is_ordered()
            && self.set.rolls()
            && pod.has_never_started()
            && !pod.meta.is_deleting()
            && self.blueprints.would_update(ordinal, pod)
    }

    fn replace_unstarted(&mut self, pod: &Pod) -> Standing {
        // It may have started since the cache last heard of it.
        let delete = Write::delete_if_unchanged(pod);
        self.work.deletions.push(Verb::Delete.report(self.set, &pod.meta.name, delete));
        Standing::Short
    }

    /// Creates the ordinal's claims, or its pod once they exist.
    fn create(&mut self, ordinal: i64, claims: &Claims<'a>) -> Standing {
        let (name, place) = (self.set.pod_name(ordinal), Place { set: self.set, ordinal, pod: None });
        if claims.found.iter().any(|claim| place.awaits_collection(&claim.meta)) {
            return Standing::Blocked;
        }
        if let Some(claim) = claims.found.iter().find(|claim| claim.meta.is_deleting()) {
            return self.obstacle(Verb::Create, &name, &format!("pvc {} is being deleted", claim.meta.name));
        }
        match self.world.get::<Pod>(&name) {
            Some(namesake) if namesake.meta.is_deleting() => return Standing::Blocked,
            Some(_) => {
                return self.obstacle(Verb::Create, &name, "a pod that is not the set's has this name");
            }
            None => {}
        }
        if claims.are_complete() {
            self.work.warnings.extend(claims.found.iter().filter_map(|claim| place.conflict(&claim.meta)));
            self.work.new_pods.push(self.blueprints.create(ordinal));
        } else if self.vacancies <= self.members.pods.len() {
            // Claims cost money, so they keep pace with the pods that the apiserver has admitted.
            self.create_claims(claims);
        }
        self.vacancies += 1;
        Standing::Short
    }

    fn create_claims(&mut self, claims: &Claims<'a>) {
        let room = MOST_PER_PASS.saturating_sub(self.work.new_claims.len());
        self.work.new_claims.extend(claims.create_missing().take(room));
    }

    fn maintain(&mut self, ordinal: i64, pod: &Pod, claims: &Claims<'a>) -> Standing {
        if pod.meta.is_deleting() {
            return Standing::Whole;
        }
        self.work.pod_edits.extend(pods::restore_identity(self.set, ordinal, pod));
        let has_its_storage = claims.are_mounted_by(pod);
        if pod.status.phase == Phase::Pending || !has_its_storage {
            self.create_claims(claims);
        }
        if !has_its_storage {
            let cause = "it does not mount the set's claims, and a pod's volumes cannot be changed";
            return self.obstacle(Verb::Update, &pod.meta.name, cause);
        }
        Standing::Whole
    }

    fn obstacle(&mut self, verb: Verb, pod: &str, cause: &str) -> Standing {
        self.work.warnings.push(verb.failure(self.set, pod, cause));
        Standing::Blocked
    }

    fn remove_surplus(&mut self, spared: Option<i64>) {
        let mut surplus = self.members.surplus();
        surplus.retain(|(ordinal, _)| Some(*ordinal) != spared);
        for &(ordinal, pod) in &surplus {
            self.retention.apply(ordinal, Some(pod), &Claims::of(self.set, ordinal, self.world).found);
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
    }

    /// Deletes the highest outdated pods above the partition, as far as `maxUnavailable` allows. Those that are down anyway
    /// cost nothing. Every ordinal has its pod.
    fn roll_several(&mut self) {
        let (ordinals, members) = (self.set.ordinals(), self.members);
        let wanted = || members.pods.iter().filter(|(ordinal, _)| ordinals.contains(ordinal));
        let down = wanted().filter(|(_, pod)| !members.is_healthy(pod)).count();
        let first = ordinals.start + i64::from(self.set.partition().unwrap_or(0));
        let outdated = wanted().rev().filter(|(ordinal, pod)| {
            self.set.rolls()
                && **ordinal >= first
                && !self.blueprints.is_updated(pod)
                && !pod.meta.is_deleting()
        });
        let (serving, idle): (Vec<&Pod>, Vec<&Pod>) =
            outdated.map(|(_, pod)| *pod).partition(|pod| members.is_healthy(pod));
        let allowed = serving.into_iter().take(self.set.most_unavailable().saturating_sub(down));
        let doomed = idle.into_iter().chain(allowed).take(MOST_PER_PASS);
        self.work.deletions.extend(doomed.map(|pod| pods::delete(self.set, pod)));
    }

    /// Deletes the highest outdated pod above the partition, once all above it are healthy.
    fn roll(&mut self) {
        let ordinals = self.set.ordinals();
        let first = ordinals.start + i64::from(self.set.partition().unwrap_or(0));
        for ordinal in (first..ordinals.end).rev().take_while(|_| self.set.rolls()) {
            let Some(pod) = self.members.pods.get(&ordinal) else { return };
            if !self.blueprints.is_updated(pod) && !pod.meta.is_deleting() {
                return self.work.deletions.push(pods::delete(self.set, pod));
            }
            if !self.members.is_healthy(pod) {
                return;
            }
        }
    }
}
