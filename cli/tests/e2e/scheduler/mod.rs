//! The scheduler. kube-scheduler runs beside it under another name and with the same policy, and must pass the same
//! checks.

mod devices;
mod differential;
mod filters;
mod preemption;
mod scores;
mod takeover;
mod trial;
mod volumes;

use std::sync::Arc;

use bulkhead_testbed::Process;
use futures::{StreamExt, stream};

use self::trial::{Check, Trial};
use crate::harness::*;

const SCHEDULERS: [&str; 2] = ["stock", "bulkhead"];
const CHECKS_AT_ONCE: usize = 12;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(behaves_like_kube_scheduler).patient(),
        own_cluster(takeover::replaces_kube_scheduler_and_never_overcommits),
    ]
}

/// Without stock's scheduler, and with calm kubelets, since there will be many.
fn cluster_options() -> ClusterOptions {
    ClusterOptions { nodes: 0, scheduler: false, faults: true, ..ClusterOptions::default() }
}

fn fleet_options(lab: &Lab, flags: &[String]) -> FleetOptions {
    let mut options = FleetOptions { workers: 2, ..lab.fleet_options() };
    options.worker_flags.push("--controllers=*,scheduler".into());
    options.worker_flags.extend_from_slice(flags);
    options
}

/// The default profile under `name`, and one with other plugins, weights and arguments under `name-packing`.
fn write_policy(cluster: &Cluster, name: &str) -> Result<String> {
    let policy = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false},
        "clientConnection": {"kubeconfig": cluster.kubeconfig(), "qps": 5000, "burst": 10000},
        "profiles": [{"schedulerName": name}, {
            "schedulerName": format!("{name}-packing"),
            "plugins": {
                "multiPoint": {"disabled": [{"name": "NodePorts"}]},
                "score": {"enabled": [{"name": "NodeResourcesFit", "weight": 20}]},
            },
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}},
                {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 0}},
            ],
        }],
    });
    let path = cluster.scratch().join(format!("{name}-policy.json"));
    std::fs::write(&path, policy.to_string())?;
    Ok(path.display().to_string())
}

async fn behaves_like_kube_scheduler(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(cluster_options()).await?;
    let [theirs, ours] = SCHEDULERS.map(|name| write_policy(&cluster, name));
    let flags = vec![format!("--config={}", theirs?), "--secure-port=0".into()];
    let stock = Process::spawn("kube-scheduler", &cluster.binaries.scheduler, flags, cluster.logs())?;
    let fleet =
        Fleet::start(&cluster, fleet_options(lab, &[format!("--scheduler-config={}", ours?)])).await?;
    let engine = Arc::new(Engine::from(fleet));
    cluster.kubelets.add_node(&NodeSpec::new(trial::MARKER_NODE)).await?;
    stock.check()?;
    let trial = async |scheduler, name: &str| {
        let namespace = format!("{scheduler}-{}", name.replace('_', "-"));
        anyhow::Ok(Trial::new(lab.cx(&cluster, Some(&engine), &namespace).await?, scheduler))
    };

    // First, since its messages count all the nodes there are.
    let mut worlds = Vec::new();
    for seed in differential::seeds()? {
        let name = format!("seed-{seed}");
        worlds.push((seed, [trial(SCHEDULERS[0], &name).await?, trial(SCHEDULERS[1], &name).await?]));
    }
    differential::run(&worlds).await?;

    let mut checks = [filters::checks(), scores::checks(), volumes::checks(), preemption::checks()].concat();
    checks.extend(devices::checks().into_iter().filter(|_| kubernetes_minor() >= 34));
    let run = async |check: &Check, scheduler| {
        let outcome = async { (check.run)(&trial(scheduler, check.name).await?).await }.await;
        outcome.err().map(|error| format!("{} on {scheduler}: {error:#}", check.name))
    };
    // Each node that another check adds or edits wakes the waiting pods and starts their back-off again.
    let (alone, together): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.name == "queue_order");
    let mut failures = Vec::new();
    for (batch, at_once) in [(alone, 1), (together, CHECKS_AT_ONCE)] {
        let runs = batch.into_iter().flat_map(|check| SCHEDULERS.map(|scheduler| run(check, scheduler)));
        failures.extend(
            stream::iter(runs).buffer_unordered(at_once).collect::<Vec<_>>().await.into_iter().flatten(),
        );
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    engine.check()
}
