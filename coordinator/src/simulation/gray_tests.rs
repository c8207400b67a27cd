//! Processes that live and cannot work, a fence that cannot be written, and namespaces that kill their workers.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use bulkhead_model::shard::Space;
use bulkhead_support::vitals::Cause;

use super::election::Keeper;
use super::faults::Poison;
use super::host::Illness;
use super::tests::{seeds, team};
use super::{LEASE, SECOND, Simulation};
use crate::leader::Leader;
use crate::lease_status::Stance;
use crate::table::{Regime, Suspect};

const HOUR: Duration = Duration::from_secs(3600);

impl Simulation {
    fn with_spare(seed: u64, workers: usize, namespaces: usize) -> Self {
        let mut this = Self::of(seed, workers, namespaces);
        this.election.start_spare(this.now);
        this.run_for(2 * LEASE);
        this
    }

    fn sicken_all(&mut self, cause: Cause, time: Duration) {
        self.running().into_iter().for_each(|pid| self.sicken(pid, cause, self.now + time));
    }

    fn stance(&self) -> Stance {
        self.election.keepers[0].status.stance
    }

    fn held_back(&self) -> Vec<(Option<String>, u64)> {
        let pause = |suspect: &Suspect| match suspect.regime {
            Regime::HeldBack(seconds) => Some((suspect.namespace.clone(), seconds)),
            Regime::Tried | Regime::Waiting => None,
        };
        self.control.table.trouble.suspects.values().filter_map(pause).collect()
    }
}

#[test]
fn a_worker_that_cannot_work_is_replaced_within_twenty_seconds_and_gets_shards_again_afterwards() {
    for (seed, cause) in
        seeds(6).zip([Cause::Unreachable, Cause::StalledFeed, Cause::Stuck].into_iter().cycle())
    {
        let mut fleet = Simulation::with_spare(seed, 2 + seed as usize % 3, 40);
        fleet.sicken(0, cause, fleet.now + 100 * SECOND);
        assert!(fleet.time_until_served(18 * SECOND) > 6 * SECOND);
        fleet.run_for(20 * SECOND);
        let handovers = fleet.world.lock().handovers;
        fleet.run_for(55 * SECOND);
        assert_eq!((fleet.world.lock().handovers, fleet.election.handovers), (handovers, 0));
        fleet.settle(60 * SECOND);
        assert!(fleet.writers(Space::Namespace).contains(&Some(0)));
    }
}

#[test]
fn a_worker_that_keeps_relapsing_stays_away_for_longer_each_time() {
    let mut fleet = Simulation::of(1, 3, 40);
    let mut stay_away = || {
        fleet.sicken(0, Cause::StalledFeed, fleet.now + 20 * SECOND);
        fleet.run_for(20 * SECOND);
        let began = fleet.now;
        while !fleet.control.table.trouble.sidelined.is_empty() {
            fleet.run_for(SECOND);
        }
        fleet.now - began
    };
    let times: Vec<_> = std::iter::repeat_with(&mut stay_away).take(4).collect();
    assert!(times[0] < 12 * SECOND && times[3] >= 40 * SECOND, "{times:?}");
}

#[test]
fn an_outage_of_the_apiserver_moves_nothing_however_long_it_is() {
    for seed in seeds(4) {
        let mut fleet = Simulation::with_spare(seed, 3, 40);
        for seconds in [4, 8, 12, 30, 120] {
            let before = fleet.writers(Space::Namespace);
            fleet.stop_apiserver(fleet.now + seconds * SECOND);
            for _ in 0..(seconds + 30) * 4 {
                fleet.run_for(SECOND / 4);
                let writers = fleet.writers(Space::Namespace);
                assert!(
                    writers.iter().zip(&before).all(|(now, then)| now.is_none() || now == then),
                    "{seconds} s"
                );
            }
            assert_eq!((fleet.writers(Space::Namespace), fleet.election.handovers), (before, 0));
        }
    }
}

#[test]
fn when_no_worker_can_work_the_spare_steps_in_and_stays_until_the_fleet_has_recovered() {
    for (seed, cause) in seeds(4).zip([Cause::Unreachable, Cause::MissingRight].into_iter().cycle()) {
        let mut fleet = Simulation::with_spare(seed, 3, 40);
        fleet.sicken_all(cause, 300 * SECOND);
        let took = fleet.time_until_served(60 * SECOND);
        for _ in 0..(300 + 15 - took.as_secs()) {
            fleet.run_for(SECOND);
            assert!(fleet.election.spare_works(fleet.now) && fleet.stance() == Stance::LetGo);
        }
        fleet.settle(60 * SECOND);
        assert_eq!(fleet.election.handovers, 1);
    }
}

#[test]
fn without_a_spare_a_fleet_that_can_do_a_part_of_the_work_goes_on_with_it() {
    let mut fleet = Simulation::of(1, 3, 40);
    fleet.sicken_all(Cause::MissingRight, HOUR);
    fleet.run_for(50 * SECOND);
    assert_eq!(fleet.stance(), Stance::LetGo);
    fleet.run_for(30 * SECOND);
    assert!(fleet.writers(Space::Namespace).iter().all(Option::is_some));
    fleet.stays_as_it_is(300 * SECOND);

    fleet.election.start_spare(fleet.now);
    fleet.time_until_served(330 * SECOND);
}

#[test]
fn replicas_that_let_go_at_different_times_still_let_the_lease_lapse() {
    for restart_after in [5, 20, 30, 40] {
        let mut fleet = Simulation::with_spare(1, 3, 40);
        fleet.sicken_all(Cause::StalledFeed, HOUR);
        fleet.run_for(restart_after * SECOND);
        fleet.election.keepers[1] = Keeper::new(fleet.now);
        fleet.time_until_served(55 * SECOND);
    }
}

#[test]
fn a_worker_that_is_cut_off_is_replaced_even_while_the_others_have_a_lesser_problem() {
    let mut fleet = Simulation::with_spare(1, 3, 40);
    let since = fleet.now;
    fleet.sicken_all(Cause::BrokenKind, HOUR);
    fleet.sicken(0, Cause::Unreachable, since + 30 * SECOND);
    fleet.run_for(20 * SECOND);
    assert!(fleet.writers(Space::Namespace).iter().all(|writer| writer.is_some_and(|pid| pid != 0)));
    let like_the_others =
        Illness { cause: Cause::BrokenKind, from: since, until: since + HOUR, lags: Default::default() };
    fleet.world.lock().sicken(0, like_the_others);
    fleet.run_for(30 * SECOND);
    assert!(fleet.writers(Space::Namespace).contains(&Some(0)) && fleet.election.handovers == 0);
}

#[test]
fn a_kind_that_the_apiserver_cannot_list_is_no_reason_to_let_go() {
    let mut fleet = Simulation::with_spare(1, 3, 40);
    fleet.sicken_all(Cause::BrokenKind, HOUR);
    fleet.stays_as_it_is(120 * SECOND);
    assert_eq!(fleet.stance(), Stance::Held);
}

#[test]
fn with_a_stuck_fence_a_failover_waits_out_the_late_writes_and_keeps_the_lease() {
    for (seed, has_new_planner) in seeds(4).zip([false, true].into_iter().cycle()) {
        let mut fleet = Simulation::with_spare(seed, 3, 40);
        fleet.control.fence_stuck_until = fleet.now + HOUR;
        fleet.kill(0);
        fleet.start_worker("worker-0");
        if has_new_planner {
            fleet.control.leader = Leader::new(LEASE);
        }
        assert!(fleet.time_until_served(45 * SECOND) > LATE_WRITES + LEASE / 2);
        fleet.run_for(60 * SECOND);
        assert_eq!((fleet.stance(), fleet.election.handovers), (Stance::Held, 0));
    }
}

#[test]
fn shards_that_stay_unserved_for_no_reason_that_a_worker_knows_go_to_the_spare_less_and_less_often() {
    let mut fleet = Simulation::with_spare(1, 3, 40);
    fleet.control.leaderless_until = fleet.now + HOUR;
    fleet.kill(0);
    fleet.time_until_served(75 * SECOND);
    fleet.run_for(HOUR / 6);
    assert!(fleet.election.spare_works(fleet.now) && fleet.election.handovers < 5);
}

#[test]
fn a_namespace_that_kills_its_workers_ends_up_alone_and_held_back_for_longer_and_longer() {
    for seed in seeds(12) {
        let (workers, namespace) = ([3, 2, 6][seed as usize % 3], team(7 * seed as usize % 60));
        let (kills_standbys, restart) = (seed % 2 == 0, if seed % 4 < 2 { SECOND } else { 10 * SECOND });
        let mut fleet = Simulation::with_spare(seed, workers, 60);
        let taken_since = BTreeMap::new();
        fleet.poison =
            Some(Poison { namespace: namespace.clone(), kills_standbys, restart, taken_since, deaths: 0 });

        let (mut pauses, mut unserved_for) = (Vec::new(), BTreeMap::<String, u32>::new());
        for _ in 0..400 {
            fleet.run_for(SECOND);
            pauses.extend(fleet.held_back());
            let others = fleet.unserved().into_iter().filter(|name| *name != namespace);
            unserved_for = others
                .map(|name| (name.clone(), unserved_for.get(&name).map_or(1, |time| time + 1)))
                .collect();
            assert!(unserved_for.values().all(|seconds| *seconds <= 30), "{unserved_for:?}");
        }
        pauses.dedup();
        assert_eq!(pauses[..4], [10, 20, 40, 80].map(|seconds| (Some(namespace.clone()), seconds)));
        let deaths = fleet.poison.take().unwrap().deaths;
        // The news of a death takes a lease, in which a worker that restarts at once dies twice more.
        let most = if restart < LEASE { 40 } else { 20 };
        assert!(deaths <= most && fleet.election.handovers == 0, "{deaths} deaths");
        fleet.settle(600 * SECOND);
    }
}

#[test]
fn a_lone_worker_finds_the_namespace_too_and_a_new_planner_goes_on_holding_it_back() {
    let mut fleet = Simulation::of(1, 1, 20);
    fleet.run_for(2 * LEASE);
    let taken_since = BTreeMap::new();
    fleet.poison =
        Some(Poison { namespace: team(3), kills_standbys: true, restart: SECOND, taken_since, deaths: 0 });
    let began = fleet.now;
    while fleet.held_back() != [(Some(team(3)), 40)] {
        assert!(fleet.now < began + 400 * SECOND);
        fleet.run_for(SECOND);
    }
    (fleet.control.leader, fleet.control.news) = (Leader::new(LEASE), true);
    fleet.run_for(30 * SECOND);
    assert_eq!((fleet.unserved(), fleet.held_back()), (vec![team(3)], vec![(Some(team(3)), 40)]));
}

#[test]
fn restarts_of_the_whole_fleet_and_deaths_in_turn_hold_nothing_back() {
    for (seed, all_at_once) in seeds(6).zip([true, false].into_iter().cycle()) {
        let mut fleet = Simulation::with_spare(seed, 3, 30);
        for round in 0..12 {
            let victims = fleet.running().into_iter().take(if all_at_once { 3 } else { 1 });
            for pid in victims.collect::<Vec<_>>() {
                fleet.kill(pid);
                fleet.start_worker(&fleet.processes[pid].name.clone());
            }
            assert!(fleet.time_until_served(8 * SECOND) > SECOND, "round {round}");
            fleet.run_for(4 * SECOND);
            assert_eq!(fleet.held_back(), []);
        }
        fleet.settle(90 * SECOND);
    }
}
