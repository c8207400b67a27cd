//! Ever more nodes fail: how fast they are tainted and lose their pods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bulkhead_testbed::api::{self, Action, Slim, Unread};
use bulkhead_testbed::engine::Server;
use bulkhead_testbed::proxy::{Calls, Effect, Verb};
use bulkhead_testbed::wait::{PATIENCE, until_within};
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, Fleet};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use crate::arena::{Arena, size};
use crate::chaos::history::Node;
use crate::contender::Contender;
use crate::report::{Measurements, Report, Row, progress, row};
use crate::workload::{create_namespaces, for_all, teams};

const GRACE: Duration = Duration::from_secs(25);
/// Either engine sees the size of an outage within its monitor period.
const NOTICED_WITHIN: Duration = Duration::from_secs(3);
const ZONES: usize = 3;
const NAMESPACES: usize = 9;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Number of simulated nodes, over three zones
    #[arg(long, default_value_t = 1000, value_parser = size().range(180..=9999))]
    nodes: usize,

    /// Seconds over which each rate is taken
    #[arg(long, default_value_t = 15, value_parser = size())]
    window: usize,

    /// Either engine's --node-eviction-rate; the secondary rate is a fifth of it
    #[arg(long, default_value_t = 2.0)]
    rate: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    stages: Vec<Stage>,
    /// After one worker was killed and another's watches were held past the grace period.
    #[serde(skip_serializing_if = "Option::is_none")]
    healthy_nodes_declared_dead: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stage {
    down: &'static str,
    taints_a_second: f64,
    evictions_a_second: f64,
    tainted_at_the_end: usize,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        let stages = self.stages.iter().flat_map(|stage| {
            let down = stage.down;
            [
                row(format!("{down}: taints a second"), stage.taints_a_second, 2),
                row(format!("{down}: evictions a second"), stage.evictions_a_second, 2),
                row(format!("{down}: tainted at the end"), stage.tainted_at_the_end as f64, 0),
            ]
        });
        let dead = self.healthy_nodes_declared_dead;
        stages.chain(dead.map(|dead| row("healthy nodes declared dead", dead as f64, 0))).collect()
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    arena.compare("outage", args, measure).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Results> {
    let all: Vec<_> = (1..=args.nodes).map(|number| format!("node-{number:04}")).collect();
    let zone: Vec<_> = all.iter().step_by(ZONES).cloned().collect();
    let stages = [
        ("a third of a zone", &zone[..zone.len() / 3]),
        ("two thirds of a zone", &zone[..zone.len() * 2 / 3]),
        ("a whole zone", &zone[..]),
        ("all nodes", &all[..]),
    ];
    let bar = progress(contender, "failing nodes", stages.len())?;
    let engine_flags = vec![
        format!("--node-monitor-grace-period={}s", GRACE.as_secs()),
        "--node-monitor-period=1s".into(),
        format!("--node-eviction-rate={}", args.rate),
        format!("--secondary-node-eviction-rate={}", args.rate / 5.0),
    ];
    let options = ClusterOptions {
        nodes: args.nodes,
        faults: true,
        scheduler: false,
        engine_flags,
        ..Default::default()
    };
    let (cluster, engine) = arena.start(contender, options).await?;
    place_pods(&cluster, &zone).await?;

    let healthy_nodes_declared_dead = match &engine {
        Engine::Bulkhead(fleet) => Some(false_verdicts(&cluster, fleet).await?),
        Engine::Stock(_) => None,
    };
    let mut results = Vec::new();
    for (down, nodes) in bar.wrap_iter(stages.into_iter()) {
        nodes.iter().try_for_each(|node| cluster.kubelets.stop_node(node))?;
        let are_unknown = || async {
            sleep(Duration::from_secs(1)).await;
            let unknown = Census::take(&cluster).await?.unknown;
            ensure!(unknown == nodes.len(), "{unknown} are, of {}", nodes.len());
            Ok(())
        };
        until_within(GRACE + PATIENCE, "the silent nodes are Unknown", are_unknown).await?;
        sleep(NOTICED_WITHIN).await;
        let before = Census::take(&cluster).await?;
        sleep(Duration::from_secs(args.window as u64)).await;
        let after = Census::take(&cluster).await?;
        let seconds = (after.at - before.at).as_secs_f64();
        results.push(Stage {
            down,
            taints_a_second: after.tainted.saturating_sub(before.tainted) as f64 / seconds,
            evictions_a_second: after.evicted.saturating_sub(before.evicted) as f64 / seconds,
            tainted_at_the_end: after.tainted,
        });
    }
    engine.check()?;
    Ok(Results { stages: results, healthy_nodes_declared_dead })
}

/// One on each node, which does not tolerate its being unreachable for a moment.
async fn place_pods(cluster: &Cluster, nodes: &[String]) -> Result<()> {
    let namespaces = teams(NAMESPACES);
    create_namespaces(cluster, &namespaces).await?;
    let places: Vec<_> = nodes.iter().zip(namespaces.iter().cycle()).collect();
    let toleration = json!({
        "key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0,
    });
    for_all(&places, &ProgressBar::hidden(), async |(node, namespace)| {
        let containers = json!([{"name": "server", "image": "example.com/server:v1"}]);
        let spec = json!({"nodeName": node, "tolerations": [toleration], "containers": containers});
        let pod = json!({"metadata": {"name": node}, "spec": spec});
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        Ok(api::write(cluster.client(), &path, Action::Create(&pod)).await?)
    })
    .await
}

/// Counts writes and not states, since a working kubelet puts its status right at once.
async fn false_verdicts(cluster: &Cluster, fleet: &Fleet) -> Result<usize> {
    let (proxy, workers) = (cluster.proxy()?, fleet.workers());
    ensure!(workers.len() > 1, "this needs two workers");
    workers[0].kill();
    let hold = |server: &Arc<Server>| {
        ["leases", "nodes"].map(|resource| {
            proxy.inject(Calls::watches(resource).from_client(server.name()), Effect::HoldEvents)
        })
    };
    let holds: Vec<_> = fleet.relays().iter().chain([&workers[1]]).flat_map(hold).collect();
    holds[0].until_hit().await?;
    sleep(GRACE + 4 * NOTICED_WITHIN).await;
    drop(holds);
    fleet.heal().await?;
    Ok(proxy.writes(|write| write.did(Verb::Patch, "nodes/status")).len())
}

struct Census {
    at: Instant,
    unknown: usize,
    tainted: usize,
    /// A silent node's pods stay, terminating.
    evicted: usize,
}

impl Census {
    async fn take(cluster: &Cluster) -> Result<Self> {
        let (at, client) = (Instant::now(), cluster.client());
        let (nodes, pods) = tokio::try_join!(
            api::list::<Node>(client, "/api/v1/nodes"),
            api::list::<Slim<Unread, Unread>>(client, "/api/v1/pods"),
        )?;
        let is_tainted = |node: &&Node| node.spec.taints.iter().any(|taint| taint.effect == "NoExecute");
        Ok(Self {
            at,
            unknown: nodes.items.iter().filter(|node| node.readiness() == Some("Unknown")).count(),
            tainted: nodes.items.iter().filter(is_tainted).count(),
            evicted: pods
                .items
                .iter()
                .filter(|pod| pod.metadata.deletion_grace_period_seconds.is_some())
                .count(),
        })
    }
}
