//! Deletes a finished Job once its `ttlSecondsAfterFinished` have passed.

use bulkhead_runtime::{Controller, Outcome, Plan, Reason, Scope, View, World, Write};
use jiff::Timestamp;

use super::seconds_after;
use super::view::Job;

pub fn controller() -> Controller {
    Controller::new("ttl-after-finished-controller", Scope::Namespace, reconcile)
        .seeded_by::<Job>(|change, _, keys| keys.add_all(change.new.filter(|job| expiry(job).is_some())))
        .explains(|job: &Job, world| {
            let until = expiry(job).filter(|time| *time > world.now());
            world.explain(|| until.map(|time| Reason::note(job, "TimeToLive", "is kept").until(time)));
        })
        .may(&["delete"], Job::KIND)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let mut has_expired = |job: &Job| {
        plan.wake_at(expiry(job).filter(|time| *time > world.now()));
        expiry(job).is_some_and(|time| time <= world.now())
    };
    // Its owner may just have given it longer to live.
    if world.get::<Job>(name).is_some_and(&mut has_expired)
        && let Some(job) = world.live::<Job>(name)?.filter(has_expired)
    {
        plan.write(Write::delete_if_unchanged(&job).propagation("Foreground"));
    }
    Ok(plan)
}

fn expiry(job: &Job) -> Option<Timestamp> {
    let ttl = job.spec.ttl_seconds_after_finished.filter(|_| !job.meta.is_deleting())?;
    Some(seconds_after(job.ending()?.last_transition_time?, ttl))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::{Value, json};

    use super::*;

    /// Has had the condition for a minute.
    fn job(condition: &str, ttl: Option<i32>) -> Value {
        json!({
            "metadata": {"name": "work"},
            "spec": {"ttlSecondsAfterFinished": ttl},
            "status": {"conditions": [{"type": condition, "status": "True", "lastTransitionTime": ago(60)}]},
        })
    }

    #[test]
    fn an_expired_job_is_read_live_and_deleted_after_its_pods() {
        for condition in ["Complete", "Failed"] {
            let planned = Fixture::new(controller()).add::<Job>(job(condition, Some(60))).reconcile("work");
            assert_eq!(planned.live_reads, ["/apis/batch/v1/namespaces/shop/jobs/work"]);
            assert_eq!(planned.body("delete jobs work"), &json!({"propagationPolicy": "Foreground"}));
        }
    }

    #[test]
    fn other_jobs_stay_and_cost_no_request() {
        let deleting = job("Complete", Some(0)).with(json!({"metadata": {"deletionTimestamp": NOW}}));
        for (job, wake_at) in [
            (job("Complete", Some(61)), Some(ago(-1))),
            (job("Complete", None), None),
            (job("FailureTarget", Some(0)), None),
            (deleting, None),
        ] {
            let planned = Fixture::new(controller()).add::<Job>(job).reconcile("work");
            planned.assert_does_nothing();
            assert_eq!((planned.wake_at, planned.live_reads.len()), (wake_at, 0));
        }
    }

    #[test]
    fn an_extension_that_the_cache_has_not_seen_is_honoured() {
        let mut fixture = Fixture::new(controller());
        fixture.add::<Job>(job("Complete", Some(0))).set_live(Job::KIND, job("Complete", Some(100)));
        let planned = fixture.reconcile("work");
        planned.assert_does_nothing();
        assert_eq!(planned.wake_at, Some(ago(-40)));
    }
}
