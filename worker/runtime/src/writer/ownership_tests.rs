use std::time::Duration;

use bulkhead_feeds::Kind;
use bulkhead_model::LATE_WRITES;
use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::{HashRange, Shard, Space};
use bulkhead_support::host::{Holding, Released, Role};
use futures::FutureExt;
use tokio::time::Instant;

use super::ownership::*;
use crate::home::Home;
use crate::plan::Target;

const LEASE: Duration = Duration::from_secs(5);

fn shop() -> Home {
    Home::new(Space::Namespace, "shop")
}

fn whole() -> Shard {
    Shard::Namespaces(HashRange::ALL)
}

fn owned(shard: Shard, epoch: u64) -> Holding {
    Holding { shard, role: Role::Owner { epoch: Epoch(epoch), late_writes_until: None } }
}

/// Owns everything under a fresh lease.
fn owner() -> (Ownership, IncarnationId, Ticket) {
    let (ownership, incarnation) = (Ownership::default(), IncarnationId::random());
    assert!(ownership.renew(&incarnation, Instant::now() + LEASE));
    assert_eq!(ownership.hold(&[owned(whole(), 1)]), [(Space::Namespace, HashRange::ALL)]);
    let ticket = ownership.ticket(&shop(), Default::default()).unwrap();
    (ownership, incarnation, ticket)
}

fn may_write(ownership: &Ownership, ticket: &Ticket) -> bool {
    ownership.begin(ticket, Purpose::Change).is_some()
}

#[tokio::test(start_paused = true)]
async fn a_passed_deadline_is_final_even_if_no_timer_has_fired() {
    let (ownership, incarnation, ticket) = owner();
    let in_flight = ownership.begin(&ticket, Purpose::Change).unwrap();
    tokio::time::advance(LEASE).await;
    assert!(!may_write(&ownership, &ticket));
    assert!(in_flight.lease_ended.is_cancelled());
    assert!(!ownership.renew(&incarnation, Instant::now() + LEASE));
    assert_eq!(ownership.hold(&[owned(whole(), 1)]), []);
    assert!(!ownership.owns(&shop()));
}

#[tokio::test(start_paused = true)]
async fn a_plan_from_an_earlier_incarnation_or_epoch_is_not_written() {
    let (ownership, _, ticket) = owner();
    ownership.renew(&IncarnationId::random(), Instant::now() + LEASE);
    ownership.hold(&[owned(whole(), 1)]);
    assert!(!may_write(&ownership, &ticket));

    let ticket = ownership.ticket(&shop(), Default::default()).unwrap();
    assert!(may_write(&ownership, &ticket));
    ownership.hold(&[owned(whole(), 3)]);
    assert!(!may_write(&ownership, &ticket));
}

#[tokio::test(start_paused = true)]
async fn a_split_or_merge_disturbs_nothing_and_only_new_ranges_are_gained() {
    let (ownership, _, ticket) = owner();
    let (low, high) =
        (HashRange::new(0, shop().hash).unwrap(), HashRange::new(shop().hash + 1, u64::MAX).unwrap());
    assert_eq!(ownership.hold(&[owned(Shard::Namespaces(low), 1)]), []);
    assert_eq!(ownership.hold(&[owned(whole(), 2)]), [(Space::Namespace, high)]);
    assert!(may_write(&ownership, &ticket));
    assert!(!ownership.owns(&Home::new(Space::Node, "shop")));
}

#[tokio::test(start_paused = true)]
async fn a_release_lets_only_events_out_and_waits_for_what_is_in_flight() {
    let (ownership, _, ticket) = owner();
    let in_flight = ownership.begin(&ticket, Purpose::Change).unwrap();
    ownership.hold(&[Holding { shard: whole(), role: Role::Releasing }]);
    assert!(!may_write(&ownership, &ticket));
    assert!(ownership.begin(&ticket, Purpose::Event).is_some());

    let shard = whole();
    let mut closing = Box::pin(ownership.close(&shard));
    assert!((&mut closing).now_or_never().is_none());
    assert!(ownership.begin(&ticket, Purpose::Event).is_none());
    in_flight.doubt(&Target::new(Kind::NAMESPACE, &crate::Meta::default()));
    drop(in_flight);
    assert_eq!(closing.await, Released { late_writes_until: Some(Instant::now() + LATE_WRITES) });
}
