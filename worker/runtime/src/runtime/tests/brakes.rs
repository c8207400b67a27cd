//! Pauses and limits.

use bulkhead_support::brakes::{Brakes, Pause, Scope as Stopped};

use super::*;

impl Worker {
    pub(super) async fn brake(&self, brakes: Brakes) {
        self.runtime.braking().replace(brakes);
        rest().await;
    }
}

pub(super) fn pause(namespace: Option<&str>, controller: Option<&str>, deletes: bool) -> Brakes {
    let scope =
        Stopped { namespace: namespace.map(Into::into), controller: controller.map(Into::into), deletes };
    Brakes { pauses: vec![Pause { scope, ..Pause::default() }], ..Brakes::default() }
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_only_its_namespace_and_the_plan_after_it_is_a_new_one() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER), ("mail", OWNER)]).await;
    worker.brake(pause(Some("shop"), None, false)).await;
    worker.want("shop", "parent", 5).await;
    worker.want("mail", "parent", 1).await;
    worker.want("shop", "parent", 2).await;
    // Past a sweep of idle keys.
    tokio::time::sleep(Duration::from_secs(15)).await;
    assert_eq!((worker.children("shop"), worker.children("mail")), (0, 1));
    assert!(worker.runtime.take_vitals().health.problem().is_none());
    worker.brake(Brakes::default()).await;
    assert_eq!(worker.created_names().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_the_writes_that_are_waiting_for_a_slot() {
    let worker = Worker::start();
    let (strikes, delay) =
        (|method: &http::Method, _: &_| method == http::Method::POST, Duration::from_millis(300));
    worker.server.0.lock().outage = Some(Outage { strikes, delay, status: None });
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 60).await;
    rest().await;
    let before = worker.children("shop");
    worker.brake(pause(None, Some("thing-controller"), false)).await;
    rest().await;
    assert!(before > 0 && worker.children("shop") <= before + 4, "only those in flight land");
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_deletes_lets_the_rest_of_a_plan_go_on() {
    let worker = Worker::with(|name, world| {
        let mut plan = Plan::new();
        let doom = Write::create(Thing::KIND, "shop", json!({"metadata": {"name": "doom"}}));
        plan.write(world.get::<Thing>("doom").is_none().then(|| doom.disruptive()));
        plan.regardless();
        plan.steps.extend(reconcile(name, world)?.steps);
        Ok(plan)
    });
    worker.brake(pause(None, None, true)).await;
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 2).await;
    assert_eq!((worker.children("shop"), worker.created_names().len()), (2, 2));
    worker.brake(Brakes::default()).await;
    assert!(worker.created_names().contains(&"doom".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_limit_paces_its_namespace_and_no_other() {
    let worker = Worker::start();
    worker.brake(Brakes { limits: [("shop".to_owned(), 4.0)].into(), ..Brakes::default() }).await;
    worker.hold(&[("shop", OWNER), ("mail", OWNER)]).await;
    for parent in ["a", "b", "c"] {
        worker.server.0.lock().put("shop", json!({"metadata": {"name": parent}, "children": 30}));
    }
    worker.want("mail", "parent", 9).await;
    assert_eq!(worker.children("mail"), 9);
    tokio::time::sleep(Duration::from_secs(9)).await;
    assert!((36..=41).contains(&worker.children("shop")), "{}", worker.children("shop"));
    worker.brake(Brakes::default()).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(worker.children("shop"), 90);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_before_the_pauses_have_been_read() {
    let worker = Worker::braked_by(Some("brakes"), |server| {
        let strikes = |method: &http::Method, headers: &http::HeaderMap| {
            method == http::Method::GET && headers["accept"] == "application/json"
        };
        server.outage =
            Some(Outage { strikes, delay: Duration::ZERO, status: Some(http::StatusCode::BAD_GATEWAY) });
    });
    worker.hold(&[("shop", OWNER)]).await;
    assert!(worker.readiness.report().lines.contains("cannot read the pauses"));
    let stored = serde_json::to_string(&pause(Some("shop"), None, false)).unwrap();
    let config_map = json!({"metadata": {"name": "brakes"}, "data": {"brakes.json": stored}});
    worker.server.0.lock().put("kube-system", config_map);
    worker.server.0.lock().outage = None;
    worker.want("shop", "parent", 1).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(worker.children("shop"), 0);
    worker.server.0.lock().objects.retain(|(namespace, _), _| namespace == "shop");
    worker.runtime.read_brakes().await.unwrap();
    rest().await;
    assert_eq!(worker.children("shop"), 1);
}
