//! Models the runtime, and checks every moment at which a worker gains the right to write.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::{Shard, Space, hash_name};
use bulkhead_protocol::overlapping;
use bulkhead_support::host::{Holding, KeyLoad, Released, Role, ShardHost};
use bulkhead_support::vitals::{Cause, Health, Problem, Vitals};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Pid;
use crate::leader::Namespaces;

const WARM_UP: Duration = Duration::from_millis(150);

fn overlap(a: &Shard, b: &Shard) -> bool {
    a.space() == b.space() && a.range().intersection(b.range()).is_some()
}

/// A time in which a worker lives and cannot work.
#[derive(Clone, Copy)]
pub struct Illness {
    pub cause: Cause,
    pub from: Instant,
    pub until: Instant,
    /// How late its probes notice the start, and the end.
    pub lags: [Duration; 2],
}

impl Illness {
    /// As the runtime's monitor finds it.
    fn health(&self, now: Instant) -> Health {
        let (noticed, over) = (self.from + self.lags[0], self.until + self.lags[1]);
        let (slow, hopeless) = (noticed + Duration::from_millis(2500), noticed + Duration::from_secs(6));
        match now {
            _ if (hopeless..over).contains(&now) => Health::Unhealthy(Problem::new(self.cause, "simulated")),
            _ if slow < over && (slow..over + Duration::from_secs(8)).contains(&now) => Health::Unsure,
            _ => Health::Healthy,
        }
    }
}

#[derive(Default)]
struct Runtime {
    illness: Option<Illness>,
    lease: Option<(IncarnationId, Instant)>,
    warm_at: BTreeMap<Shard, Instant>,
    warming: Option<Instant>,
    /// Where it has writes under way, and under which epoch.
    writing: BTreeMap<Shard, Epoch>,
}

pub struct World {
    pub now: Instant,
    /// The load of each namespace and node, by hash.
    keys: BTreeMap<(Space, u64), f64>,
    pub namespaces: Namespaces,
    runtimes: Vec<Runtime>,
    /// Each `writing` shard by its first hash, with its writer.
    writers: BTreeMap<(Space, u64), (Shard, Pid)>,
    /// Where a write of unknown outcome may still land, and until when.
    doubts: Vec<(Shard, Instant)>,
    /// How often a worker has begun to write where it did not before.
    pub handovers: u64,
    /// How long listing a shard takes.
    pub warm_up: Duration,
}

impl World {
    pub fn new(now: Instant) -> Self {
        let (keys, namespaces, runtimes, writers, doubts) = Default::default();
        Self { now, keys, namespaces, runtimes, writers, doubts, handovers: 0, warm_up: WARM_UP }
    }

    /// A load of zero deletes the key.
    pub fn set_load(&mut self, space: Space, name: &str, load: f64) {
        let key = (space, hash_name(name));
        if space == Space::Namespace {
            self.namespaces.insert(key.1, name.to_owned());
        }
        if load > 0.0 {
            self.keys.insert(key, load)
        } else {
            self.keys.remove(&key)
        };
    }

    pub fn writer_of(&self, space: Space, hash: u64) -> Option<Pid> {
        let (_, (shard, pid)) = self.writers.range(..=(space, hash)).next_back()?;
        (shard.space() == space && shard.range().contains(hash) && self.is_in_force(*pid)).then_some(*pid)
    }

    /// Each key of a space with its load and its writer.
    pub fn keys(&self, space: Space) -> impl Iterator<Item = (f64, Option<Pid>)> {
        self.keys
            .range((space, 0)..=(space, u64::MAX))
            .map(move |((_, hash), load)| (*load, self.writer_of(space, *hash)))
    }

    pub fn sicken(&mut self, pid: Pid, illness: Illness) {
        self.runtimes[pid].illness = Some(illness);
    }

    pub fn is_ill(&self, pid: Pid) -> bool {
        self.runtimes[pid].illness.is_some_and(|illness| illness.until > self.now)
    }

    /// Until when it gets no answer from the apiserver, if it gets none now.
    pub fn cut_off_until(&self, pid: Pid) -> Option<Instant> {
        let illness = self.runtimes[pid].illness.filter(|illness| illness.cause.is_total())?;
        Some(illness.until + illness.lags[1]).filter(|until| *until > self.now)
    }

    pub fn caches(&self, pid: Pid, namespace: &str) -> bool {
        self.runtimes[pid].warm_at.keys().any(|shard| shard.covers(Space::Namespace, namespace))
    }

    pub fn has_writer(&self) -> bool {
        self.writers.values().any(|(_, pid)| self.is_in_force(*pid))
    }

    pub fn take_warming(&mut self, pid: Pid) -> Option<Instant> {
        self.runtimes[pid].warming.take()
    }

    /// The last write in a released shard has ended, perhaps without an answer.
    pub fn finish_release(
        &mut self,
        pid: Pid,
        shard: &Shard,
        epoch: Epoch,
        in_doubt: bool,
    ) -> Option<Instant> {
        let writing = &mut self.runtimes[pid].writing;
        writing.get(shard).filter(|of| **of == epoch)?;
        writing.remove(shard);
        self.writers.remove(&(shard.space(), shard.range().first()));
        let until = in_doubt.then_some(self.now + LATE_WRITES)?;
        self.doubts.push((shard.clone(), until));
        Some(until)
    }

    fn is_in_force(&self, pid: Pid) -> bool {
        self.runtimes[pid].lease.as_ref().is_some_and(|(_, deadline)| *deadline > self.now)
    }

    /// Its requests in flight are cut short, so they may land later.
    fn stop(&mut self, pid: Pid) {
        let Some((_, deadline)) = &mut self.runtimes[pid].lease else { return };
        *deadline = self.now.min(*deadline);
        let until = *deadline + LATE_WRITES;
        for (shard, _) in std::mem::take(&mut self.runtimes[pid].writing) {
            self.writers.remove(&(shard.space(), shard.range().first()));
            self.doubts.push((shard, until));
        }
    }

    fn begin_writing(&mut self, pid: Pid, shard: &Shard, epoch: Epoch) {
        let end = (shard.space(), shard.range().last());
        while let Some((_, (held, other))) =
            self.writers.range(..=end).next_back().filter(|(_, it)| overlap(&it.0, shard))
        {
            assert!(
                !self.is_in_force(*other),
                "{pid} begins to write in {shard} while {other} may write in {held}"
            );
            self.stop(*other);
        }
        self.writers.insert((shard.space(), shard.range().first()), (shard.clone(), pid));
        self.runtimes[pid].writing.insert(shard.clone(), epoch);
    }

    fn hold(&mut self, pid: Pid, holdings: &[Holding]) {
        let (now, warm_up, runtime) = (self.now, self.warm_up, &mut self.runtimes[pid]);
        let cached = std::mem::take(&mut runtime.warm_at);
        for Holding { shard, .. } in holdings {
            let inherited = overlapping(&cached, shard).copied().max();
            let warm_at = inherited.unwrap_or_else(|| *runtime.warming.insert(now + warm_up));
            runtime.warm_at.insert(shard.clone(), warm_at);
        }
        if !self.is_in_force(pid) {
            return self.stop(pid);
        }
        let before = std::mem::take(&mut self.runtimes[pid].writing);
        let roles = holdings.iter().map(|holding| (holding.shard.clone(), holding.role)).collect();
        for shard in before.keys() {
            assert!(
                overlapping(&roles, shard).any(|role| *role != Role::Standby),
                "{pid} was made to drop {shard} in mid-write"
            );
            self.writers.remove(&(shard.space(), shard.range().first()));
        }
        self.doubts.retain(|(_, until)| *until > now);
        for Holding { shard, role } in holdings {
            let earlier = overlapping(&before, shard).copied().max();
            match (*role, earlier) {
                (Role::Owner { epoch, late_writes_until }, _) => {
                    self.begin_writing(pid, shard, epoch);
                    self.handovers += u64::from(earlier.is_none());
                    let doubt = self
                        .doubts
                        .iter()
                        .filter(|(old, _)| overlap(old, shard))
                        .map(|(_, until)| *until)
                        .max();
                    assert!(
                        late_writes_until >= doubt.filter(|until| *until > now),
                        "{shard} forgets late writes"
                    );
                }
                (Role::Releasing, Some(epoch)) => self.begin_writing(pid, shard, epoch),
                (Role::Releasing | Role::Standby, _) => {}
            }
        }
    }
}

pub struct Host {
    pid: Pid,
    world: Arc<Mutex<World>>,
}

impl Host {
    pub fn new(world: Arc<Mutex<World>>) -> Self {
        let pid = world.lock().runtimes.len();
        world.lock().runtimes.push(Runtime::default());
        Self { pid, world }
    }
}

impl ShardHost for Host {
    fn renew(&self, incarnation: &IncarnationId, deadline: Instant) -> bool {
        let mut world = self.world.lock();
        if !world.is_in_force(self.pid) {
            world.stop(self.pid);
            if world.runtimes[self.pid].lease.as_ref().is_some_and(|(old, _)| old == incarnation) {
                return false;
            }
        }
        world.runtimes[self.pid].lease = Some((incarnation.clone(), deadline));
        world.is_in_force(self.pid)
    }

    fn revoke(&self) {
        self.world.lock().stop(self.pid);
    }

    fn hold(&self, holdings: &[Holding]) {
        self.world.lock().hold(self.pid, holdings);
    }

    async fn release(&self, _: &Shard) -> Released {
        unreachable!("the simulation answers a release itself")
    }

    fn is_warm(&self, shard: &Shard) -> bool {
        let world = self.world.lock();
        world.runtimes[self.pid].warm_at.get(shard).is_some_and(|at| *at <= world.now)
    }

    fn warmth_changes(&self) -> watch::Receiver<()> {
        unreachable!("the simulation announces warmth itself")
    }

    fn loads(&self, shard: &Shard) -> Vec<KeyLoad> {
        let (space, range) = (shard.space(), shard.range());
        let key = |(&(_, hash), &load): (&(Space, u64), &f64)| KeyLoad { name: String::new(), hash, load };
        self.world.lock().keys.range((space, range.first())..=(space, range.last())).map(key).collect()
    }

    fn take_vitals(&self) -> Vitals {
        let world = self.world.lock();
        let health = world.runtimes[self.pid].illness.map(|illness| illness.health(world.now));
        Vitals { health: health.unwrap_or_default(), ..Vitals::default() }
    }
}
