//! The whole runtime against a fake apiserver. Time is paused, so a sleep ends once all work has come to rest.

mod brakes;
mod errands;
mod health;
mod isolation;
mod large_kinds;
mod looking;
mod namespace_deletion;
mod networks;
mod nodes;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::{HashRange, Shard, hash_name};
use bulkhead_support::health::Readiness;
use bulkhead_support::host::{Holding, Role, ShardHost};
use prometheus_client::registry::Registry;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::fake_apiserver::{FakeApiserver, Fault, Outage, Stored};
use super::{Death, Options, Runtime};
use crate::{Controller, Kind, Meta, Outcome, OwnerRef, Plan, Scope, Subject, View, World, Write};

#[derive(Deserialize)]
struct Thing {
    metadata: Meta,
    #[serde(default)]
    children: usize,
}

impl View for Thing {
    const KIND: Kind = Kind::namespaced("", "v1", "Thing", "things");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Gives a thing as many children as it asks for.
fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    assert_ne!(name, "poison");
    let mut plan = Plan::new();
    if let Some(thing) = world.get::<Thing>(name) {
        let missing = thing.children.saturating_sub(world.owned_by::<Thing>(&thing.metadata.uid).len());
        let child =
            json!({"metadata": {"generateName": "child-", "ownerReferences": [OwnerRef::controller(thing)]}});
        plan.slow_start(std::iter::repeat_n(Write::create(Thing::KIND, world.namespace(), child), missing));
    }
    Ok(plan)
}

struct Worker {
    server: FakeApiserver,
    runtime: Arc<Runtime>,
    incarnation: IncarnationId,
    readiness: Readiness,
    _running: AbortOnDropHandle<Death>,
}

const LEASE: Duration = Duration::from_secs(30);
const OWNER: Role = Role::Owner { epoch: Epoch(1), late_writes_until: None };

fn shard_of(namespace: &str) -> Shard {
    Shard::Namespaces(HashRange::new(hash_name(namespace), hash_name(namespace)).unwrap())
}

async fn rest() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

impl Worker {
    fn start() -> Self {
        Self::with(reconcile)
    }

    fn with(reconcile: impl Fn(&str, &World<'_>) -> Outcome + Send + Sync + 'static) -> Self {
        Self::of(Controller::new("thing-controller", Scope::Namespace, reconcile))
    }

    fn with_memory<M: Send + Sync + 'static>(
        reconcile: impl Fn(&str, &World<'_>, &mut crate::Memory<M>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self::of(Controller::with_memory("thing-controller", Scope::Namespace, reconcile))
    }

    fn of(controller: Controller) -> Self {
        Self::running(controller.reconciles::<Thing>().watches::<Thing>(|change, _, keys| {
            change
                .sides()
                .filter_map(|thing| thing.metadata.controller())
                .for_each(|owner| keys.add(&owner.name))
        }))
    }

    fn braked_by(config_map: Option<&str>, prepare: impl FnOnce(&mut Stored)) -> Self {
        let server = FakeApiserver::default();
        prepare(&mut server.0.lock());
        let controller =
            Controller::new("thing-controller", Scope::Namespace, reconcile).reconciles::<Thing>();
        Self::on(server, controller, config_map)
    }

    fn running(controller: Controller) -> Self {
        Self::on(FakeApiserver::default(), controller, None)
    }

    fn on(server: FakeApiserver, controller: Controller, brakes: Option<&str>) -> Self {
        let options = Options {
            worker: String::new(),
            writes_in_flight: NonZeroUsize::new(4).unwrap(),
            rate_limit: None,
            protobuf: true,
            gates: &[],
            pulse: Some(Subject { kind: Thing::KIND, namespace: "system".into(), name: "pulse".into() }),
            brakes: brakes.map(Into::into),
        };
        let readiness = Readiness::default();
        let runtime = Arc::new(Runtime::new(
            server.client(),
            vec![controller],
            &options,
            None,
            &readiness,
            &mut Registry::default(),
        ));
        let (incarnation, running) = (IncarnationId::random(), runtime.clone());
        runtime.renew(&incarnation, Instant::now() + LEASE);
        Self {
            server,
            runtime,
            incarnation,
            readiness,
            _running: AbortOnDropHandle::new(tokio::spawn(async move { running.run().await })),
        }
    }

    async fn hold(&self, roles: &[(&str, Role)]) {
        let holdings: Vec<_> = roles
            .iter()
            .map(|(namespace, role)| Holding { shard: shard_of(namespace), role: *role })
            .collect();
        self.runtime.hold(&holdings);
        rest().await;
    }

    async fn want(&self, namespace: &str, name: &str, children: impl serde::Serialize) {
        self.server.0.lock().put(namespace, json!({"metadata": {"name": name}, "children": children}));
        rest().await;
    }

    fn children(&self, namespace: &str) -> usize {
        self.server
            .0
            .lock()
            .objects
            .keys()
            .filter(|(home, name)| home == namespace && name.starts_with("child-"))
            .count()
    }

    fn created_names(&self) -> Vec<String> {
        self.server.0.lock().creates.iter().map(|(name, _)| name.clone()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn only_owned_namespaces_are_written_and_only_held_ones_are_cached() {
    let worker = Worker::start();
    worker.hold(&[("owned", OWNER), ("spare", Role::Standby)]).await;
    for namespace in ["owned", "spare", "foreign"] {
        worker.want(namespace, "parent", 3).await;
    }
    assert_eq!(["owned", "spare", "foreign"].map(|namespace| worker.children(namespace)), [3, 0, 0]);
    let cached: Vec<_> =
        worker.runtime.loads(&Shard::Namespaces(HashRange::ALL)).into_iter().map(|key| key.name).collect();
    assert_eq!((cached.len(), cached.contains(&"foreign".to_owned())), (2, false));
    assert!(worker.runtime.is_warm(&shard_of("spare")) && !worker.runtime.is_warm(&shard_of("foreign")));

    let headers = worker.server.0.lock().creates[0].1.clone();
    assert_eq!(headers["impersonate-user"], "system:serviceaccount:kube-system:thing-controller");
    assert_eq!(headers["impersonate-extra-bulkhead.internal%2fincarnation"], worker.incarnation.as_str());

    worker.hold(&[("spare", OWNER), ("foreign", OWNER)]).await;
    worker.want("owned", "parent", 5).await;
    assert_eq!(["owned", "spare", "foreign"].map(|namespace| worker.children(namespace)), [3, 3, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_new_owner_lists_again_before_it_writes_and_not_otherwise() {
    let worker = Worker::start();
    worker.want("busy", "parent", 1).await;
    worker.want("quiet", "parent", 0).await;
    worker.hold(&[("busy", Role::Standby), ("quiet", Role::Standby)]).await;
    // The last owner's write, which this worker's watch never shows.
    worker.server.0.lock().is_watch_held = true;
    let owner = json!({"name": "parent", "uid": "busy/parent", "controller": true});
    worker.server.0.lock().put("busy", json!({"metadata": {"name": "child-0", "ownerReferences": [owner]}}));
    worker.hold(&[("busy", OWNER), ("quiet", OWNER)]).await;
    assert_eq!(worker.created_names(), [""; 0]);
    assert_eq!(worker.server.0.lock().lists, ["/api/v1/things", "/api/v1/namespaces/busy/things"]);
}

#[tokio::test(start_paused = true)]
async fn a_create_of_unknown_outcome_is_not_made_twice() {
    for (lands, attempts) in [(true, 1), (false, 2)] {
        let worker = Worker::start();
        worker.want("shop", "parent", 1).await;
        worker.server.0.lock().is_watch_held = true;
        worker.server.0.lock().faults.push_back(Fault::TimeOut { lands });
        worker.hold(&[("shop", OWNER)]).await;
        let names = worker.created_names();
        assert_eq!((names.len(), worker.children("shop")), (attempts, 1));
        assert!(names.iter().all(|name| *name == names[0]), "a resend keeps its name: {names:?}");
        assert_eq!(worker.server.0.lock().lists.len(), 1, "only the object in doubt is read again");
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_write_waits_as_told_and_is_dropped_if_the_shard_moves_meanwhile() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.extend([Fault::Throttle, Fault::Throttle]);
    worker.want("shop", "parent", 1).await;
    assert_eq!(worker.created_names().len(), 1);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(worker.created_names().len(), 2);
    worker.hold(&[("shop", Role::Standby)]).await;
    tokio::time::sleep(LEASE).await;
    assert_eq!(worker.created_names().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_release_waits_for_a_hanging_write_until_the_deadline_cancels_it() {
    let start = Instant::now();
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.push_back(Fault::Hang);
    worker.want("shop", "parent", 2).await;
    worker.hold(&[("shop", Role::Releasing)]).await;
    let released = worker.runtime.release(&shard_of("shop")).await;
    assert_eq!((start.elapsed(), worker.created_names().len()), (LEASE, 1));
    assert!(released.late_writes_until.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_release_waits_longer_for_its_events_while_writes_are_slow() {
    let worker = Worker::with(|name, world| {
        let mut plan = reconcile(name, world)?;
        let thing = world.get::<Thing>(name).filter(|thing| thing.children > 0 && !plan.has_writes());
        thing
            .into_iter()
            .for_each(|thing| plan.event(crate::Event::normal(thing, "Completed", "All are there")));
        Ok(plan)
    });
    let (strikes, delay) =
        (|method: &http::Method, _: &_| method == http::Method::POST, Duration::from_millis(300));
    worker.server.0.lock().outage = Some(Outage { strikes, delay, status: None });
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 40).await;
    while worker.children("shop") < 40 {
        rest().await;
    }
    let events = || worker.created_names().iter().filter(|name| name.starts_with("parent.")).count();
    assert_eq!(events(), 0, "it is held back");
    worker.runtime.hold(&[Holding { shard: shard_of("shop"), role: Role::Releasing }]);
    let released = worker.runtime.release(&shard_of("shop")).await;
    assert_eq!((events() > 0, released.late_writes_until), (true, None));
}

#[tokio::test(start_paused = true)]
async fn a_panic_or_an_undecodable_object_hurts_only_its_own_key() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "poison", 1).await;
    worker.want("shop", "garbled", "many").await;
    worker.want("shop", "healthy", 2).await;
    assert_eq!(worker.children("shop"), 2);
    worker.want("shop", "garbled", 1).await;
    assert_eq!(worker.children("shop"), 3);
}

#[tokio::test(start_paused = true)]
async fn what_an_expired_watch_missed_is_found_by_listing_again() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 2).await;
    worker.server.0.lock().objects.pop_first();
    worker.server.0.lock().expire_watches();
    rest().await;
    assert_eq!((worker.children("shop"), worker.created_names().len()), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_bulk_plan_delays_the_next_by_a_second_and_small_ones_not_at_all() {
    let worker = Worker::start();
    worker.hold(&[("hanging", OWNER), ("bulk", OWNER), ("small", OWNER)]).await;
    worker.server.0.lock().faults.push_back(Fault::Hang);
    for (namespace, children) in [("hanging", 20), ("bulk", 20), ("small", 2), ("bulk", 15)] {
        worker.server.0.lock().put(namespace, json!({"metadata": {"name": "parent"}, "children": children}));
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!((worker.children("bulk"), worker.children("small")), (0, 2));
    rest().await;
    assert_eq!(worker.children("bulk"), 15, "it is planned again after its wait");
}
