//! Random nodes and pods, in one copy for each scheduler.
//!
//! Bulkhead decides about a pod first. If it refuses, kube-scheduler must refuse the copy for the same reasons. If it
//! picks a node, kube-scheduler must accept the copy on that node's twin, which also keeps the two worlds alike.

use futures::future::try_join_all;
use rand::prelude::*;

use super::trial::*;
use crate::harness::*;

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
const APPS: [&str; 3] = ["web", "db", "cache"];
const PODS: usize = 40;

/// `E2E_SCHEDULER_SEEDS=7,8` tries others.
pub fn seeds() -> Result<Vec<u64>> {
    let seeds = std::env::var("E2E_SCHEDULER_SEEDS").unwrap_or("1,2,3".into());
    seeds.split(',').map(|seed| seed.parse().context("E2E_SCHEDULER_SEEDS must list numbers")).collect()
}

/// Each seed comes with kube-scheduler's trial and Bulkhead's.
pub async fn run(worlds: &[(u64, [Trial; 2])]) -> Result<()> {
    let trials = || worlds.iter().flat_map(|(seed, twins)| twins.iter().map(|trial| (*seed, trial)));
    try_join_all(trials().map(|(seed, trial)| {
        let mut rng = StdRng::seed_from_u64(seed);
        trial.nodes(NODES.map(|name| (name, random_node(name, &mut rng))))
    }))
    .await?;
    try_join_all(trials().map(|(_, trial)| trial.catch_up())).await?;
    let placed = try_join_all(
        worlds
            .iter()
            .map(async |(seed, twins)| compare(*seed, twins).await.with_context(|| format!("seed {seed}"))),
    )
    .await?;
    let (placed, all) = (placed.iter().sum::<usize>(), PODS * worlds.len());
    ensure!(
        (all / 5..all * 4 / 5).contains(&placed),
        "{placed} of {all} pods were placed, which tests too little"
    );
    Ok(())
}

/// Returns how many pods were placed.
async fn compare(seed: u64, [stock, ours]: &[Trial; 2]) -> Result<usize> {
    let (mut rng, mut placed) = (StdRng::seed_from_u64(!seed), 0);
    for serial in 0..PODS {
        let (name, spec) = (format!("{}-{serial}", pick(&APPS, &mut rng)), random_pod(&mut rng));
        ours.pod(&name, spec.clone()).await?;
        let verdict = ours.verdict(&name).await?;
        let mut copy = spec.clone();
        if let Ok(node) = &verdict {
            // By a resource, since node affinity would change what spread constraints count.
            for side in ["requests", "limits"] {
                copy["containers"][0]["resources"][side][only_on(node)] = json!("1");
            }
        }
        stock.pod(&name, copy).await?;
        let expected = stock
            .verdict(&name)
            .await?
            .map_err(|message| message.replace("no new claims to deallocate, ", ""));
        ensure!(
            verdict == expected,
            "{name} {spec}\nBulkhead:       {verdict:?}\nkube-scheduler: {expected:?}"
        );
        match verdict {
            Ok(_) => placed += 1,
            Err(_) => drop(tokio::try_join!(ours.remove(&name), stock.remove(&name))?),
        }
    }
    Ok(placed)
}

fn only_on(node: &str) -> String {
    format!("example.com/only-on-{node}")
}

fn pick<T: Copy>(choices: &[T], rng: &mut StdRng) -> T {
    choices[rng.random_range(0..choices.len())]
}

fn random_node(name: &str, rng: &mut StdRng) -> Value {
    let taints = Vec::from_iter(rng.random_bool(0.3).then(
        || json!({"key": "special", "effect": pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"], rng)}),
    ));
    json!({
        "metadata": {"labels": {"rack": pick(&[Some("1"), Some("1"), Some("2"), Some("3"), None], rng), "tier": pick(&["1", "2", "3"], rng)}},
        "spec": {"taints": taints, "unschedulable": rng.random_bool(0.1)},
        "status": {"allocatable": {
            "cpu": pick(&["2", "4", "8"], rng), "memory": pick(&["4Gi", "8Gi"], rng), "pods": pick(&["4", "110"], rng),
            "example.com/gpu": pick(&["0", "2"], rng), only_on(name): "1000",
        }},
    })
}

fn random_container(name: &str, rng: &mut StdRng) -> Value {
    let gpus = pick(&["0", "0", "0", "0", "0", "1"], rng);
    let requests = json!({"cpu": pick(&["0", "100m", "500m", "1500m"], rng), "memory": pick(&["0", "300M", "1Gi"], rng), "example.com/gpu": gpus});
    let port = json!([{"containerPort": 80, "hostPort": 80, "protocol": pick(&["TCP", "UDP"], rng), "hostIP": pick(&["", "192.0.2.1", "192.0.2.2"], rng)}]);
    container(name, requests)
        .with(json!({"ports": (name == CONTAINER && rng.random_bool(0.3)).then_some(port)}))
}

fn random_term(rng: &mut StdRng) -> Value {
    let apps = json!({"key": "app", "operator": pick(&["In", "In", "In", "NotIn"], rng), "values": [pick(&APPS, rng)]});
    let not_markers = json!({"key": "app", "operator": "NotIn", "values": ["marker"]});
    json!({"labelSelector": {"matchExpressions": [apps, not_markers]}, "topologyKey": pick(&[HOST, HOST, "rack"], rng)})
}

fn random_spread(topology: &str, rng: &mut StdRng) -> Value {
    let policies = ["Honor", "Honor", "Ignore"];
    random_term(rng).with(json!({
        "topologyKey": topology, "whenUnsatisfiable": "DoNotSchedule", "maxSkew": pick(&[1, 1, 2], rng),
        "minDomains": pick(&[None, None, Some(4)], rng),
        "nodeAffinityPolicy": pick(&policies, rng), "nodeTaintsPolicy": pick(&policies, rng),
    }))
}

fn random_pod(rng: &mut StdRng) -> Value {
    let mut spec = json!({"containers": [random_container(CONTAINER, rng)]});
    let init = |name, rng: &mut StdRng| {
        random_container(name, rng).with(json!({"restartPolicy": pick(&[None, Some("Always")], rng)}))
    };
    let terms = |rng: &mut StdRng| (0..pick(&[1, 1, 2], rng)).map(|_| random_term(rng)).collect::<Vec<_>>();
    let tier = json!({"key": "tier", "operator": pick(&["In", "NotIn", "Gt", "Lt"], rng), "values": [pick(&["1", "2", "3"], rng)]});
    let extras = [
        (0.2, json!({"initContainers": [init("one", rng), init("two", rng)]})),
        (
            0.5,
            json!({"tolerations": [{"key": "special", "operator": "Exists", "effect": pick(&["", "NoSchedule"], rng)}]}),
        ),
        (
            0.2,
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [tier]}]}}}}),
        ),
        (0.2, json!({"affinity": {"podAffinity": {REQUIRED: terms(rng)}}})),
        (0.15, json!({"affinity": {"podAntiAffinity": {REQUIRED: terms(rng)}}})),
        (0.3, json!({"topologySpreadConstraints": [random_spread(pick(&[HOST, "rack"], rng), rng)]})),
        (0.1, json!({"topologySpreadConstraints": [random_spread(HOST, rng), random_spread("rack", rng)]})),
    ];
    for (chance, extra) in extras {
        if rng.random_bool(chance) {
            spec = spec.with(extra);
        }
    }
    spec
}
