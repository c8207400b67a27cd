//! Watches that are cut, requests that are throttled, and an apiserver that goes back in time.

use bulkhead_feeds::Api;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_cut_resumes_without_a_list() {
    let worker = Worker::start();
    worker.hold(&[("shop", OWNER)]).await;
    worker.want("shop", "parent", 1).await;
    let lists = worker.server.0.lock().lists.len();
    worker.server.0.lock().cut_watches();
    rest().await;
    worker.want("shop", "parent", 2).await;
    assert_eq!((worker.children("shop"), worker.server.0.lock().lists.len()), (2, lists));
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_the_cache_is_rebuilt_and_nothing_is_written_from_the_old_one() {
    for (bump, later_writes) in [(0, 0), (0, 20), (1_000_000, 0)] {
        let worker = Worker::start();
        worker.hold(&[("shop", OWNER)]).await;
        worker.want("shop", "parent", 1).await;
        worker.want("shop", "parent", 3).await;
        // The retries of this refused create would go on from the old cache.
        worker.server.0.lock().faults.extend([Fault::Refuse; 1000]);
        worker.want("shop", "parent", 4).await;
        {
            let mut server = worker.server.0.lock();
            server.restore(2, bump);
            (0..later_writes)
                .for_each(|_| drop(server.put("other", json!({"metadata": {"name": "filler"}}))));
            server.faults.clear();
            server.creates.clear();
        }
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!((worker.created_names().len(), worker.children("shop")), (0, 1), "{bump} {later_writes}");
        worker.want("shop", "parent", 2).await;
        assert_eq!(worker.children("shop"), 2, "{bump} {later_writes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_noticed_before_any_write_by_a_worker_that_has_only_listed() {
    let worker = Worker::start();
    (0..3).for_each(|_| drop(worker.server.0.lock().put("shop", json!({"metadata": {"name": "idle"}}))));
    worker.hold(&[("shop", OWNER)]).await;
    let (history, api) =
        (worker.runtime.history(), Api::new(worker.server.client(), true, &mut Registry::default()));
    let before = history.era();
    worker.server.0.lock().restore(1, 0);
    // As a relay's pulse does, while no watch of the worker's own has to be resumed.
    history.note_break();
    assert_ne!(history.verified(&api).await, before);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_list_keeps_its_pages_and_a_throttled_watch_waits_as_told() {
    let worker = Worker::start();
    worker.want("shop", "parent", 0).await;
    worker.server.0.lock().throttled_pages = 3;
    worker.server.0.lock().throttled_watches = 1;
    let start = Instant::now();
    worker.hold(&[("shop", OWNER)]).await;
    tokio::time::sleep(Duration::from_secs(12)).await;
    let server = worker.server.0.lock();
    assert_eq!((server.lists.len(), server.throttled_pages), (1, 0));
    assert!(server.watches[0] - start >= Duration::from_secs(6));
    assert!(server.watches[1] - server.watches[0] >= Duration::from_secs(2));
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_ready_again_when_it_loses_a_shard_that_it_was_still_listing() {
    let worker = Worker::start();
    worker.server.0.lock().throttled_pages = 5;
    worker.hold(&[("shop", OWNER)]).await;
    assert!(worker.readiness.report().lines.contains("[-]caches failed: things: not listed yet"));
    worker.hold(&[]).await;
    assert!(worker.readiness.report().is_ready);
}
