//! A seeded simulation of a whole fleet on virtual time.
//!
//! Workers run the real [`Session`], replicas the real [`Attendance`], and the planner the real [`Leader`].
//! The network, etcd, the runtime and a spare manager are models. The fence is left out of the check, so the protocol must
//! keep writers apart by deadlines alone.

mod control;
mod election;
mod faults;
mod gray_tests;
mod host;
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Ack, Assignment, Call, FenceState, Profile, Registered, Session};
use bulkhead_support::host::Released;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use self::control::Control;
use self::election::Election;
use self::faults::Poison;
use self::host::{Host, World};
use crate::table::Table;

const SECOND: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(5);
const REPLICAS: usize = 2;
const DUTIES: [&str; 3] = ["pod-cidrs", "volumes", "certificates"];

/// An index into [`Simulation::processes`].
type Pid = usize;

struct Process {
    name: String,
    session: Session<Host>,
    is_running: bool,
    paused_until: Instant,
    cut_off_until: Instant,
    /// The earliest [`Input::Timer`] that is on its way.
    timer: Option<Instant>,
}

/// Something that happens to a worker.
#[derive(Clone)]
enum Input {
    Timer,
    Registered(Instant, Registered),
    Acked(IncarnationId, Instant, Ack),
    Failed(Instant),
    Ended(IncarnationId),
    Left(IncarnationId),
    Assigned(IncarnationId, Assignment),
    Admitted(IncarnationId),
    Released(Shard, Epoch),
    Warmed,
    Terminate,
}

#[derive(Clone)]
enum Event {
    Worker(Pid, Input),
    Request {
        from: Pid,
        replica: usize,
        sent: Instant,
        call: Call,
    },
    /// A write that was planned earlier reaches etcd.
    Commit {
        parent: Arc<Table>,
        table: Arc<Table>,
    },
    Start(String),
    /// Time for the control side to look around.
    Tick,
}

struct Simulation {
    rng: StdRng,
    now: Instant,
    queue: BTreeMap<(Instant, u64), Event>,
    scheduled: u64,
    world: Arc<Mutex<World>>,
    processes: Vec<Process>,
    control: Control,
    election: Election,
    poison: Option<Poison>,
    /// Whether messages are lost, late and repeated.
    stormy: bool,
    tick: Duration,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let now = Instant::now();
        let mut this = Self {
            rng: StdRng::seed_from_u64(seed),
            now,
            queue: BTreeMap::new(),
            scheduled: 0,
            world: Arc::new(Mutex::new(World::new(now))),
            processes: Vec::new(),
            control: Control::new(now),
            election: Election::new(now),
            poison: None,
            stormy: false,
            tick: Duration::from_millis(50),
        };
        this.schedule(now, Event::Tick);
        this
    }

    fn start_worker(&mut self, name: &str) -> Pid {
        let (pid, now) = (self.processes.len(), self.now);
        let session = Session::new(Arc::new(Host::new(self.world.clone())), now);
        let name = name.to_owned();
        self.processes.push(Process {
            name,
            session,
            is_running: true,
            paused_until: now,
            cut_off_until: now,
            timer: None,
        });
        self.schedule(now, Event::Worker(pid, Input::Timer));
        pid
    }

    fn profile(&self, pid: Pid) -> Profile {
        Profile {
            name: self.processes[pid].name.clone(),
            duties: DUTIES.map(String::from).into(),
            ..Profile::default()
        }
    }

    fn schedule(&mut self, at: Instant, event: Event) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), event);
    }

    fn within(&mut self, millis: u64) -> Instant {
        self.now + Duration::from_millis(self.rng.random_range(1..=millis))
    }

    /// Sends a message to or from the worker `pid`.
    fn transmit(&mut self, pid: Pid, message: Event) {
        if self.processes[pid].cut_off_until > self.now {
            return;
        }
        if !self.stormy {
            let at = self.within(5);
            return self.schedule(at, message);
        }
        for _ in 0..[0, 1, 1, 1, 1, 1, 1, 1, 1, 2][self.rng.random_range(0..10)] {
            let worst = if self.rng.random_bool(0.1) { 12_000 } else { 100 };
            let at = self.within(worst);
            self.schedule(at, message.clone());
        }
    }

    fn tell(&mut self, pid: Pid, input: Input) {
        self.transmit(pid, Event::Worker(pid, input));
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), event) = next.remove_entry();
            self.set_time(at);
            match event {
                Event::Worker(pid, input) => self.feed(pid, input),
                Event::Request { from, replica, sent, call } => self.serve(from, replica, sent, call),
                Event::Commit { parent, table } => self.commit(&parent, table),
                Event::Start(name) => _ = self.start_worker(&name),
                Event::Tick => {
                    self.let_poison_work();
                    self.take_turns_at_the_lease();
                    self.look_around();
                    self.schedule(self.now + self.tick, Event::Tick);
                }
            }
        }
        self.set_time(end);
    }

    fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.world.lock().now = now;
    }

    fn feed(&mut self, pid: Pid, input: Input) {
        let (now, process) = (self.now, &mut self.processes[pid]);
        if !process.is_running {
            return;
        }
        if process.paused_until > now {
            let resumed = process.paused_until;
            return self.schedule(resumed, Event::Worker(pid, input));
        }
        // Both take an answer from the apiserver.
        let cut_off = self
            .world
            .lock()
            .cut_off_until(pid)
            .filter(|_| matches!(input, Input::Released(..) | Input::Admitted(_)));
        if let Some(until) = cut_off {
            return self.schedule(until, Event::Worker(pid, input));
        }
        let session = &mut process.session;
        match input {
            Input::Timer => drop(process.timer.take_if(|timer| *timer <= now)),
            Input::Registered(sent, registered) => session.on_registered(sent, registered, now),
            Input::Acked(id, sent, ack) => session.on_ack(&id, sent, ack, now),
            Input::Failed(sent) => session.on_failure(sent, now),
            Input::Ended(id) => session.on_ended(&id, now),
            Input::Left(id) => session.on_left(&id),
            Input::Assigned(id, assignment) => session.on_assignment(&id, assignment, now),
            Input::Admitted(id) => session.on_admitted(&id, FenceState::Enforced, now),
            Input::Released(shard, epoch) => {
                let in_doubt = self.stormy && self.rng.random_bool(0.2);
                let late_writes_until = self.world.lock().finish_release(pid, &shard, epoch, in_doubt);
                session.on_released(&shard, epoch, Released { late_writes_until }, now);
            }
            Input::Warmed => session.on_warmth_change(),
            Input::Terminate => session.leave(now),
        }
        let calls = session.poll(now);
        let (replica, wake_at) = (session.route() % REPLICAS, session.wake_at());
        process.is_running = !session.is_done();
        assert!(wake_at > now || !process.is_running, "the worker would spin");
        if process.timer.is_none_or(|timer| wake_at < timer) {
            process.timer = Some(wake_at);
            self.schedule(wake_at, Event::Worker(pid, Input::Timer));
        }
        let warming = self.world.lock().take_warming(pid);
        if let Some(warm_at) = warming {
            self.schedule(warm_at, Event::Worker(pid, Input::Warmed));
        }
        for call in calls {
            if let Call::Release(shard, epoch) = call {
                let at = self.within(if self.stormy { 3000 } else { 20 });
                self.schedule(at, Event::Worker(pid, Input::Released(shard, epoch)));
            } else {
                self.transmit(pid, Event::Request { from: pid, replica, sent: now, call });
            }
        }
    }
}
