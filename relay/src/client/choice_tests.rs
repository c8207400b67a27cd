use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_feeds::Version;
use bulkhead_proto::relay::{Pulse, Stage, TopicState};
use tokio::time::Instant;

use super::choice::{Choice, Chooser, Rank, rank_of};

const TOPIC: u64 = 7;

struct Worker {
    chooser: Chooser,
    now: Instant,
    newest_known: u64,
}

impl Worker {
    fn starting() -> Self {
        let now = Instant::now();
        Self { chooser: Chooser::new(now), now, newest_known: 0 }
    }

    /// Long after its start, with relays 0 and 1 at version 5.
    fn settled() -> Self {
        let mut worker = Self::starting();
        worker.chooser.on_directory(&[0, 1], worker.now);
        worker.hear(0, Stage::Listed, 5).hear(1, Stage::Listed, 5).wait(60_000);
        worker
    }

    fn pulse(&mut self, rank: Rank, keeping_up: bool, stage: Stage, position: u64) -> &mut Self {
        let state = TopicState { number: TOPIC, stage: stage.into(), position, newest_event: position };
        let pulse = Pulse { keeping_up, breaks: 0, topics: vec![state] };
        self.chooser.on_pulse(rank, &pulse, |_| Version(self.newest_known), self.now);
        self
    }

    fn hear(&mut self, rank: Rank, stage: Stage, position: u64) -> &mut Self {
        self.pulse(rank, true, stage, position)
    }

    fn wait(&mut self, millis: u64) -> &mut Self {
        self.now += Duration::from_millis(millis);
        self
    }

    fn choice(&self) -> Choice {
        self.chooser.choose(TOPIC, self.now)
    }
}

#[test]
fn a_starting_worker_waits_only_briefly_and_not_at_all_for_a_fleet_without_relays() {
    let mut worker = Worker::starting();
    assert_eq!(worker.choice(), Choice::Undecided);
    worker.chooser.on_directory(&[], worker.now);
    assert_eq!(worker.choice(), Choice::Direct);

    assert_eq!(Worker::starting().wait(2000).choice(), Choice::Direct);
    let mut worker = Worker::starting();
    worker.chooser.on_directory(&[0], worker.now);
    assert_eq!(worker.wait(1900).choice(), Choice::Undecided);
    assert_eq!(worker.wait(100).choice(), Choice::Direct);
}

#[test]
fn a_first_list_comes_from_a_relay_that_is_still_listing() {
    let mut worker = Worker::starting();
    worker.chooser.on_directory(&[0], worker.now);
    assert_eq!(worker.hear(0, Stage::Listing, 0).choice(), Choice::Warming(0));
    worker.chooser.on_listed(0, TOPIC);
    assert_eq!(worker.hear(0, Stage::Listing, 0).choice(), Choice::Via(0));
    assert_eq!(worker.chooser.choose(TOPIC + 1, worker.now), Choice::Undecided);
}

#[test]
fn a_relay_that_is_still_listing_is_not_chosen_before_the_others_could_answer() {
    let first_answer = || {
        let mut worker = Worker::starting();
        worker.chooser.on_directory(&[0, 1], worker.now);
        assert_eq!(worker.hear(0, Stage::Listing, 0).choice(), Choice::Undecided);
        worker
    };
    assert_eq!(first_answer().hear(1, Stage::Listed, 5).choice(), Choice::Via(1));
    assert_eq!(first_answer().hear(1, Stage::Listing, 0).choice(), Choice::Warming(0));
    assert_eq!(first_answer().wait(2000).choice(), Choice::Warming(0));
}

#[test]
fn each_kind_of_trouble_leads_to_the_next_relay_and_then_to_the_apiserver() {
    let troubles: [fn(&mut Worker, Rank); 4] = [
        |worker, rank| worker.chooser.on_lost(rank, worker.now),
        |worker, rank| worker.chooser.on_failure(rank, TOPIC, worker.now),
        |worker, rank| _ = worker.pulse(rank, false, Stage::Listed, 5),
        |worker, rank| _ = worker.hear(rank, Stage::Refused, 5),
    ];
    for trouble in troubles {
        let mut worker = Worker::settled();
        for (rank, before, after) in
            [(0, Choice::Via(0), Choice::Via(1)), (1, Choice::Via(1), Choice::Direct)]
        {
            assert_eq!(worker.choice(), before);
            trouble(&mut worker, rank);
            assert_eq!(worker.choice(), after);
        }
    }
}

#[test]
fn a_relay_that_lacks_what_another_or_the_worker_has_seen_is_left_after_two_seconds() {
    let mut worker = Worker::settled();
    worker.hear(1, Stage::Listed, 6).hear(0, Stage::Listed, 5);
    assert_eq!(worker.wait(1900).hear(0, Stage::Listed, 5).choice(), Choice::Via(0));
    assert_eq!(worker.wait(100).hear(0, Stage::Listed, 5).choice(), Choice::Via(1));
    worker.newest_known = 7;
    assert_eq!(
        worker.hear(1, Stage::Listed, 6).wait(2000).hear(1, Stage::Listed, 6).choice(),
        Choice::Direct
    );
    assert_eq!(worker.hear(0, Stage::Listed, 7).wait(8000).choice(), Choice::Via(0));
}

#[test]
fn a_relay_that_is_always_a_little_behind_is_kept() {
    let mut worker = Worker::settled();
    for position in 5..100 {
        worker.hear(1, Stage::Listed, position + 2).hear(0, Stage::Listed, position).wait(500);
        assert_eq!(worker.choice(), Choice::Via(0));
    }
}

#[test]
fn workers_return_at_different_times_and_later_to_a_relay_that_keeps_failing() {
    let tenths_until_return = |worker: &mut Worker| {
        worker.chooser.on_lost(0, worker.now);
        worker.hear(0, Stage::Listed, 5);
        (1..).find(|_| worker.wait(100).choice() == Choice::Via(0)).unwrap()
    };
    let mut firsts = BTreeSet::new();
    for _ in 0..50 {
        let mut worker = Worker::settled();
        let (first, second) = (tenths_until_return(&mut worker), tenths_until_return(&mut worker));
        assert!((40..=80).contains(&first) && (80..=160).contains(&second), "{first} and {second}");
        firsts.insert(first);
    }
    assert!(firsts.len() > 10, "{firsts:?}");
}

#[test]
fn a_relay_that_answers_outlives_the_directory() {
    let mut worker = Worker::settled();
    worker.chooser.on_lost(1, worker.now);
    worker.chooser.on_directory(&[], worker.now);
    assert_eq!((worker.choice(), worker.chooser.knows(1)), (Choice::Via(0), false));
}

#[test]
fn the_word_of_a_relay_that_is_cut_off_counts_against_no_other() {
    let mut worker = Worker::settled();
    worker.pulse(1, false, Stage::Listed, 1000).hear(0, Stage::Listed, 5);
    assert_eq!(worker.wait(3000).hear(0, Stage::Listed, 5).choice(), Choice::Via(0));
}

#[test]
fn workers_with_like_names_spread_over_the_relays() {
    for subnet in 0..20 {
        let rank = |host, worker| {
            rank_of(&format!("https://10.0.{subnet}.{host}:7072"), &format!("worker-{worker}"))
        };
        let with_first = (0..100).filter(|worker| rank(1, *worker) < rank(2, *worker)).count();
        assert!((30..=70).contains(&with_first), "{with_first} of 100");
    }
}
