//! Things that go wrong, and things that operators do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::Space;
use bulkhead_support::vitals::Cause;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::time::Instant;

use super::election::Keeper;
use super::host::Illness;
use super::{Event, Input, LEASE, Pid, REPLICAS, SECOND, Simulation};
use crate::attendance::Attendance;
use crate::command::{Command, Refusal};
use crate::leader::Leader;

/// A namespace that kills whoever holds it for a second.
pub struct Poison {
    pub namespace: String,
    pub kills_standbys: bool,
    /// How long a victim takes to be started again.
    pub restart: Duration,
    pub taken_since: BTreeMap<Pid, Instant>,
    pub deaths: u32,
}

impl Simulation {
    pub(super) fn let_poison_work(&mut self) {
        let Some(mut poison) = self.poison.take() else { return };
        let has_taken = |pid: &Pid| match poison.kills_standbys {
            true => self.world.lock().caches(*pid, &poison.namespace),
            false => self.writer_of(&poison.namespace) == Some(*pid),
        };
        let since = |pid| (pid, poison.taken_since.get(&pid).copied().unwrap_or(self.now));
        poison.taken_since = self.running().into_iter().filter(has_taken).map(since).collect();
        for (pid, since) in &poison.taken_since {
            if self.now >= *since + SECOND {
                self.kill(*pid);
                self.schedule(self.now + poison.restart, Event::Start(self.processes[*pid].name.clone()));
                poison.deaths += 1;
            }
        }
        self.poison = Some(poison);
    }

    pub(super) fn sicken(&mut self, pid: Pid, cause: Cause, until: Instant) {
        let lags = [3000, 5000].map(|most| self.within(most) - self.now);
        self.world.lock().sicken(pid, Illness { cause, from: self.now, until, lags });
    }

    pub(super) fn stop_apiserver(&mut self, until: Instant) {
        self.control.apiserver_down_until = until;
        self.running().into_iter().for_each(|pid| self.sicken(pid, Cause::Unreachable, until));
    }

    pub(super) fn running(&self) -> Vec<Pid> {
        (0..self.processes.len()).filter(|pid| self.processes[*pid].is_running).collect()
    }

    /// The checker goes on counting it as a writer until its deadline, as nobody can know better.
    pub(super) fn kill(&mut self, pid: Pid) {
        self.processes[pid].is_running = false;
    }

    pub(super) fn terminate(&mut self, pid: Pid) {
        self.schedule(self.now, Event::Worker(pid, Input::Terminate));
    }

    pub(super) fn command(&mut self, command: Command) -> Result<(), Refusal> {
        if let Some(table) = command.apply(&self.control.table, &self.control.members)? {
            self.commit(&self.control.table.clone(), Arc::new(table));
        }
        Ok(())
    }

    /// Causes one fault among the workers `worker-0` to `worker-<workers>` and the first `namespaces` teams.
    pub(super) fn strike(&mut self, workers: usize, namespaces: usize) {
        let name = format!("worker-{}", self.rng.random_range(0..workers));
        let namespace = format!("team-{:02}", self.rng.random_range(0..namespaces));
        let Some(&victim) = self.running().choose(&mut self.rng) else {
            self.start_worker(&name);
            return;
        };
        let (until, replica) = (self.within(12_000), self.rng.random_range(0..REPLICAS));
        match self.rng.random_range(0..56) {
            0..4 => self.kill(victim),
            4..8 => self.terminate(victim),
            // Also while its namesake is still running.
            8..16 => _ = self.start_worker(&name),
            16..20 => self.processes[victim].paused_until = until,
            20..24 => self.processes[victim].cut_off_until = until,
            24..28 => {
                if let Some(id) = self.control.members.0.keys().copied().choose(&mut self.rng) {
                    self.control.revoke(id);
                }
            }
            28..30 => {
                (self.control.attendance[replica], self.control.replica_down_until[replica]) =
                    (Attendance::default(), until);
                self.election.keepers[replica] = Keeper::new(self.now);
            }
            30..32 => {
                let until = self.within(5000);
                (self.control.leader, self.control.leaderless_until, self.control.news) =
                    (Leader::new(LEASE), until, true);
            }
            32 => self.control.wipe(),
            33 => self.stop_apiserver(until),
            gray @ 48.. => {
                let until = self.within(60_000);
                match gray {
                    48..51 => self.sicken(victim, Cause::Unreachable, until),
                    51..53 => self.sicken(victim, Cause::StalledFeed, until),
                    53 => {
                        self.running().into_iter().for_each(|pid| self.sicken(pid, Cause::Credentials, until))
                    }
                    _ => self.control.fence_stuck_until = until,
                }
            }
            34..38 => {
                let load = [0.0, 1.0, 5.0, 80.0][self.rng.random_range(0..4)];
                self.world.lock().set_load(Space::Namespace, &namespace, load);
            }
            operation => {
                let shard = self.control.table.rows.choose(&mut self.rng).unwrap().shard.clone();
                let pinned = self.control.table.policy.pins.keys().next().cloned();
                // A refusal is as good an outcome as any.
                let _ = self.command(match operation {
                    38..41 => Command::Move { shard, to: name },
                    41..43 => Command::Pin { namespace, to: name },
                    43 => Command::Unpin { namespace: pinned.unwrap_or(namespace) },
                    44..46 => Command::Drain { worker: name },
                    _ => Command::Uncordon { worker: name },
                });
            }
        }
    }
}
