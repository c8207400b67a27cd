//! What a worker says of its own ability to work.

use axum::http::{HeaderMap, Method, StatusCode};
use bulkhead_support::vitals::{Cause, Health};

use super::*;
use crate::runtime::fake_apiserver::Outage;

const FOR_EVER: Duration = Duration::from_secs(3600);

impl Worker {
    async fn at_work() -> Self {
        let worker = Self::start();
        worker.hold(&[("shop", OWNER)]).await;
        worker.want("shop", "parent", 1).await;
        assert_eq!(worker.health_over(1).await, [Health::Healthy]);
        worker
    }

    /// After each of so many seconds.
    async fn health_over(&self, seconds: usize) -> Vec<Health> {
        let mut seen = Vec::new();
        for _ in 0..seconds {
            self.runtime.renew(&self.incarnation, Instant::now() + LEASE);
            rest().await;
            seen.push(self.runtime.take_vitals().health);
        }
        seen
    }

    async fn cause_after(&self, seconds: usize) -> Option<Cause> {
        Some(self.health_over(seconds).await.last()?.problem()?.cause)
    }

    async fn recovers(&self) {
        let seen = self.health_over(14).await;
        assert!(seen.contains(&Health::Unsure) && seen.last() == Some(&Health::Healthy), "{seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_way_of_losing_the_apiserver_is_found_within_ten_seconds_and_so_is_its_end() {
    type Strikes = fn(&Method, &HeaderMap) -> bool;
    let all: Strikes = |_, _| true;
    let impersonating: Strikes = |_, headers| headers.contains_key("impersonate-user");
    let reading: Strikes = |_, headers| !headers.contains_key("impersonate-user");
    let writing: Strikes =
        |method, headers| method != Method::GET && headers.contains_key("impersonate-user");
    for (strikes, delay, status, cause) in [
        (all, FOR_EVER, None, Cause::Unreachable),
        (all, Duration::ZERO, Some(StatusCode::BAD_GATEWAY), Cause::Unreachable),
        (all, Duration::ZERO, Some(StatusCode::UNAUTHORIZED), Cause::Credentials),
        (impersonating, Duration::ZERO, Some(StatusCode::FORBIDDEN), Cause::Forbidden),
        (reading, Duration::ZERO, Some(StatusCode::FORBIDDEN), Cause::Forbidden),
        (writing, Duration::ZERO, Some(StatusCode::FORBIDDEN), Cause::Forbidden),
        (writing, FOR_EVER, None, Cause::Unreachable),
    ] {
        let worker = Worker::at_work().await;
        worker.server.0.lock().outage = Some(Outage { strikes, delay, status });
        worker.want("shop", "parent", 2).await;
        assert_eq!(worker.cause_after(9).await, Some(cause), "{delay:?} {status:?}");
        assert!(!worker.readiness.report().is_ready);

        worker.hold(&[]).await;
        assert_eq!(worker.cause_after(40).await, Some(cause), "having no work is no cure");
        worker.server.0.lock().outage = None;
        worker.recovers().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_apiserver_makes_a_worker_unsure_and_no_more() {
    let worker = Worker::at_work().await;
    worker.server.0.lock().outage =
        Some(Outage { strikes: |_, _| true, delay: Duration::from_secs(5), status: None });
    assert_eq!(worker.health_over(60).await[6..], vec![Health::Unsure; 54]);
}

#[tokio::test(start_paused = true)]
async fn one_tenants_hanging_or_failing_writes_leave_the_worker_healthy() {
    for fault in [Fault::Hang, Fault::Refuse, Fault::TimeOut { lands: false }] {
        let worker = Worker::at_work().await;
        worker.server.0.lock().faults.extend([fault; 100]);
        worker.want("shop", "parent", 2).await;
        assert_eq!(worker.health_over(30).await, vec![Health::Healthy; 30]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_write_has_its_accounts_rights_reviewed() {
    let worker = Worker::at_work().await;
    worker.server.0.lock().denies_rights = true;
    worker.server.0.lock().faults.push_back(Fault::Deny);
    worker.want("shop", "parent", 2).await;
    assert_eq!(worker.cause_after(9).await, Some(Cause::MissingRight));
    worker.server.0.lock().denies_rights = false;
    worker.recovers().await;
}

#[tokio::test(start_paused = true)]
async fn a_held_watch_is_found_by_the_pulse_by_a_reply_and_by_another_workers_word() {
    for witness in ["pulse", "reply", "another worker"] {
        let worker = Worker::at_work().await;
        worker.server.0.lock().faults.push_back(Fault::Throttle);
        worker.want("shop", "parent", if witness == "reply" { 2 } else { 1 }).await;
        worker.server.0.lock().is_watch_held = true;
        match witness {
            "pulse" => worker.want("system", "pulse", 0).await,
            "another worker" => worker.runtime.expect([("things".into(), 50)].into()),
            _ => {}
        }
        assert_eq!(worker.cause_after(10).await, Some(Cause::StalledFeed), "{witness}");

        worker.hold(&[]).await;
        assert_eq!(
            worker.cause_after(10).await,
            Some(Cause::StalledFeed),
            "the feed is kept, to show its recovery"
        );
        worker.server.0.lock().is_watch_held = false;
        (0..50)
            .for_each(|_| drop(worker.server.0.lock().put("other", json!({"metadata": {"name": "filler"}}))));
        worker.recovers().await;
        assert!(!worker.runtime.is_warm(&shard_of("shop")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtime_whose_tasks_do_not_run_is_stuck() {
    let worker = Worker::at_work().await;
    let last = std::iter::repeat_with(|| worker.runtime.take_vitals()).nth(10).unwrap();
    assert_eq!(last.health.problem().unwrap().cause, Cause::Stuck);
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_of_a_kind_lets_a_shard_be_warm_without_it() {
    let worker = Worker::start();
    let passing = |is_warm| [429, 502, 503, 504].map(|status| (status, is_warm));
    for (status, is_warm) in passing(false).into_iter().chain([(403, true)]).chain(passing(true)) {
        let status = StatusCode::from_u16(status).ok();
        worker.server.0.lock().outage = Some(Outage { strikes: |_, _| true, delay: Duration::ZERO, status });
        worker.hold(&[("shop", Role::Standby)]).await;
        tokio::time::sleep(Duration::from_secs(300)).await;
        assert_eq!(worker.runtime.is_warm(&shard_of("shop")), is_warm, "{status:?}");
    }
}
