//! How a kind with many objects is listed.

use super::*;

const ALL: &str = "/api/v1/things";

fn within(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/things")
}

/// With 1,100 things in ten namespaces that it never holds.
fn in_large_cluster() -> Worker {
    let worker = Worker::start();
    let others: Vec<_> = (0..10).map(|serial| format!("other-{serial}")).collect();
    let mut server = worker.server.0.lock();
    for (serial, namespace) in (0..1100).zip(others.iter().cycle()) {
        server.put(namespace, json!({"metadata": {"name": format!("thing-{serial}")}}));
    }
    drop(server);
    worker
}

#[tokio::test(start_paused = true)]
async fn a_gained_namespace_is_listed_alone() {
    let worker = in_large_cluster();
    worker.hold(&[("first", OWNER)]).await;
    worker.hold(&[("first", OWNER), ("spare", Role::Standby)]).await;
    assert!(worker.runtime.is_warm(&shard_of("spare")));
    worker.want("late", "parent", 2).await;
    worker.hold(&[("first", OWNER), ("late", OWNER), ("empty", OWNER)]).await;

    let lists = worker.server.0.lock().lists.clone();
    assert_eq!(lists, [ALL, &within("late"), &within("late")]);
    worker.want("empty", "parent", 1).await;
    assert_eq!((worker.children("late"), worker.children("empty")), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn no_write_rests_on_a_list_from_a_stale_cache() {
    let worker = in_large_cluster();
    worker.want("shop", "parent", 5).await;
    worker.server.0.lock().freeze_cache();
    worker.want("shop", "parent", 1).await;
    worker.hold(&[("shop", OWNER)]).await;
    assert_eq!(worker.children("shop"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_only_went_into_memory_is_confirmed_before_a_write_too() {
    let worker = Worker::with_memory::<usize>(|name, world, memory| {
        let mut plan = Plan::new();
        if name == "parent" && memory.last().is_none() {
            memory.keep(world.count::<Thing>());
            plan.wake_at(world.now());
        } else if name == "parent" {
            plan.write(Write::create(
                Thing::KIND,
                world.namespace(),
                json!({"metadata": {"name": "child-0"}}),
            ));
        }
        Ok(plan)
    });
    worker.want("shop", "parent", 0).await;
    worker.hold(&[("shop", Role::Standby)]).await;
    worker.hold(&[("shop", OWNER)]).await;
    assert_eq!(worker.children("shop"), 1);
    assert_eq!(worker.server.0.lock().lists, [ALL, &within("shop")]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_cut_off_is_tried_once_more_and_then_in_pages() {
    let worker = in_large_cluster();
    worker.want("shop", "parent", 1).await;
    worker.server.0.lock().cut_lists = 5;
    worker.hold(&[("shop", OWNER)]).await;
    rest().await;
    assert_eq!(worker.server.0.lock().cut_lists, 3);
    assert_eq!(worker.children("shop"), 1);
}

#[tokio::test(start_paused = true)]
async fn of_many_gained_namespaces_those_that_have_just_changed_go_first() {
    let passes = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let noted = passes.clone();
    let worker = Worker::with(move |_, world| {
        noted.lock().push(world.namespace().to_owned());
        Ok(Plan::new())
    });
    for team in 0..600 {
        worker.server.0.lock().put(&format!("team-{team}"), json!({"metadata": {"name": "parent"}}));
    }
    let hold_all = |role| worker.runtime.hold(&[Holding { shard: Shard::Namespaces(HashRange::ALL), role }]);
    hold_all(Role::Standby);
    rest().await;
    worker.want("team-300", "parent", 1).await;
    hold_all(OWNER);
    rest().await;
    let passes = passes.lock();
    assert_eq!((passes[0].as_str(), passes.len()), ("team-300", 600));
}

#[tokio::test(start_paused = true)]
async fn every_key_of_a_large_namespace_is_seeded() {
    let passes = Arc::new(parking_lot::Mutex::new(std::collections::BTreeSet::new()));
    let noted = passes.clone();
    let worker = Worker::with(move |name, _| {
        noted.lock().insert(name.to_owned());
        Ok(Plan::new())
    });
    for serial in 0..1001 {
        worker.server.0.lock().put("shop", json!({"metadata": {"name": format!("thing-{serial}")}}));
    }
    worker.hold(&[("shop", OWNER)]).await;
    assert_eq!(passes.lock().len(), 1001);
}
