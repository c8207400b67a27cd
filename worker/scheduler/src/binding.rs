//! Takes a pod from the decision about its node to a bind that has landed, or never will.

use std::sync::Arc;

use bulkhead_model::LATE_WRITES;
use bulkhead_runtime::{Fate, Name, Plan, Uid, Version, World};
use jiff::{SignedDuration, Timestamp};

use crate::errands::Purpose;
use crate::flights::{Doubt, Flight, Promise, Stage};
use crate::placement::Placement;
use crate::plugin::Plugins;
use crate::state::State;
use crate::views::{Claim, NodeFacts, PodFacts, Volume};
use crate::writes;

const TOUCH_PERIOD: SignedDuration = SignedDuration::from_secs(1);
/// Claims take two rounds of writes. Far more mean that something undoes them.
const MOST_ROUNDS: u32 = 16;

impl State {
    pub fn launch(
        &mut self,
        pod: &Arc<PodFacts>,
        Placement { node, promises, devices }: Placement,
        until: Timestamp,
        world: &World<'_>,
        plan: &mut Plan,
    ) {
        if devices.iter().any(|promise| promise.allocation.is_some()) {
            self.ledger.confirm(world);
        }
        let writes = promises.iter().filter_map(|it| writes::promise(it, &node, world));
        self.errands.send(plan, pod, Purpose::Flight, writes);
        self.cluster.place(pod, &node);
        self.nominate(pod, None);
        self.queue.unpark(Plugins::NEIGHBOURS);
        let (uid, stage, has_volumes) =
            (pod.meta.uid.clone(), Stage::AwaitingVolumes { until }, !promises.is_empty());
        self.flights.insert(pod.key.clone(), Flight { uid, node, promises, devices, stage });
        if !has_volumes {
            self.reserve_and_bind(&pod.key, 0, world, plan);
        }
    }

    /// Takes the next step on the pod's ResourceClaims, or binds it if they need none.
    fn reserve_and_bind(&mut self, key: &str, rounds: u32, world: &World<'_>, plan: &mut Plan) {
        let (Some(pod), Some(flight)) = (self.queue.get(key).cloned(), self.flights.get(key)) else {
            return self.abort_flight(key);
        };
        let node = self.cluster.position(&flight.node).map(|at| &self.cluster.sites[at].node.meta);
        let next =
            flight.devices.iter().map(|it| it.next_write(&pod.meta, node.ok_or("the node is gone")?, world));
        let (stage, writes) = match next.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>() {
            Ok(writes) if writes.is_empty() => (Stage::Binding, vec![writes::bind(&pod, &flight.node)]),
            // Their writes would only conflict.
            Ok(_) if self.shares_a_busy_claim(flight) => (Stage::Reserving { rounds }, Vec::new()),
            Ok(writes) if rounds < MOST_ROUNDS => (Stage::Reserving { rounds: rounds + 1 }, writes),
            failure => {
                let problem = failure.err().unwrap_or("a claim keeps changing");
                self.abort_flight(key);
                let message = format!("running PreBind plugin \"DynamicResources\": {problem}");
                return self.report_error(&pod, &message, world, plan);
            }
        };
        self.flights.entry(key.into()).and_modify(|flight| flight.stage = stage);
        self.errands.send(plan, &pod, Purpose::Flight, writes);
    }

    fn shares_a_busy_claim(&self, flight: &Flight) -> bool {
        let writers = self
            .flights
            .iter()
            .filter(|(key, other)| matches!(other.stage, Stage::Reserving { .. }) && self.errands.has(key));
        let mut busy = writers.flat_map(|(_, other)| &other.devices);
        busy.any(|theirs| flight.devices.iter().any(|ours| ours.claim == theirs.claim))
    }

    pub fn report_error(&mut self, pod: &PodFacts, message: &str, world: &World<'_>, plan: &mut Plan) {
        self.queue.retry_later(&pod.key, world.now());
        self.errands.send(plan, pod, Purpose::Report, writes::error(pod, message, world.now()));
    }

    /// Frees the volumes and devices that were set aside for a pod.
    pub fn end_flight(&mut self, key: &str) {
        let Some(flight) = self.flights.remove(key) else { return };
        self.ledger.take_over(key, flight.devices);
        if !flight.promises.is_empty() {
            self.queue.unpark(Plugins::STORAGE);
        }
    }

    fn abort_flight(&mut self, key: &str) {
        self.end_flight(key);
        self.cluster.unplace(key);
        self.queue.unpark(Plugins::ROOM);
        if let Some(pod) = self.queue.get(key).cloned() {
            self.nominate(&pod, Some(pod.wishes().nominated_node.clone()).filter(|node| !node.is_empty()));
        }
    }

    /// Returns whether the pod must be tried again.
    pub fn settle_flight(
        &mut self,
        key: &str,
        uid: &Uid,
        version: Version,
        fate: &Fate,
        world: &World<'_>,
        plan: &mut Plan,
    ) -> bool {
        let Some(flight) = self.flights.get_mut(key).filter(|flight| flight.uid == *uid) else {
            return false;
        };
        let is_bind = matches!(flight.stage, Stage::Binding);
        let is_reservation = matches!(flight.stage, Stage::Reserving { .. });
        let error = match fate {
            Fate::Done | Fate::Stale if is_reservation => return false,
            Fate::Done => {
                self.has_storage_news |= !is_bind;
                return false;
            }
            Fate::Unsent | Fate::Stale => None,
            Fate::Refused(error) => Some(error),
        };
        let what = if is_reservation { "Claim reservation" } else { "Volume binding" };
        let (now, what) = (world.now(), if is_bind { "Binding" } else { what });
        let message = error.map(|error| format!("{what} rejected: {error}"));
        if is_bind && error.is_some_and(|error| error.outcome_is_unknown()) {
            let message = message.unwrap_or_default();
            flight.stage =
                Stage::Doubtful(Doubt { version, until: now + LATE_WRITES, next_touch: now, message });
            return false;
        }
        self.abort_flight(key);
        if let Some((message, pod)) = message.zip(self.queue.get(key)) {
            self.errands.send(plan, pod, Purpose::Report, writes::error(pod, &message, now));
        }
        true
    }

    /// Binds the pods whose volumes are ready, and gives up on those that will not get to their nodes.
    pub fn advance_flights(&mut self, world: &World<'_>, plan: &mut Plan) {
        let has_news = std::mem::take(&mut self.has_storage_news);
        let is_waiting =
            |key: &Name, flight: &Flight| !matches!(flight.stage, Stage::Binding) && !self.errands.has(key);
        let waiting = self.flights.iter().filter(|(key, flight)| is_waiting(key, flight));
        let waiting: Vec<_> = waiting.map(|(key, flight)| (key.clone(), flight.stage.clone())).collect();
        for (key, stage) in waiting {
            match stage {
                Stage::AwaitingVolumes { until } if has_news || until <= world.now() => {
                    self.check_volumes(&key, until, world, plan)
                }
                Stage::AwaitingVolumes { until } => plan.wake_at(until),
                Stage::Reserving { rounds } => self.reserve_and_bind(&key, rounds, world, plan),
                Stage::Doubtful(doubt) => self.check_doubt(&key, doubt, world, plan),
                Stage::Binding => {}
            }
        }
    }

    fn check_volumes(&mut self, key: &str, until: Timestamp, world: &World<'_>, plan: &mut Plan) {
        let (Some(pod), Some(flight)) = (self.queue.get(key).cloned(), self.flights.get(key)) else {
            return self.abort_flight(key);
        };
        let node = self.cluster.position(&flight.node).map(|at| &self.cluster.sites[at].node);
        let are_kept = node.ok_or("the node is gone").and_then(|node| {
            flight.promises.iter().try_fold(true, |all, promise| Ok(is_kept(promise, node, world)? && all))
        });
        let problem = match are_kept {
            Ok(true) => return self.reserve_and_bind(key, 0, world, plan),
            Ok(false) if world.now() < until => return plan.wake_at(until),
            Ok(false) => "context deadline exceeded",
            Err(problem) => problem,
        };
        self.abort_flight(key);
        let message = format!("running PreBind plugin \"VolumeBinding\": binding volumes: {problem}");
        self.report_error(&pod, &message, world, plan);
    }

    fn check_doubt(&mut self, key: &str, doubt: Doubt, world: &World<'_>, plan: &mut Plan) {
        let now = world.now();
        let Some(pod) = self.queue.get(key).filter(|pod| pod.meta.version == doubt.version).cloned() else {
            self.abort_flight(key);
            return self.queue.retry_later(key, now);
        };
        if doubt.until <= now {
            // It can no longer land, but it may have without our seeing it.
            world.insist_on_fresh_lists();
            self.abort_flight(key);
            self.queue.retry_now(key);
        } else if now < doubt.next_touch {
            plan.wake_at(doubt.next_touch);
        } else if let Some(flight) = self.flights.get_mut(key) {
            self.errands.send(plan, &pod, Purpose::Report, [writes::touch(&pod, Some(&doubt.message), now)]);
            flight.stage = Stage::Doubtful(Doubt { next_touch: now + TOUCH_PERIOD, ..doubt });
        }
    }
}

/// Whether the claim is bound to a volume that the node can reach. An error if it no longer will be.
fn is_kept(promise: &Promise, node: &NodeFacts, world: &World<'_>) -> Result<bool, &'static str> {
    let claim = world.readable::<Claim>(&promise.claim).ok_or("a claim is gone")?;
    if let Some(name) = claim.bound_volume() {
        return match world.readable::<Volume>(name) {
            Some(volume) if volume.is_anothers(&claim.meta) => Err("a claim names another's volume"),
            Some(volume) if !volume.is_reachable_from(node) => {
                Err("a volume's node affinity does not match the node")
            }
            volume => Ok(volume.is_some()),
        };
    }
    match &promise.volume {
        Some(name)
            if world.readable::<Volume>(name).is_some_and(|volume| volume.is_meant_for(&claim.meta)) =>
        {
            Ok(false)
        }
        Some(_) => Err("a volume is no longer reserved for its claim"),
        None if claim.selected_node() == Some(&node.meta.name) => Ok(false),
        // This is how a provisioner asks for another node.
        None => Err("provisioning failed"),
    }
}
