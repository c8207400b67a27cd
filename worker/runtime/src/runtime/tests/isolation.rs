//! One failure, object or tenant holds up no other.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::testing::Fixture;
use crate::{IndexKey, NewName};

fn create(namespace: &str, name: &str) -> Write {
    Write::create(Thing::KIND, namespace, json!({"metadata": {"name": name}}))
}

#[tokio::test(start_paused = true)]
async fn a_refusal_stops_later_steps_until_the_plan_goes_on_regardless() {
    let worker = Worker::with(|name, world| {
        let mut plan = Plan::new();
        if name == "parent" && world.get::<Thing>("unrelated").is_none() {
            plan.write(create(world.namespace(), "refused"));
            plan.write(create(world.namespace(), "dependent"));
            plan.regardless();
            plan.write(create(world.namespace(), "unrelated"));
        }
        Ok(plan)
    });
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.push_back(Fault::Refuse);
    worker.want("shop", "parent", 0).await;
    assert_eq!(worker.created_names(), ["refused", "unrelated"]);
}

#[tokio::test(start_paused = true)]
async fn a_body_is_built_only_if_it_is_sent() {
    let built = Arc::new(AtomicUsize::new(0));
    let counter = built.clone();
    let worker = Worker::with(move |_, world| {
        let counter = counter.clone();
        let write =
            Write::create_lazily(Thing::KIND, world.namespace(), NewName::Prefixed("a-".into()), move || {
                counter.fetch_add(1, Ordering::Relaxed);
                json!({})
            });
        let mut plan = Plan::new();
        plan.slow_start(std::iter::repeat_n(write, 500));
        Ok(plan)
    });
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.push_back(Fault::Hang);
    worker.want("shop", "parent", 0).await;
    assert_eq!((built.load(Ordering::Relaxed), worker.created_names().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn many_namespaces_whose_writes_hang_delay_another_by_under_a_second() {
    let (worker, stuck) =
        (Worker::start(), (0..10).map(|serial| format!("stuck-{serial}")).collect::<Vec<_>>());
    let roles: Vec<_> = stuck.iter().map(String::as_str).chain(["quiet"]).map(|name| (name, OWNER)).collect();
    worker.hold(&roles).await;
    worker.server.0.lock().faults.extend([Fault::Hang; 1000]);
    for (namespace, serial) in
        stuck.iter().flat_map(|namespace| (0..20).map(move |serial| (namespace, serial)))
    {
        worker
            .server
            .0
            .lock()
            .put(namespace, json!({"metadata": {"name": format!("p{serial}")}, "children": 3}));
    }
    tokio::time::sleep(Duration::from_secs(5)).await;
    worker.server.0.lock().faults.clear();
    worker.want("quiet", "parent", 3).await;
    assert_eq!((worker.children("quiet"), worker.children("stuck-0")), (3, 0));
}

#[derive(Deserialize)]
struct Guard {
    metadata: Meta,
    guards: String,
}

impl View for Guard {
    const KIND: Kind = Kind::namespaced("", "v1", "Guard", "guards");

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![IndexKey::new("guards", &self.guards)]
    }
}

/// Deletes unguarded things, beside a guard that cannot be decoded.
fn beside_an_unreadable_guard(answers_for_it: bool) -> Fixture {
    let reconcile = move |name: &str, world: &World<'_>| {
        let mut plan = Plan::new();
        if answers_for_it {
            assert_eq!(world.unreadable::<Guard>().len(), 1);
            assert_eq!(world.all::<Guard>().len(), 0);
        }
        if world.indexed::<Guard>(IndexKey::new("guards", name)).is_empty() {
            plan.write(world.get::<Thing>(name).map(Write::delete));
            plan.write(create(world.namespace(), "successor"));
        }
        plan.regardless();
        plan.write(create(world.namespace(), "unrelated"));
        Ok(plan)
    };
    let controller = Controller::new("c", Scope::Namespace, reconcile).reconciles::<Thing>().reads::<Guard>();
    let mut fixture = Fixture::new(controller.may(&["create", "delete"], Thing::KIND));
    fixture.add::<Thing>(json!({"metadata": {"name": "data"}}));
    fixture.add::<Guard>(json!({"metadata": {"name": "odd"}, "guards": 7}));
    fixture
}

#[test]
fn nothing_is_destroyed_that_an_unreadable_object_may_guard() {
    let planned = beside_an_unreadable_guard(false).reconcile("data");
    assert_eq!(planned.actions(), ["create things unrelated"]);
    assert_eq!(
        planned.events,
        ["Warning KeptInDoubt Left as it is: Guard odd cannot be decoded, and may need it"]
    );
    assert!(planned.failure.is_some());
}

#[test]
fn a_reconciler_that_asks_for_unreadable_objects_decides_by_itself() {
    assert_eq!(beside_an_unreadable_guard(true).reconcile("data").writes.len(), 3);
}
