use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use bulkhead_model::shard::{Space, hash_name};
use rand::RngExt;

use super::{DUTIES, LEASE, Pid, SECOND, Simulation};
use crate::command::{Command, Refusal};
use crate::leader::{Leader, MOVE_RESPECTED_FOR, PATIENCE};
use crate::planner::{self, Tolerance};
use crate::status::ShardState;
use crate::table::Ranges;

/// `SIMULATION_SEEDS=1000` searches further than the tests have time for.
pub fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("SIMULATION_SEEDS").map_or(usual, |count| count.parse().unwrap());
    (0..count).inspect(|seed| println!("seed {seed}"))
}

pub fn team(number: usize) -> String {
    format!("team-{number:02}")
}

impl Simulation {
    /// A settled fleet with like namespaces.
    pub(super) fn of(seed: u64, workers: usize, namespaces: usize) -> Self {
        let mut this = Self::new(seed);
        this.set_teams(0..namespaces, 1.1);
        this.start_workers(0..workers);
        this.settle(30 * SECOND);
        this
    }

    fn set_teams(&mut self, teams: Range<usize>, load: f64) {
        teams.for_each(|number| self.world.lock().set_load(Space::Namespace, &team(number), load));
    }

    fn start_workers(&mut self, numbers: Range<usize>) {
        for number in numbers {
            self.start_worker(&format!("worker-{number}"));
        }
    }

    /// Every shard has a writer, as the runtimes see it, and planning again would change nothing.
    fn is_settled(&self) -> bool {
        let (table, members, world) = (&self.control.table, &self.control.members, self.world.lock());
        let is_served = |row: &crate::table::Row| {
            let writer =
                |hash| world.writer_of(row.shard.space(), hash).filter(|pid| self.processes[*pid].is_running);
            let range = row.shard.range();
            ShardState::of(row, table, members) == ShardState::Active
                && members.measure(row).is_some()
                && writer(range.first()).is_some_and(|pid| writer(range.last()) == Some(pid))
        };
        let has_joined =
            |pid: Pid| self.processes[pid].session.report().is_some_and(|report| report.fence.is_some());
        table.rows.iter().all(is_served)
            && table.rows.iter().filter(|row| row.shard.space() == Space::Cluster).count() == DUTIES.len()
            && self.running().into_iter().all(has_joined)
            && members.0.len() == self.running().len()
            && self.control.plan_again().is_none()
    }

    /// Runs until it has been settled for longer than loads take to be reported.
    #[track_caller]
    pub(super) fn settle(&mut self, limit: Duration) {
        let (give_up, mut calm) = (self.now + limit, 0);
        while calm < 2 {
            assert!(self.now < give_up, "not settled within {limit:?}");
            self.run_for(SECOND);
            calm = if self.is_settled() { calm + 1 } else { 0 };
        }
    }

    #[track_caller]
    pub(super) fn stays_as_it_is(&mut self, time: Duration) {
        let commits = self.control.commits;
        self.run_for(time);
        assert_eq!(self.control.commits, commits, "a steady fleet wrote a table");
    }

    pub(super) fn writers(&self, space: Space) -> Vec<Option<Pid>> {
        self.world.lock().keys(space).map(|(_, writer)| writer).collect()
    }

    pub(super) fn writer_of(&self, namespace: &str) -> Option<Pid> {
        self.world.lock().writer_of(Space::Namespace, hash_name(namespace))
    }

    /// The busiest worker's load over the mean.
    fn skew(&self, space: Space) -> f64 {
        let mut loads: BTreeMap<Option<Pid>, f64> = BTreeMap::new();
        self.world.lock().keys(space).for_each(|(load, writer)| *loads.entry(writer).or_default() += load);
        loads.values().copied().fold(0.0, f64::max) * self.running().len() as f64
            / loads.values().sum::<f64>()
    }

    /// The namespaces in which neither the spare nor a worker that is able to gets anything done.
    pub(super) fn unserved(&self) -> Vec<String> {
        let world = self.world.lock();
        let is_served = |hash: u64| {
            let writer = world.writer_of(Space::Namespace, hash);
            self.election.spare_works(self.now)
                || writer.is_some_and(|pid| self.processes[pid].is_running && !world.is_ill(pid))
        };
        world.namespaces.iter().filter(|(hash, _)| !is_served(**hash)).map(|(_, name)| name.clone()).collect()
    }

    #[track_caller]
    pub(super) fn time_until_served(&mut self, limit: Duration) -> Duration {
        let began = self.now;
        while !self.unserved().is_empty() {
            assert!(self.now < began + limit, "not served within {limit:?}: {:?}", self.unserved());
            self.run_for(SECOND / 10);
        }
        self.now - began
    }

    /// How long it takes until somebody other than `old` writes in the namespace.
    pub(super) fn time_to_replace(&mut self, old: Pid, namespace: &str) -> Duration {
        let began = self.now;
        while self.writer_of(namespace).is_none_or(|writer| writer == old) {
            assert!(self.now < began + 60 * SECOND);
            self.run_for(Duration::from_millis(10));
        }
        self.now - began
    }
}

fn moved(before: &[Option<Pid>], after: &[Option<Pid>]) -> f64 {
    before.iter().zip(after).filter(|(before, after)| before != after).count() as f64 / before.len() as f64
}

#[test]
fn through_any_faults_a_key_has_one_writer_at_most_and_afterwards_exactly_one() {
    let mut handovers = 0;
    for seed in seeds(20) {
        let workers = 2 + seed as usize % 5;
        let mut fleet = Simulation::of(seed, workers, 60);
        fleet.stormy = true;
        if seed % 2 == 0 {
            fleet.election.start_spare(fleet.now);
        }
        for _ in 0..40 {
            fleet.strike(workers, 60);
            let pause = fleet.within(3000) - fleet.now;
            fleet.run_for(pause);
        }
        fleet.stormy = false;
        fleet.start_worker("survivor");
        // The longest fault, and then the longest that a spare may take.
        fleet.run_for(60 * SECOND);
        fleet.time_until_served(90 * SECOND);
        fleet.settle(240 * SECOND);
        fleet.stays_as_it_is(2 * PATIENCE);
        handovers += fleet.world.lock().handovers;
    }
    assert!(handovers > 2000, "the faults caused only {handovers} handovers");
}

#[test]
fn a_thousand_workers_share_a_hundred_thousand_namespaces_through_faults() {
    let mut fleet = Simulation::new(1);
    fleet.tick = SECOND / 2;
    fleet.set_teams(0..100_000, 1.1);
    fleet.start_workers(0..1000);
    fleet.settle(40 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.25, "{}", fleet.skew(Space::Namespace));

    let before = fleet.writers(Space::Namespace);
    fleet.stormy = true;
    (0..10).for_each(|pid| fleet.kill(pid));
    (10..20).for_each(|pid| fleet.terminate(pid));
    fleet.start_workers(1000..1020);
    fleet.run_for(2 * SECOND);
    fleet.stormy = false;
    fleet.settle(40 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.25, "{}", fleet.skew(Space::Namespace));
    assert!(moved(&before, &fleet.writers(Space::Namespace)) < 0.1);
}

#[test]
fn like_names_spread_evenly_and_then_stay_put_despite_jitter() {
    for seed in seeds(25) {
        let mut fleet = Simulation::of(seed, 3, 0);
        fleet.set_teams(0..100, 1.1);
        (0..60)
            .for_each(|number| fleet.world.lock().set_load(Space::Node, &format!("node-{number:04}"), 1.0));
        fleet.settle(15 * SECOND);
        assert!(fleet.skew(Space::Namespace) <= 1.15 && fleet.skew(Space::Node) <= 1.15);

        let before = fleet.writers(Space::Namespace);
        for _ in 0..30 {
            for number in 0..100 {
                let load = fleet.rng.random_range(0.6..1.6);
                fleet.set_teams(number..number + 1, load);
            }
            fleet.run_for(SECOND);
        }
        assert_eq!(fleet.writers(Space::Namespace), before);
    }
}

#[test]
fn a_joining_worker_takes_about_its_share_and_nothing_else_moves() {
    for seed in seeds(2) {
        let mut fleet = Simulation::of(seed, 1, 300 + 200 * seed as usize);
        for workers in 2..=12 {
            let before = fleet.writers(Space::Namespace);
            fleet.start_workers(workers - 1..workers);
            fleet.settle(10 * SECOND);
            let shares = moved(&before, &fleet.writers(Space::Namespace)) * workers as f64;
            assert!((0.75..=1.5).contains(&shares), "worker {workers} caused {shares} shares to move");
            assert!(fleet.skew(Space::Namespace) <= 1.15);
        }
    }
}

#[test]
fn two_workers_that_join_a_loaded_one_are_given_their_shards_all_at_once() {
    let mut fleet = Simulation::of(1, 1, 1000);
    let before = fleet.control.table.clone();
    fleet.start_workers(1..3);
    // The model admits them at their second heartbeat. What is left would not warm up seven shards in a row.
    fleet.run_for(2 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.15);
    let first = before.rows[0].owner;
    for row in fleet.control.table.rows.iter().filter(|row| row.owner == first) {
        assert!(row.tenure.epoch.0 <= before.version, "{row:?} stayed, yet was paused");
    }
}

#[test]
fn the_first_workers_to_start_do_not_list_the_whole_cluster() {
    let mut fleet = Simulation::new(1);
    fleet.world.lock().warm_up = 30 * SECOND;
    // Names that differ only at the end have hashes that lie in a few clumps.
    let names = Vec::from_iter((0..1000).map(|number| format!("{number}-team")));
    names.iter().for_each(|name| fleet.world.lock().set_load(Space::Namespace, name, 1.1));
    for worker in 0..8 {
        fleet.start_workers(worker..worker + 1);
        fleet.run_for(2 * SECOND);
    }
    fleet.run_for(4 * SECOND);
    for pid in fleet.running() {
        let held = names.iter().filter(|name| fleet.world.lock().caches(pid, name)).count();
        assert!(held <= 400, "{pid} lists {held}");
    }
    // Nothing is split by the word of those who have finished first.
    let rows = fleet.control.table.rows.len();
    fleet.run_for(20 * SECOND);
    assert_eq!(fleet.control.table.rows.len(), rows);
    fleet.settle(120 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.15);
}

#[test]
fn ranges_that_are_never_listed_do_not_keep_a_new_table_from_being_weighed() {
    let mut fleet = Simulation::new(1);
    (0..200).for_each(|number| fleet.world.lock().set_load(Space::Namespace, &format!("{number}-team"), 1.1));
    for (workers, warm_up) in [(0..4, 3600 * SECOND), (4..6, SECOND)] {
        fleet.world.lock().warm_up = warm_up;
        fleet.start_workers(workers);
        fleet.run_for(10 * SECOND);
    }
    let is_weighed = |fleet: &Simulation| {
        fleet.control.table.rows.iter().any(|row| row.shard.space() == Space::Namespace && row.load > 0)
    };
    assert!(!is_weighed(&fleet));
    let by_operator = planner::rebalance(&fleet.control.table, &fleet.control.members, Tolerance::TIGHT);
    assert!(by_operator.table.iter().flat_map(|table| &table.rows).all(|row| row.load == 0));
    fleet.run_for(crate::leader::FIRST_LISTS);
    assert!(is_weighed(&fleet));
}

#[test]
fn every_shard_has_a_standby_and_standbys_are_spread_too() {
    let mut fleet = Simulation::of(1, 2, 400);
    for workers in 3..=8 {
        fleet.start_workers(workers - 1..workers);
        fleet.settle(10 * SECOND);
    }
    let rows = &fleet.control.table.rows;
    assert!(
        rows.iter().all(|row| row.standby.is_some_and(|id| fleet.control.members.is_warm(id, &row.shard)))
    );
    let of_namespaces = rows.iter().filter(|row| row.shard.space() == Space::Namespace);
    for rows in [Vec::from_iter(rows), Vec::from_iter(of_namespaces)] {
        for (id, _) in fleet.control.members.live() {
            assert!(rows.iter().filter(|row| row.standby == Some(id)).count() <= rows.len() / 8 * 3 / 2);
        }
    }
}

#[test]
fn a_namespace_that_burns_a_worker_has_its_neighbours_moved_away() {
    let mut fleet = Simulation::of(1, 3, 100);
    let worker = fleet.writer_of("team-42");
    fleet.set_teams(42..43, 500.0);
    fleet.settle(20 * SECOND);
    assert_eq!(fleet.writer_of("team-42"), worker);
    assert_eq!(fleet.writers(Space::Namespace).into_iter().filter(|writer| *writer == worker).count(), 1);
    assert!(
        DUTIES.iter().all(|duty| fleet.world.lock().writer_of(Space::Cluster, hash_name(duty)) != worker)
    );

    fleet.set_teams(42..43, 1.1);
    fleet.settle(20 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.15);
}

#[test]
fn a_burst_that_is_soon_over_moves_nothing() {
    let mut fleet = Simulation::of(1, 3, 100);
    fleet.set_teams(42..43, 500.0);
    fleet.stays_as_it_is(PATIENCE / 2);
    fleet.set_teams(42..43, 1.1);
    fleet.stays_as_it_is(2 * PATIENCE);
}

#[test]
fn ranges_merge_again_when_their_namespaces_are_gone() {
    let mut fleet = Simulation::of(1, 3, 0);
    let empty = fleet.control.table.rows.len();
    fleet.set_teams(0..300, 1.1);
    fleet.settle(15 * SECOND);
    assert!(fleet.control.table.rows.len() > empty + 20);
    fleet.set_teams(0..300, 0.0);
    fleet.settle(60 * SECOND);
    assert_eq!(fleet.control.table.rows.len(), empty);
}

#[test]
fn a_killed_worker_is_replaced_by_its_standby_after_one_lease() {
    for seed in seeds(5) {
        let mut fleet = Simulation::of(seed, 3, 100);
        let standby = fleet.control.table.locate(Ranges::NAMESPACES, "team-07").standby;
        let owner = fleet.writer_of("team-07").unwrap();
        fleet.kill(owner);
        assert!(fleet.time_to_replace(owner, "team-07") <= LEASE + SECOND / 4);
        assert_eq!(fleet.control.table.locate(Ranges::NAMESPACES, "team-07").owner, standby);
    }
}

#[test]
fn a_worker_that_restarts_under_its_name_gets_its_shards_back_and_nothing_else_moves() {
    let mut fleet = Simulation::of(1, 3, 100);
    let before = fleet.writers(Space::Namespace);
    fleet.kill(1);
    let heir = fleet.start_worker("worker-1");
    fleet.settle(LEASE + 3 * SECOND);
    let expected: Vec<_> =
        before.into_iter().map(|pid| if pid == Some(1) { Some(heir) } else { pid }).collect();
    assert_eq!(fleet.writers(Space::Namespace), expected);
}

#[test]
fn a_stopping_worker_hands_over_at_once_and_the_last_one_exits_all_the_same() {
    let mut fleet = Simulation::of(1, 2, 100);
    let owner = fleet.writer_of("team-07").unwrap();
    fleet.terminate(owner);
    assert!(fleet.time_to_replace(owner, "team-07") <= SECOND / 4);
    fleet.terminate(1 - owner);
    fleet.run_for(SECOND);
    assert!(fleet.running().is_empty());
    assert!(
        fleet.control.table.rows.iter().all(|row| row.owner.is_none() && row.tenure.late_writes.is_zero())
    );
}

#[test]
fn a_new_planner_changes_nothing() {
    let mut fleet = Simulation::of(1, 3, 100);
    (fleet.control.leader, fleet.control.news) = (Leader::new(LEASE), true);
    fleet.control.replica_down_until[0] = fleet.now + 60 * SECOND;
    fleet.stays_as_it_is(30 * SECOND);
}

#[test]
fn pins_and_cordons_give_way_only_while_there_is_no_choice() {
    let mut fleet = Simulation::of(1, 3, 100);
    fleet.command(Command::Pin { namespace: team(7), to: "worker-1".into() }).unwrap();
    fleet.command(Command::Drain { worker: "worker-0".into() }).unwrap();
    fleet.command(Command::Drain { worker: "worker-2".into() }).unwrap();
    let last = fleet.command(Command::Drain { worker: "worker-1".into() });
    assert_eq!(last, Err(Refusal::LastWorker("worker-1".into())));
    fleet.settle(10 * SECOND);
    assert_eq!(fleet.writers(Space::Namespace), [Some(1); 100]);

    fleet.kill(1);
    fleet.settle(15 * SECOND);
    let heir = fleet.start_worker("worker-1");
    fleet.settle(10 * SECOND);
    assert_eq!(fleet.writers(Space::Namespace), [Some(heir); 100]);

    fleet.command(Command::Uncordon { worker: "worker-0".into() }).unwrap();
    fleet.set_teams(7..8, 30.0);
    fleet.settle(15 * SECOND);
    assert_eq!(fleet.writer_of(&team(7)), Some(heir));
}

#[test]
fn shards_moved_by_hand_stay_for_a_while_and_are_then_balanced_again() {
    let mut fleet = Simulation::of(1, 2, 100);
    for row in &fleet.control.table.clone().rows {
        fleet.command(Command::Move { shard: row.shard.clone(), to: "worker-0".into() }).unwrap();
    }
    fleet.run_for(MOVE_RESPECTED_FOR - SECOND);
    assert_eq!(fleet.writers(Space::Namespace), [Some(0); 100]);
    fleet.run_for(2 * SECOND);
    fleet.settle(15 * SECOND);
    assert!(fleet.skew(Space::Namespace) <= 1.15);
}

#[test]
fn the_same_seed_gives_the_same_table() {
    let run = || {
        let mut fleet = Simulation::of(7, 4, 80);
        fleet.stormy = true;
        for _ in 0..15 {
            fleet.strike(4, 80);
            fleet.run_for(SECOND);
        }
        fleet.control.table
    };
    assert_eq!(run(), run());
}
