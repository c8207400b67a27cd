//! How a kind with many objects is listed.

use super::*;

const ALL: &str = "/api/v1/things";

fn within(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/things")
}

/// With 1,100 things in ten namespaces that it never holds.
fn in_large_cluster(namespaces: &[&str]) -> Worker {
    let worker = Worker::start();
    let others: Vec<_> = (0..10).map(|serial| format!("other-{serial}")).collect();
    let mut server = worker.server.0.lock();
    for (serial, namespace) in (0..1100).zip(others.iter().cycle()) {
        server.put(namespace, json!({"metadata": {"name": format!("thing-{serial}")}}));
    }
    server.namespaces = others.into_iter().chain(namespaces.iter().map(|name| (*name).to_owned())).collect();
    drop(server);
    worker
}

#[tokio::test(start_paused = true)]
async fn owned_namespaces_are_listed_first_and_a_later_gain_alone() {
    let worker = in_large_cluster(&["first"]);
    worker.hold(&[("first", OWNER)]).await;
    worker.hold(&[("first", OWNER), ("spare", Role::Standby)]).await;
    assert!(worker.runtime.is_warm(&shard_of("spare")));
    worker.want("late", "parent", 2).await;
    worker.hold(&[("first", OWNER), ("late", OWNER), ("empty", OWNER)]).await;

    let lists = worker.server.0.lock().lists.clone();
    assert_eq!(lists, [&within("first"), ALL, &within("late"), &within("late")]);
    worker.want("empty", "parent", 1).await;
    assert_eq!((worker.children("late"), worker.children("empty")), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn objects_that_outlived_their_namespace_are_found_too() {
    let worker = in_large_cluster(&["shop"]);
    worker.want("shop", "parent", 1).await;
    worker.want("gone", "parent", 2).await;
    worker.hold(&[("shop", OWNER), ("gone", OWNER)]).await;
    assert_eq!((worker.children("shop"), worker.children("gone")), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn no_write_rests_on_a_list_from_a_stale_cache() {
    // Without Namespaces to go by, the first list is of everything.
    for namespaces in [&["shop"][..], &[]] {
        let worker = in_large_cluster(namespaces);
        worker.want("shop", "parent", 5).await;
        worker.server.0.lock().freeze_cache();
        worker.want("shop", "parent", 1).await;
        worker.hold(&[("shop", OWNER)]).await;
        assert_eq!(worker.children("shop"), 1);
    }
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
    let worker = in_large_cluster(&[]);
    worker.want("shop", "parent", 1).await;
    worker.server.0.lock().cut_lists = 5;
    worker.hold(&[("shop", OWNER)]).await;
    rest().await;
    assert_eq!(worker.server.0.lock().cut_lists, 3);
    assert_eq!(worker.children("shop"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_duty_does_not_hold_up_the_namespaces() {
    #[derive(Deserialize)]
    struct EveryThing {
        metadata: Meta,
    }
    impl View for EveryThing {
        const KIND: Kind = Thing::KIND;
        const REACH: crate::Reach = crate::Reach::Duty("census");

        fn meta(&self) -> &Meta {
            &self.metadata
        }
    }
    let controller = Controller::new("thing-controller", Scope::Namespace, reconcile).reads::<EveryThing>();
    let worker = Worker::of(controller);
    (0..1100).for_each(|serial| {
        drop(worker.server.0.lock().put("shop", json!({"metadata": {"name": format!("{serial}")}})))
    });
    worker.server.0.lock().namespaces = vec!["shop".into()];
    let (shop, duty) = (shard_of("shop"), Shard::Duty("census".into()));
    worker.runtime.hold(&[shop.clone(), duty.clone()].map(|shard| Holding { shard, role: OWNER }));

    let mut warmth = worker.runtime.warmth_changes();
    while !worker.runtime.is_warm(&shop) {
        warmth.changed().await.unwrap();
    }
    assert!(!worker.runtime.is_warm(&duty));
    rest().await;
    assert!(worker.runtime.is_warm(&duty));
}
