//! One pass: the ends of earlier writes, and then the next pods in the queue.

use std::sync::Arc;

use bulkhead_runtime::{Plan, World};

use crate::config::{Config, Profile};
use crate::errands::Purpose;
use crate::filter::Attempt;
use crate::pacing::{PATIENCE, namespace_of};
use crate::placement::{Decision, Failure, decide};
use crate::plugin::Plugins;
use crate::preemption::Remedy;
use crate::state::State;
use crate::views::PodFacts;
use crate::writes;

/// The cache cannot take in changes while a pass runs.
const MOST_ATTEMPTS: usize = 32;
/// A search for devices counts as this many.
const COST_OF_DEVICES: usize = 8;

impl State {
    pub fn work(&mut self, config: &Config, world: &World<'_>, plan: &mut Plan) {
        self.errands.now = world.now();
        self.settle_errands(config, world, plan);
        self.advance_flights(world, plan);
        if self.ledger.review(&self.errands, world, plan) {
            self.queue.unpark(Plugins::DEVICES);
        }
        if !self.may_place(world, plan) {
            return;
        }
        let now = world.now();
        self.queue.tick(now);
        let (mut room, mut attempts) = (self.errands.room(), 0);
        while attempts < MOST_ATTEMPTS && !room.is_full() {
            let Some(pod) = self.queue.pop(|key| room.admits(namespace_of(key))) else { break };
            attempts += if pod.wishes().device_claims.is_empty() { 1 } else { COST_OF_DEVICES };
            if let Some(profile) =
                config.profile(&pod.wishes().scheduler).filter(|_| !self.errands.defers(&pod.key))
            {
                self.attempt(&pod, profile, world, plan);
                room.take(&pod.meta.namespace);
            }
        }
        // Without room, the end of an errand wakes us, unless they all hang.
        let next = if attempts >= MOST_ATTEMPTS { now } else { now + PATIENCE };
        plan.wake_at(self.queue.has_ready().then_some(next));
        plan.wake_at(self.queue.next_tick());
    }

    fn attempt(&mut self, pod: &Arc<PodFacts>, profile: &Profile, world: &World<'_>, plan: &mut Plan) {
        if pod.is_unreadable {
            // Its condition cannot be read either, and would be written again at every attempt.
            plan.event(writes::failed_scheduling(pod, "the pod cannot be decoded").once());
            return self.queue.park(&pod.key, Plugins::default(), world.now());
        }
        if let Some(late_binds) = self.late_binds.as_mut().filter(|late_binds| late_binds.suspects(&pod.key))
        {
            return late_binds.put_off(&pod.key);
        }
        self.attempts = self.attempts.wrapping_add(1);
        let (suspects, turn) = (&self.suspects(), self.attempts);
        let Self { cluster, flights, ledger, errands, .. } = &mut *self;
        let resumes = errands.interrupted.remove(&pod.key);
        let attempt = Attempt { pod, profile, cluster, flights, ledger, suspects, world };
        match decide(attempt, turn, resumes) {
            Decision::Place(placement) => {
                self.launch(pod, placement, world.now() + profile.volume_timeout, world, plan)
            }
            Decision::Hold => self.queue.park(&pod.key, Plugins::DEVICES, world.now()),
            Decision::Error(message) => self.report_error(pod, &message, world, plan),
            // The suspects may never come, so they are no reason to preempt or to report anything.
            Decision::Wait(failure) => match &mut self.late_binds {
                Some(late_binds) => late_binds.put_off(&pod.key),
                None => self.keep_waiting(pod, failure, world, plan),
            },
        }
    }

    fn keep_waiting(
        &mut self,
        pod: &Arc<PodFacts>,
        Failure { message, causes, remedy, releases }: Failure,
        world: &World<'_>,
        plan: &mut Plan,
    ) {
        let now = world.now();
        let (node, victims) = match remedy {
            Remedy::None => (None, Vec::new()),
            Remedy::Patience => (self.cluster.nominations.node_of(&pod.key).cloned(), Vec::new()),
            Remedy::Preempt { node, victims } => (Some(node), victims),
        };
        // The nomination is stored first, so that a new owner keeps the room that the victims leave.
        let mut series: Vec<_> =
            writes::unschedulable(pod, &message, node.as_ref(), now).into_iter().chain(releases).collect();
        if let Some(node) = node.as_ref().filter(|_| !victims.is_empty()) {
            let alive = victims.iter().filter(|victim| !victim.meta.is_deleting());
            series.extend(alive.flat_map(|victim| writes::preempt(victim, pod, node, now)));
            // They may have been counting on the same room.
            for rival in self
                .cluster
                .nominations
                .on(node)
                .to_vec()
                .iter()
                .filter(|rival| rival.priority < pod.priority)
            {
                self.nominate(rival, None);
                self.queue.retry_now(&rival.key);
                if !self.errands.has(&rival.key) {
                    self.errands.send(plan, rival, Purpose::Report, [writes::withdraw_nomination(rival)]);
                }
            }
        }
        self.nominate(pod, node);
        self.queue.park(&pod.key, causes, now);
        self.errands.send(
            plan,
            pod,
            if victims.is_empty() { Purpose::Report } else { Purpose::Preemption },
            series,
        );
    }
}
