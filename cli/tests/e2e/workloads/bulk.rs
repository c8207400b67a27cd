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

/// Deletes it afterwards, since each further try costs the shared apiserver much.
async fn is_refused<K: Kind>(cx: &Cx, workload: K) -> Result<()> {
    let workload = cx.create(workload.pods(json!({"spec": {"schedulerName": "none"}}))).await?;
    cx.wait_for_event(&workload, "FailedCreate").await?;
    cx.delete::<K>(&workload.name_any()).await
}

async fn a_large_template_is_not_copied_for_each_pod(cx: &Cx) -> Result<()> {
    cx.limit_pods(3).await?;
    let wide = json!({"completions": PODS, "parallelism": PODS});
    let parallel = stateful_set("db", PODS).spec(json!({"podManagementPolicy": "Parallel"}));
    let indexed = job("indexed").spec(wide.clone()).spec(json!({"completionMode": "Indexed"}));
    is_refused(cx, with_variables(parallel)).await?;
    is_refused(cx, with_annotations(indexed)).await?;
    is_refused(cx, with_arguments(job("plain").spec(wide))).await?;
    is_refused(cx, with_arguments(replica_set("web", i32::MAX))).await?;
    ensure!(cx.count(Verb::Create, "pods") >= 3);
    for worker in cx.fleet()?.workers() {
        let peak = worker.usage()?.peak_memory_bytes;
        ensure!(peak < MOST_MEMORY, "{} peaked at {} MiB", worker.name(), peak >> 20);
    }
    Ok(())
}
