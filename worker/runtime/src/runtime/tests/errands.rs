//! Writes that go on beside their key's later passes.

use parking_lot::Mutex;

use super::*;
use crate::{Fate, Receipt};

/// Sends one errand of two creates, and returns its fate as the last pass saw it, and the names that were tried.
async fn run_errand(fault: Option<Fault>) -> (Option<Fate>, Vec<String>) {
    let seen = Arc::new(Mutex::new(None));
    let noted = seen.clone();
    let worker = Worker::with_memory::<Receipt>(move |name, world, memory| {
        let mut plan = Plan::new();
        let create =
            |name| Write::create(Thing::KIND, world.namespace(), json!({"metadata": {"name": name}}));
        if name == "parent" {
            let receipt = memory.last().unwrap_or_else(|| plan.errand(vec![create("a"), create("b")]).into());
            *noted.lock() = receipt.fate().cloned();
            memory.keep(receipt);
        }
        Ok(plan)
    });
    worker.hold(&[("shop", OWNER)]).await;
    worker.server.0.lock().faults.extend(fault);
    worker.want("shop", "parent", 0).await;
    let fate = seen.lock().take();
    (fate, worker.created_names())
}

#[tokio::test(start_paused = true)]
async fn an_errand_writes_in_order_and_wakes_its_key() {
    assert_eq!(run_errand(None).await, (Some(Fate::Done), vec!["a".to_owned(), "b".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn an_errand_ends_at_its_first_failure() {
    let (fate, names) = run_errand(Some(Fault::TimeOut { lands: false })).await;
    assert!(matches!(fate, Some(Fate::Refused(error)) if error.outcome_is_unknown()));
    assert_eq!(names, ["a"]);
}
