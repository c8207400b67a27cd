//! `diff`, `explain` and `top`.

use std::sync::atomic::{AtomicUsize, Ordering};

use bulkhead_proto::insight::{Diff, Explained, ObjectRef, PlannedWrite};

use super::brakes::pause;
use super::*;
use crate::Territory;

fn everything() -> Territory {
    Territory(vec![Shard::Namespaces(HashRange::ALL)])
}

fn lines(diff: &Diff) -> Vec<String> {
    diff.groups().map(PlannedWrite::describe).collect()
}

impl Worker {
    async fn diff(&self) -> Diff {
        self.runtime.looker().diff(&everything(), None, None).await
    }

    async fn explain_parent(&self) -> Explained {
        let [version, kind, resource, namespace, name] =
            ["v1", "Thing", "things", "shop", "parent"].map(Into::into);
        let parent = ObjectRef { group: String::new(), version, kind, resource, namespace, name };
        self.runtime.looker().inspect(&everything(), &parent).await.remove(0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_says_what_it_would_write_and_writes_nothing() {
    let worker = Worker::start();
    worker.hold(&[("shop", Role::Standby), ("mail", Role::Standby)]).await;
    worker.want("mail", "parent", 0).await;
    assert_eq!(worker.diff().await, Diff::default());
    worker.want("shop", "parent", 3).await;
    worker.want("shop", "poison", 0).await;
    let diff = worker.diff().await;
    assert_eq!(lines(&diff), ["create 3 things: shop/child-* (thing)"]);
    assert_eq!(diff.unjudged["thing-controller"], "poison in shop: the reconcile panicked");
    assert_eq!(worker.runtime.looker().diff(&everything(), Some("mail"), None).await, Diff::default());
    assert_eq!(worker.explain_parent().await.code, "NotInCharge");
    assert_eq!(worker.created_names(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn another_managers_backlog_is_waited_for_while_it_moves() {
    for (backlog, reported, is_judged) in [(5, 1, true), (40, 0, false)] {
        let worker = Worker::start();
        worker.hold(&[("shop", Role::Standby)]).await;
        for name in (0..backlog).map(|at| format!("queued-{at}")).chain(["ignored".into()]) {
            worker.server.0.lock().put("shop", json!({"metadata": {"name": name}, "children": 1}));
        }
        rest().await;
        let other_manager = async {
            for at in 0..backlog {
                rest().await;
                worker.want("shop", &format!("queued-{at}"), 0).await;
            }
        };
        let (diff, ()) = tokio::join!(worker.diff(), other_manager);
        assert_eq!((diff.count(), diff.unjudged.is_empty()), (reported, is_judged));
    }
}

#[tokio::test(start_paused = true)]
async fn looking_makes_no_call_and_leaves_state_alone() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static PASSES: AtomicUsize = AtomicUsize::new(0);
    let worker =
        Worker::of(Controller::with_state("thing-controller", Scope::Namespace, |_, world, passes| {
            let so_far = passes.get_or_insert(0);
            *so_far += 1;
            if !world.is_rehearsal() {
                PASSES.store(*so_far, Ordering::Relaxed);
                return Ok(Plan::new());
            }
            world.call("cloud", |_| async { CALLS.fetch_add(1, Ordering::Relaxed) }).map(|_| Plan::new())
        }));
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 0).await;
    assert!(worker.diff().await.unjudged["thing-controller"].contains("another system"));
    worker.explain_parent().await;
    worker.want("shop", "parent", 0).await;
    assert_eq!((CALLS.load(Ordering::Relaxed), PASSES.load(Ordering::Relaxed)), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_and_a_pause_are_named_and_then_forgotten() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.extend([Fault::Deny; 100]);
    worker.want("shop", "parent", 2).await;
    let refused = worker.explain_parent().await;
    assert!(refused.reason.starts_with("cannot create 2 things: things is forbidden"), "{refused:?}");
    assert!(refused.last_outcome.as_deref() == Some("failed") && refused.next_attempt.is_some());

    worker.brake(pause(Some("shop"), None, false)).await;
    assert_eq!(
        worker.explain_parent().await.reason,
        "cannot create 2 things: all writes in namespace shop are paused"
    );
    assert!(lines(&worker.diff().await)[0].contains("held back"));
    worker.server.0.lock().faults.clear();
    worker.brake(Default::default()).await;
    assert_eq!(worker.explain_parent().await.reason, "has nothing to do");
}

#[tokio::test(start_paused = true)]
async fn the_busiest_is_the_one_that_writes_and_not_the_largest() {
    let worker = Worker::start();
    worker.hold(&[("large", OWNER), ("noisy", OWNER)]).await;
    for at in 0..200 {
        worker.server.0.lock().put("large", json!({"metadata": {"name": format!("idle-{at}")}}));
    }
    for at in 0..20 {
        worker
            .server
            .0
            .lock()
            .put("noisy", json!({"metadata": {"name": format!("minor-{at}")}, "children": 1}));
        worker.want("noisy", "culprit", 3 * (at + 1)).await;
    }
    let top = worker.runtime.looker().top(&everything());
    let [noisy, large] = &top.namespaces[..] else { panic!("{top:?}") };
    assert_eq!((&*noisy.name, &*large.name, large.cached_objects), ("noisy", "large", 200));
    assert!((3.3..=4.5).contains(&noisy.writes_per_second) && large.writes_per_second == 0.0, "{top:?}");
    assert_eq!(noisy.busiest.clone().unwrap().object.unwrap().to_string(), "Thing noisy/culprit");
    assert_eq!((noisy.history.len(), noisy.history[35], large.history.len()), (36, 4.0, 0));
}
