//! Jobs, and their deletion after they have finished.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

const TRACKING: &str = "batch.kubernetes.io/job-tracking";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub fn scenarios() -> Vec<Scenario> {
    // Those that sit out a back-off come first, so that the others run meanwhile.
    vec![
        scenario(failed_pods_are_replaced_after_a_back_off_until_the_limit),
        scenario(each_index_has_its_own_retries),
        scenario(a_disruption_that_a_rule_ignores_does_not_fail_the_job),
        scenario(a_deleted_pod_fails_and_is_replaced_as_the_policy_says),
        scenario(runs_to_completion_in_every_mode),
        scenario(restarts_in_place_count_towards_the_limit),
        scenario(failure_rules_end_the_job_or_an_index_early),
        scenario(success_rules_end_the_job_early),
        scenario(adopts_releases_and_lets_pods_go_when_deleted),
        scenario(suspends_resumes_and_runs_out_of_time).stock_since(34),
        scenario(an_indexed_job_shrinks_and_grows),
        scenario(a_foreign_job_is_left_alone_but_expires),
        scenario(a_lagging_job_cache_does_not_run_the_job_again).exclusive(),
        scenario(failed_writes_and_lost_replies_count_no_pod_twice),
    ]
}

fn indexed(name: &str, count: i32) -> Job {
    job(name).spec(json!({"completionMode": "Indexed", "completions": count, "parallelism": count}))
}

fn on_exit(code: i32, action: &str) -> Value {
    let rule = json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    json!({"podFailurePolicy": {"rules": [rule]}})
}

/// Waits for `Complete` or `Failed`, and requires these counts, with every pod accounted for.
async fn ends(cx: &Cx, name: &str, ending: &str, reason: &str, counts: Value) -> Result<Job> {
    let job = cx.wait_for_condition::<Job>(name, ending, "True").await?;
    for kind in [if ending == "Complete" { "SuccessCriteriaMet" } else { "FailureTarget" }, ending] {
        ensure!(condition(&job, kind).unwrap_or_default().reason == reason, "{name}: {:?}", job.status);
    }
    let none = json!({"active": null, "succeeded": null, "failed": null});
    let idle = json!({"ready": 0, "terminating": 0, "uncountedTerminatedPods": {}});
    let mut expected = none.as_object().unwrap().clone();
    expected.extend([idle, counts].iter().flat_map(|fields| fields.as_object().unwrap().clone()));
    for (key, value) in expected {
        ensure!(field(&job, &format!("/status/{key}")) == value, "{name}, {key}: {:?}", job.status);
    }
    let are_free = |pods: &[Pod]| pods.iter().all(|pod| pod.finalizers().is_empty());
    cx.wait_for_all(&format!("app={name}"), "have no finalizer", are_free).await?;
    Ok(job)
}

async fn completes(cx: &Cx, name: &str, counts: Value) -> Result<Job> {
    ends(cx, name, "Complete", "CompletionsReached", counts).await
}

async fn replacement_of(cx: &Cx, app: &str, old: &Pod) -> Result<Pod> {
    eventually("the pod has a ready replacement", async || {
        cx.pods(app).await?.into_iter().find(|pod| pod.uid() != old.uid() && is_ready(pod)).context("none")
    })
    .await
}

fn seconds_between(first: &Pod, second: &Pod) -> i64 {
    let [first, second] = [first, second].map(|pod| pod.creation_timestamp().unwrap().0.as_second());
    (second - first).abs()
}

async fn runs_to_completion_in_every_mode(cx: &Cx) -> Result<()> {
    cx.create(job("plain").spec(json!({"completions": 4, "parallelism": 2})).steer(Steer::Exit(0))).await?;
    cx.create(indexed("indexed", 3).steer(Steer::Exit(0))).await?;
    cx.create(job("empty").spec(json!({"completions": 0}))).await?;
    cx.create(job("queue").spec(json!({"parallelism": 2}))).await?;

    let workers = cx.ready_pods("queue", 2).await?;
    cx.kubelets().finish(&workers[0], 0).await?;
    cx.wait_for_status::<Job>("queue", json!({"succeeded": 1, "active": 1, "ready": 1})).await?;
    cx.kubelets().finish(&workers[1], 1).await?;
    completes(cx, "queue", json!({"succeeded": 1, "failed": 1})).await?;

    completes(cx, "empty", json!({})).await?;
    let plain = completes(cx, "plain", json!({"succeeded": 4})).await?;
    cx.wait_for_event(&plain, "Completed").await?;
    completes(cx, "indexed", json!({"succeeded": 3, "completedIndexes": "0-2"})).await?;
    for (index, pod) in cx.pods("indexed").await?.iter().enumerate() {
        ensure!(pod.labels()[INDEX] == index.to_string() && pod.annotations()[INDEX] == index.to_string());
        ensure!(field(pod, "/spec/hostname") == format!("indexed-{index}"));
        ensure!(field(pod, "/spec/containers/0/env/0/name") == "JOB_COMPLETION_INDEX");
    }
    ensure!(cx.count(Verb::Create, "pods") == 9);
    Ok(())
}

async fn failed_pods_are_replaced_after_a_back_off_until_the_limit(cx: &Cx) -> Result<()> {
    cx.create(job("work").spec(json!({"backoffLimit": 1})).steer(Steer::Exit(1))).await?;
    let job = ends(cx, "work", "Failed", "BackoffLimitExceeded", json!({"failed": 2})).await?;
    cx.wait_for_event(&job, "BackoffLimitExceeded").await?;
    let pods = cx.pods("work").await?;
    ensure!(pods.len() == 2 && seconds_between(&pods[0], &pods[1]) >= 10);
    Ok(())
}

async fn restarts_in_place_count_towards_the_limit(cx: &Cx) -> Result<()> {
    let in_place = |name| job(name).pods(json!({"spec": {"restartPolicy": "OnFailure"}}));
    cx.create(in_place("flaky").steer(Steer::ExitEach(&[1, 0]))).await?;
    cx.create(in_place("broken").spec(json!({"backoffLimit": 1})).steer(Steer::Exit(1))).await?;
    completes(cx, "flaky", json!({"succeeded": 1})).await?;
    ends(cx, "broken", "Failed", "BackoffLimitExceeded", json!({"failed": 1})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 2);
    Ok(())
}

async fn each_index_has_its_own_retries(cx: &Cx) -> Result<()> {
    let work = indexed("work", 3).spec(json!({"backoffLimitPerIndex": 1}));
    cx.create(work.steer(Steer::Exit(0)).steer(Steer::ExitAtIndex(1, Some(1)))).await?;
    let counts = json!({"succeeded": 2, "failed": 2, "completedIndexes": "0,2", "failedIndexes": "1"});
    ends(cx, "work", "Failed", "FailedIndexes", counts).await?;
    let tries = cx.list::<Pod>(&format!("{INDEX}=1")).await?;
    let mut failures: Vec<_> =
        tries.iter().map(|pod| &pod.annotations()["batch.kubernetes.io/job-index-failure-count"]).collect();
    failures.sort();
    ensure!(failures == ["0", "1"] && seconds_between(&tries[0], &tries[1]) >= 10);
    Ok(())
}

async fn failure_rules_end_the_job_or_an_index_early(cx: &Cx) -> Result<()> {
    cx.create(indexed("fatal", 2).spec(on_exit(42, "FailJob"))).await?;
    cx.create(indexed("most", 2).spec(json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0}))).await?;
    let index = indexed("index", 2).spec(json!({"backoffLimitPerIndex": 5})).spec(on_exit(42, "FailIndex"));
    cx.create(index.steer(Steer::ExitAtIndex(0, Some(42))).steer(Steer::Exit(0))).await?;
    // A pod that failed at once could end the Job before its second pod is made.
    for name in ["fatal", "most"] {
        cx.kubelets().finish(&cx.ready_pods(name, 2).await?[0], 42).await?;
    }

    let fatal = ends(cx, "fatal", "Failed", "PodFailurePolicy", json!({"failed": 2})).await?;
    let pod = format!("{}/{}", cx.namespace(), cx.pods("fatal").await?[0].name_any());
    let message =
        format!("Container main for pod {pod} failed with exit code 42 matching FailJob rule at index 0");
    ensure!(condition(&fatal, "Failed").unwrap().message == message);
    ends(cx, "most", "Failed", "MaxFailedIndexesExceeded", json!({"failed": 2, "failedIndexes": "0"}))
        .await?;
    ends(cx, "index", "Failed", "FailedIndexes", json!({"succeeded": 1, "failed": 1, "failedIndexes": "0"}))
        .await?;
    Ok(())
}

async fn a_disruption_that_a_rule_ignores_does_not_fail_the_job(cx: &Cx) -> Result<()> {
    let rule =
        json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    cx.create(job("work").spec(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}))).await?;
    let pod = cx.ready_pods("work", 1).await?.remove(0);
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name_any()}});
    cx.call(&(cx.path::<Pod>(&pod.name_any()) + "/eviction"), Action::Create(&eviction)).await?;
    cx.kubelets().finish(&replacement_of(cx, "work", &pod).await?, 0).await?;
    completes(cx, "work", json!({"succeeded": 1})).await.map(drop)
}

async fn a_deleted_pod_fails_and_is_replaced_as_the_policy_says(cx: &Cx) -> Result<()> {
    let mut deleted = Vec::new();
    for (name, policy) in [("patient", "Failed"), ("eager", "TerminatingOrFailed")] {
        cx.create(job(name).spec(json!({"podReplacementPolicy": policy})).steer(Steer::HoldTermination))
            .await?;
    }
    for name in ["patient", "eager"] {
        let pod = cx.ready_pods(name, 1).await?.remove(0);
        cx.delete::<Pod>(&pod.name_any()).await?;
        deleted.push(pod);
    }
    // The Job has its success, but is not complete while a pod of it still runs.
    cx.kubelets().finish(&replacement_of(cx, "eager", &deleted[1]).await?, 0).await?;
    let job =
        cx.wait_for_status::<Job>("eager", json!({"succeeded": 1, "failed": 1, "terminating": 1})).await?;
    ensure!(condition(&job, "SuccessCriteriaMet").is_some() && condition(&job, "Complete").is_none());
    cx.wait_for_status::<Job>("patient", json!({"active": 0, "failed": 0, "terminating": 1})).await?;
    ensure!(cx.pods("patient").await?.is_empty());

    for pod in &deleted {
        cx.kubelets().release(pod).await?;
    }
    cx.wait_for_status::<Job>("patient", json!({"failed": 1, "terminating": 0})).await?;
    completes(cx, "eager", json!({"succeeded": 1, "failed": 1})).await.map(drop)
}

async fn success_rules_end_the_job_early(cx: &Cx) -> Result<()> {
    let rules = [
        ("all", 1, json!({"succeededCount": 1})),
        ("count", 2, json!({"succeededCount": 1})),
        ("leader", 2, json!({"succeededIndexes": "0"})),
    ];
    for (name, count, rule) in &rules {
        let job = indexed(name, *count).spec(json!({"successPolicy": {"rules": [rule]}}));
        cx.create(job.steer(Steer::ExitAtIndex(0, Some(0)))).await?;
    }
    for (name, ..) in rules {
        ends(cx, name, "Complete", "SuccessPolicy", json!({"succeeded": 1, "completedIndexes": "0"})).await?;
        ensure!(cx.pods(name).await?.len() == 1);
    }
    Ok(())
}

async fn adopts_releases_and_lets_pods_go_when_deleted(cx: &Cx) -> Result<()> {
    cx.create(job("work").spec(json!({"parallelism": 2, "completions": 4}))).await?;
    let name = cx.ready_pods("work", 2).await?[0].name_any();
    cx.wait_for_status::<Job>("work", json!({"active": 2, "ready": 2})).await?;

    cx.merge::<Pod>(&name, json!({"metadata": {"ownerReferences": null}})).await?;
    let is_owned = |pod: &Pod| pod.owner_references().len() == 1 && pod.finalizers() == [TRACKING];
    cx.wait_for(&name, "is adopted", is_owned).await?;
    cx.merge::<Pod>(&name, json!({"metadata": {"labels": null}})).await?;
    let is_free = |pod: &Pod| pod.owner_references().is_empty() && pod.finalizers().is_empty();
    cx.wait_for(&name, "is released", is_free).await?;
    cx.ready_pods("work", 2).await?;

    cx.delete::<Job>("work").await?;
    cx.wait_for_all::<Pod>("app=work", "are gone", <[_]>::is_empty).await.map(drop)
}

async fn suspends_resumes_and_runs_out_of_time(cx: &Cx) -> Result<()> {
    let suspend = async |suspend: bool| {
        cx.patch::<Job>("work", json!({"spec": {"suspend": suspend}})).await?;
        cx.wait_for_condition::<Job>("work", "Suspended", if suspend { "True" } else { "False" }).await
    };
    cx.create(job("work").spec(json!({"suspend": true}))).await?;
    ensure!(field(&suspend(true).await?, "/status/startTime").is_null() && cx.pods("work").await?.is_empty());
    suspend(false).await?;
    cx.ready_pods("work", 1).await?;

    // Back-dated, so that starting anew shows. The apiserver allows that only while the Job is suspended.
    suspend(true).await?;
    cx.wait_for_all::<Pod>("app=work", "are gone", <[_]>::is_empty).await?;
    let long_ago = json!("2020-01-01T00:00:00Z");
    cx.patch_status::<Job>("work", json!({"startTime": long_ago})).await?;
    let resumed = suspend(false).await?;
    // Older apiservers refuse the new start, and stock then never reports the Job as resumed.
    ensure!(field(&resumed, "/status/startTime") != long_ago || kubernetes_minor() < 34);
    ensure!(field(&resumed, "/status/failed").is_null());
    cx.wait_for_event(&resumed, "Resumed").await?;
    cx.ready_pods("work", 1).await?;

    cx.patch::<Job>("work", json!({"spec": {"activeDeadlineSeconds": 3}})).await?;
    ends(cx, "work", "Failed", "DeadlineExceeded", json!({"failed": 1})).await.map(drop)
}

async fn an_indexed_job_shrinks_and_grows(cx: &Cx) -> Result<()> {
    let resize = async |count| {
        cx.patch::<Job>("work", json!({"spec": {"completions": count, "parallelism": count}})).await
    };
    cx.create(indexed("work", 3).steer(Steer::ExitAtIndex(1, Some(0)))).await?;
    cx.wait_for_status::<Job>("work", json!({"completedIndexes": "1", "active": 2})).await?;
    resize(1).await?;
    cx.wait_for_status::<Job>("work", json!({"succeeded": 0, "active": 1, "terminating": 0})).await?;
    resize(2).await?;
    cx.wait_for_status::<Job>("work", json!({"completedIndexes": "1", "active": 1, "failed": 0})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 4);
    Ok(())
}

async fn a_foreign_job_is_left_alone_but_expires(cx: &Cx) -> Result<()> {
    cx.create(job("brief").spec(json!({"ttlSecondsAfterFinished": 1})).steer(Steer::Exit(0))).await?;
    cx.create(
        job("foreign").spec(json!({"managedBy": "example.com/queue", "ttlSecondsAfterFinished": 1 << 30})),
    )
    .await?;
    cx.wait_until_gone::<Job>("brief").await?;
    ensure!(cx.list::<Pod>("").await?.is_empty());
    ensure!(field(&cx.get::<Job>("foreign").await?, "/status") == json!({}));

    let then = "2020-01-01T00:00:00Z";
    let conditions = ["FailureTarget", "Failed"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": then}));
    cx.patch_status::<Job>("foreign", json!({"startTime": then, "conditions": conditions})).await?;
    cx.stays("the Job exists", async || cx.get::<Job>("foreign").await.map(drop)).await?;
    cx.patch::<Job>("foreign", json!({"spec": {"ttlSecondsAfterFinished": 60}})).await?;
    cx.wait_until_gone::<Job>("foreign").await
}

async fn a_lagging_job_cache_does_not_run_the_job_again(cx: &Cx) -> Result<()> {
    cx.create(job("work")).await?;
    let pod = cx.ready_pods("work", 1).await?.remove(0);
    cx.wait_for_status::<Job>("work", json!({"ready": 1})).await?;
    let hold = cx.hold_watch("jobs")?;
    cx.kubelets().finish(&pod, 0).await?;
    completes(cx, "work", json!({"succeeded": 1})).await?;
    hold.until_hit().await?;
    let ran_once = async || {
        ensure!(cx.count(Verb::Create, "pods") == 1);
        Ok(())
    };
    cx.stays("there was one pod", ran_once).await?;
    hold.lift();
    cx.stays("there was one pod", ran_once).await
}

async fn failed_writes_and_lost_replies_count_no_pod_twice(cx: &Cx) -> Result<()> {
    cx.create(job("work").spec(json!({"completions": 3, "parallelism": 3}))).await?;
    let pods = cx.ready_pods("work", 3).await?;
    cx.wait_for_status::<Job>("work", json!({"ready": 3})).await?;
    let faults = [
        (Calls::writes("jobs/status"), Effect::Fail(403)),
        (Calls::writes("jobs/status"), Effect::LoseReply),
        (Calls::of(Verb::Patch, "pods"), Effect::LoseReply),
    ];
    for (pod, (calls, effect)) in pods.iter().zip(faults) {
        let fault = cx.inject(calls.times(1), effect)?;
        cx.kubelets().finish(pod, 0).await?;
        fault.until_hit().await?;
        cx.delete::<Pod>(&pod.name_any()).await?;
        cx.wait_until_gone::<Pod>(&pod.name_any()).await?;
    }
    completes(cx, "work", json!({"succeeded": 3})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 3);
    Ok(())
}
