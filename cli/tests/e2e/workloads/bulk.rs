//! Many pods of a large template.

use crate::harness::*;

const PODS: i32 = 500;
const MOST_MEMORY: u64 = 150 << 20;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario(a_large_template_is_not_copied_for_each_pod).only_in(Mode::Bulkhead).slow()]
}

/// 140 kB in small pieces, which cost the most once they are parsed.
fn pieces() -> impl Iterator<Item = (String, String)> {
    (0..2000).map(|number| (format!("KEY_{number:04}"), "x".repeat(42)))
}

fn with_variables<T: Edit>(workload: T) -> T {
    let variables: Value = pieces().map(|(name, value)| json!({"name": name, "value": value})).collect();
    workload.container(json!({"env": variables}))
}

fn with_arguments<T: Edit>(workload: T) -> T {
    let arguments: Value = pieces().map(|(name, value)| format!("--some-long-flag={name}{value}")).collect();
    workload.container(json!({"args": arguments}))
}

fn with_annotations<T: Edit>(workload: T) -> T {
    let annotations: Value = pieces().map(|(name, value)| (format!("example.com/a-{name}"), value)).collect();
    workload.pods(json!({"metadata": {"annotations": annotations}}))
}

fn unscheduled<T: Edit>(workload: T) -> T {
    workload.pods(json!({"spec": {"schedulerName": "none"}}))
}

async fn a_large_template_is_not_copied_for_each_pod(cx: &Cx) -> Result<()> {
    cx.limit_pods(3).await?;
    let parallel = stateful_set("db", PODS).spec(json!({"podManagementPolicy": "Parallel"}));
    let indexed = json!({"completionMode": "Indexed", "completions": PODS, "parallelism": PODS});
    cx.create(unscheduled(with_variables(parallel))).await?;
    cx.create(unscheduled(with_annotations(job("indexed").spec(indexed)))).await?;
    cx.create(unscheduled(with_arguments(replica_set("web", i32::MAX)))).await?;
    eventually("each has had a pod refused", async || {
        let refusals: Vec<_> = cx.writes().into_iter().filter(|write| write.code == 403).collect();
        for account in [":statefulset-controller", ":job-controller", ":replicaset-controller"] {
            ensure!(refusals.iter().any(|write| write.account.ends_with(account)), "not {account}");
        }
        Ok(())
    })
    .await?;
    for worker in cx.fleet()?.workers() {
        let peak = worker.usage()?.peak_memory_bytes;
        ensure!(peak < MOST_MEMORY, "{} peaked at {} MiB", worker.name(), peak >> 20);
    }
    Ok(())
}
