//! A backlog of pods, placed by kube-scheduler or by Bulkhead's scheduler. No controller runs meanwhile.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::api::{self, Slim, Unread};
use bulkhead_testbed::{
    Cluster, ClusterOptions, Fleet, KubeletOptions, Process, Stock, StockOptions, Usage, User,
};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::{timed, until_calm};
use crate::report::{Figures, Report, Row, mebibytes, progress, row};
use crate::tally::until_sum;
use crate::workload::{self, App};

const ZONE: &str = "topology.kubernetes.io/zone";
const BOUND_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName%21%3D";

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of simulated nodes, in three zones
    #[arg(long, default_value_t = 1000, value_parser = size())]
    nodes: usize,
    /// Number of ReplicaSets, spread over ten namespaces
    #[arg(long, default_value_t = 100, value_parser = size())]
    sets: usize,
    /// Pods per ReplicaSet
    #[arg(long, default_value_t = 100, value_parser = size())]
    replicas: usize,
    /// What the pods ask for. Each case gets a fresh cluster
    #[arg(long, value_delimiter = ',', default_value = "plain,constrained")]
    cases: Vec<Case>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Case {
    /// CPU and memory
    Plain,
    /// Also no two pods of a set on one node, and a skew of at most one between zones
    Constrained,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    ensure!(
        args.replicas <= args.nodes || !args.cases.contains(&Case::Constrained),
        "with anti-affinity, --replicas cannot exceed --nodes"
    );
    ensure!(
        args.sets * args.replicas <= args.nodes * workload::PODS_PER_NODE,
        "the pods do not fit on {} nodes",
        args.nodes
    );
    let measure_all = async |arena: &Arena, contender, args: &Args| {
        let mut rows = Vec::new();
        for case in &args.cases {
            rows.extend(measure(arena, contender, args, *case).await?);
        }
        Ok(Figures(rows))
    };
    arena.compare("scheduling", args, measure_all).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args, case: Case) -> Result<Vec<Row>> {
    let pods = args.sets * args.replicas;
    // Nothing judges the nodes' health here, and their heartbeats would only take the apiserver's time.
    let kubelets = KubeletOptions { heartbeat: Duration::from_secs(86_400), ..KubeletOptions::default() };
    let options =
        ClusterOptions { nodes: args.nodes, scheduler: false, kubelets, ..ClusterOptions::default() };
    let cluster = Cluster::start(&arena.dir(contender), options).await?;
    timed(arena.limit(), fill_backlog(&cluster, contender, args, case)).await?;
    until_calm(&cluster, None, arena.limit()).await?;

    let (bar, first_bind) = (progress(contender, "bound pods", pods)?, OnceCell::new());
    let all_bound = async {
        let count = |_: &_| {
            first_bind.get_or_init(Instant::now);
            1
        };
        timed(arena.limit(), until_sum(cluster.client(), BOUND_PODS, pods, &bar, count)).await?;
        Ok(first_bind.get().context("no pod was bound")?.elapsed().as_secs_f64())
    };
    let (scheduler, seconds) = tokio::try_join!(Scheduler::start(arena, contender, &cluster), all_bound)?;
    // Its Events, and the news that the pods run, are part of the cost.
    until_calm(&cluster, None, arena.limit()).await?;
    let usage = scheduler.usage()?;
    if case == Case::Constrained {
        check_constraints(&cluster).await.context("the placement is wrong")?;
    }
    let name = if case == Case::Plain { "plain" } else { "constrained" };
    Ok(vec![
        row(format!("{name}: first to last bind (s)"), seconds, 1),
        row(format!("{name}: scheduler CPU since its start (s)"), usage.cpu.as_secs_f64(), 2),
        row(format!("{name}: scheduler peak memory (MiB)"), mebibytes(usage.peak_memory_bytes), 0),
    ])
}

/// Has stock make the pods, and stops it again.
async fn fill_backlog(cluster: &Arc<Cluster>, contender: Contender, args: &Args, case: Case) -> Result<()> {
    let flags = vec!["--controllers=replicaset,serviceaccount,root-ca-cert-publisher".into()];
    let _stock = Stock::start(cluster, StockOptions { flags, ..StockOptions::default() }).await?;
    let (namespaces, pods) = (workload::teams(10), args.sets * args.replicas);
    workload::create_namespaces(cluster, &namespaces).await?;
    for app in App::spread(args.sets, args.replicas, &namespaces) {
        let path = format!("/apis/apps/v1/namespaces/{}/replicasets", app.namespace);
        workload::create(cluster.client(), &path, &app.manifest(&pod_spec(&app, case))).await?;
    }
    let bar = progress(contender, "preparing", pods)?;
    until_sum(cluster.client(), "/apis/apps/v1/replicasets", pods, &bar, |set| set.status.replicas).await
}

fn pod_spec(app: &App, case: Case) -> Value {
    let (mut spec, peers) = (workload::small_pod(), json!({"matchLabels": {"app": app.name}}));
    if case == Case::Constrained {
        let apart = json!([{"labelSelector": peers, "topologyKey": "kubernetes.io/hostname"}]);
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
        spec["topologySpreadConstraints"] = json!([{"labelSelector": peers, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
    }
    spec
}

enum Scheduler {
    Stock(Process),
    /// All its workers and its coordinator count.
    Bulkhead(Box<Fleet>),
}

impl Scheduler {
    async fn start(arena: &Arena, contender: Contender, cluster: &Arc<Cluster>) -> Result<Self> {
        if contender == Contender::Bulkhead {
            let mut options = arena.fleet_options()?;
            options.worker_flags.push("--controllers=scheduler".into());
            // Like kube-scheduler here. With so many controllers missing, the fleet would claim no Lease.
            options.coordinator_flags.push("--leader-elect=false".into());
            return Ok(Self::Bulkhead(Fleet::start(cluster, options).await?.into()));
        }
        let kubeconfig = cluster.kubeconfig_for("scheduler", User::Scheduler)?;
        let mut flags = vec![
            format!("--kubeconfig={}", kubeconfig.display()),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
        ];
        if contender == Contender::TunedStock {
            flags.extend(["--kube-api-qps=5000", "--kube-api-burst=10000"].map(String::from));
        }
        Process::spawn("kube-scheduler", &cluster.binaries.scheduler, flags, cluster.logs()).map(Self::Stock)
    }

    fn usage(&self) -> Result<Usage> {
        match self {
            Self::Stock(process) => process.usage(),
            Self::Bulkhead(fleet) => fleet.servers().iter().map(|server| server.usage()).sum(),
        }
    }
}

async fn check_constraints(cluster: &Cluster) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Bound {
        node_name: String,
    }
    let nodes = api::list::<Slim<Unread, Unread>>(cluster.client(), "/api/v1/nodes").await?.items;
    let zone_of: BTreeMap<_, _> =
        nodes.iter().map(|node| (&node.metadata.name, node.metadata.labels.get(ZONE))).collect();
    let zones: BTreeSet<_> = zone_of.values().collect();
    let mut hosts = BTreeMap::<_, BTreeSet<_>>::new();
    for mut pod in api::list::<Slim<Bound, Unread>>(cluster.client(), BOUND_PODS).await?.items {
        let app = pod.metadata.labels.remove("app").unwrap_or_default();
        ensure!(
            hosts.entry(app).or_default().insert(pod.spec.node_name),
            "{} shares its node with a peer",
            pod.metadata.name
        );
    }
    for (app, hosts) in hosts {
        let counts: Vec<_> = zones
            .iter()
            .map(|zone| hosts.iter().filter(|host| zone_of.get(host) == Some(zone)).count())
            .collect();
        ensure!(
            counts.iter().all(|one| counts.iter().all(|other| one.abs_diff(*other) <= 1)),
            "{app} has {counts:?} pods in the zones"
        );
    }
    Ok(())
}
