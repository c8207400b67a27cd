use super::*;

const SECOND: Duration = Duration::from_secs(1);
const READY: Fleet =
    Fleet { has_workers: true, lacks_controllers: false, support: Support::Full, fitness: Fitness::Proven };

/// A Lease, and a clock that starts at zero.
struct Stage {
    lease: Lease,
    start: Instant,
}

impl Stage {
    fn held_by(holder: Option<&str>) -> Self {
        let spec = holder.map(|holder| LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(15),
            lease_transitions: Some(3),
            ..LeaseSpec::default()
        });
        Self { lease: Lease { spec, ..Lease::default() }, start: Instant::now() }
    }

    fn turn_with(&mut self, claimant: &mut Claimant, second: u32, fleet: Fleet) -> Verdict {
        let wall = Timestamp::from_second(second.into()).unwrap();
        let verdict = claimant.consider(self.lease.clone(), &fleet, self.start + second * SECOND, wall);
        self.lease = verdict.write.clone().unwrap_or(self.lease.clone());
        verdict
    }

    fn turn(&mut self, claimant: &mut Claimant, second: u32) -> Stance {
        self.turn_with(claimant, second, READY).stance
    }

    fn spec(&mut self) -> &mut LeaseSpec {
        self.lease.spec.as_mut().unwrap()
    }
}

fn replica(mode: Mode) -> Claimant {
    let mut claimant = Claimant::new(mode, 15 * SECOND);
    claimant.set_fleet_id(1);
    claimant
}

#[test]
fn an_absent_or_released_lease_is_claimed_with_nothing_to_wait_for() {
    for (holder, transitions) in [(None, 0), (Some(""), 4)] {
        let mut stage = Stage::held_by(holder);
        let verdict = stage.turn_with(&mut replica(Mode::Yield), 0, READY);
        assert_eq!((verdict.stance, verdict.late_until), (Stance::Held, None));
        assert_eq!(holder_of(stage.spec()), "bulkhead_0000000000000001");
        assert_eq!(stage.spec().lease_transitions, Some(transitions));
    }
}

#[test]
fn stock_is_waited_for_until_its_record_has_stood_for_its_duration() {
    let (mut stage, mut claimant) = (Stage::held_by(Some("stock")), replica(Mode::Yield));
    assert_eq!(stage.turn(&mut claimant, 0), Stance::Waiting);
    stage.spec().renew_time = Some(MicroTime(Timestamp::UNIX_EPOCH));
    assert_eq!(stage.turn(&mut claimant, 10), Stance::Waiting);
    assert_eq!(stage.turn(&mut claimant, 24), Stance::Waiting);
    stage.turn(&mut claimant, 25);
    let verdict = stage.turn_with(&mut claimant, 25, READY);
    assert_eq!(
        (verdict.stance, verdict.late_until),
        (Stance::Held, Some(stage.start + 25 * SECOND + LATE_WRITES))
    );
}

#[test]
fn deleting_the_lease_does_not_cut_the_wait_for_stock_short() {
    let (mut stage, mut claimant) = (Stage::held_by(Some("stock")), replica(Mode::Yield));
    stage.turn(&mut claimant, 0);
    stage.lease = Lease::default();
    assert_eq!(stage.turn(&mut claimant, 1), Stance::Waiting);
}

#[test]
fn a_takeover_waits_out_the_displaced_manager_even_if_the_replica_is_replaced() {
    let (mut stage, mut first) = (Stage::held_by(Some("stock")), replica(Mode::Takeover));
    assert_eq!(stage.turn(&mut first, 0), Stance::TakingOver);
    assert_eq!(first.released(stage.lease.clone(), Timestamp::UNIX_EPOCH), None);

    let mut second = replica(Mode::Yield);
    assert_eq!(stage.turn(&mut second, 5), Stance::TakingOver);
    assert_eq!(stage.turn(&mut second, 19), Stance::TakingOver);
    assert_eq!(stage.turn(&mut second, 20), Stance::Held);

    let mut third = replica(Mode::Yield);
    let verdict = stage.turn_with(&mut third, 21, READY);
    assert_eq!(
        (verdict.stance, verdict.late_until),
        (Stance::Held, Some(stage.start + 21 * SECOND + LATE_WRITES))
    );
    stage.turn(&mut third, 55);
    assert!(stage.lease.annotations().is_empty());
}

#[test]
fn nothing_is_written_by_an_observer_or_by_a_fleet_that_cannot_do_the_work() {
    let lacking = || Fleet { lacks_controllers: true, ..READY };
    let judged = |fitness: fn(String) -> Fitness| Fleet { fitness: fitness(String::new()), ..READY };
    for (mode, holder, fleet, stance) in [
        (Mode::Observe, None, READY, Stance::Observing),
        (Mode::Yield, Some("bulkhead_0000000000000001"), Fleet::default(), Stance::Idle),
        (Mode::Takeover, Some("stock"), Fleet::default(), Stance::Idle),
        (Mode::Takeover, Some("stock"), lacking(), Stance::Refused),
        (Mode::Takeover, Some(""), lacking(), Stance::Refused),
        (Mode::Yield, None, lacking(), Stance::Refused),
        (Mode::Takeover, Some("stock"), judged(Fitness::Unproven), Stance::Unproven),
        (Mode::Yield, None, judged(Fitness::Unable), Stance::Unproven),
        (Mode::Yield, Some("bulkhead_0000000000000001"), judged(Fitness::LetGo), Stance::LetGo),
        (Mode::Takeover, Some("bulkhead_0000000000000002"), READY, Stance::Waiting),
    ] {
        let verdict = Stage::held_by(holder).turn_with(&mut replica(mode), 0, fleet);
        assert_eq!((verdict.stance, verdict.write), (stance, None));
    }
}

#[test]
fn a_fleet_never_waits_behind_itself_even_when_its_etcd_is_replaced() {
    let (mut stage, mut claimant) = (Stage::held_by(Some("bulkhead_0000000000000001")), replica(Mode::Yield));
    assert_eq!(stage.turn(&mut claimant, 0), Stance::Held);
    claimant.set_fleet_id(2);
    assert_eq!(stage.turn(&mut claimant, 1), Stance::Held);
    assert_eq!(stage.spec().lease_transitions, Some(3));
}

#[test]
fn only_the_fleets_own_lease_is_given_back() {
    let released =
        |holder| replica(Mode::Yield).released(Stage::held_by(holder).lease, Timestamp::UNIX_EPOCH);
    assert_eq!(released(Some("stock")), None);
    assert_eq!(holder_of(&released(Some("bulkhead_0000000000000001")).unwrap().spec.unwrap()), "");
}

#[test]
fn a_kubernetes_that_is_not_supported_loses_the_lease_and_an_unknown_one_only_delays_a_claim() {
    let (now, wall) = (Instant::now(), Timestamp::UNIX_EPOCH);
    let mut claimant = Claimant::new(Mode::Takeover, STOCK_DURATION);
    claimant.set_fleet_id(1);
    let mut turn =
        |lease: &Lease, support| claimant.consider(lease.clone(), &Fleet { support, ..READY }, now, wall);
    assert!(turn(&Lease::default(), Support::Unknown).write.is_none());
    let held = turn(&Lease::default(), Support::Full).write.unwrap();
    assert_eq!(turn(&held, Support::Unknown).stance, Stance::Held);
    let verdict = turn(&held, Support::Lacking(String::new()));
    assert_eq!((verdict.stance, verdict.write), (Stance::Refused, None));
}
