//! The examples of the worker crate, each as a fleet of its own beside stock.

use std::path::{Path, PathBuf};

use bulkhead_testbed::{Port, Process};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(the_examples_work_side_by_side_and_outlive_a_worker)]
}

struct Example {
    program: PathBuf,
    address: Port,
    workers: Vec<Process>,
    _coordinator: Process,
    /// Takes connections and never answers, which must slow nothing.
    dead_collector: TcpListener,
}

impl Example {
    async fn start(lab: &Lab, cluster: &Cluster, example: &str, fleet: &str, flags: &str) -> Result<Self> {
        let program = Path::new(env!("CARGO_BIN_EXE_bulkhead")).with_file_name("examples").join(example);
        ensure!(
            program.exists(),
            "{} is missing: run `cargo test --workspace`, which builds the examples",
            program.display()
        );
        let ([worker, coordinator], address) =
            (Account::for_fleet(cluster, &program, fleet).await?, Port::reserve()?);
        // Both fleets use one etcd, in which only their prefixes keep them apart.
        let line = format!(
            "coordinator --fleet={fleet} --insecure --secure-port=0 --shard-lease-duration=3s --listen={} --etcd-endpoints={} {}",
            address.address(),
            cluster.etcd.urls()[0],
            coordinator.kubeconfig
        );
        let coordinator = Process::spawn(fleet, lab.binary(), words(&line), cluster.logs())?;
        let dead_collector = TcpListener::bind("127.0.0.1:0").await?;
        let variables = [
            ("ENDPOINT", format!("http://{}", dead_collector.local_addr()?)),
            ("PROTOCOL", "http/protobuf".to_owned()),
        ]
        .map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value));
        let spawn = |name: &str| {
            let line = format!(
                "worker --name={name} --insecure --secure-port=0 --coordinator={} {} {flags}",
                address.address(),
                worker.kubeconfig
            );
            Process::spawn_with(
                &format!("{fleet}-{name}"),
                &program,
                words(&line),
                variables.to_vec(),
                cluster.logs(),
            )
        };
        Ok(Self {
            workers: vec![spawn("a")?, spawn("b")?],
            _coordinator: coordinator,
            program,
            address,
            dead_collector,
        })
    }

    async fn admin(&self, lab: &Lab, command: &str) -> Result<Value> {
        let shown = output(
            lab.binary(),
            &format!("{command} -o json --insecure --coordinator={}", self.address.address()),
        )
        .await?;
        Ok(serde_json::from_str(&shown)?)
    }

    async fn kill_owner_of(&self, lab: &Lab, what: &str) -> Result<()> {
        eventually("two fenced workers are up", async || {
            let status = self.admin(lab, "status").await?;
            ensure!(status["fence"] == "enforced" && status["workers"][1]["state"] == "ready", "{status}");
            Ok(())
        })
        .await?;
        let owner = self.admin(lab, &format!("locate {what}")).await?;
        self.workers[usize::from(owner["owner"] == "b")].kill();
        Ok(())
    }
}

async fn the_examples_work_side_by_side_and_outlive_a_worker(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let _stock = Stock::start(&cluster, StockOptions::spare()).await?;
    let cx = lab.cx(&cluster, None, "shop").await?;
    cx.kubectl_with(&["apply", "-f", "-"], include_str!("../../../worker/examples/website.yaml")).await?;

    let capacity = async {
        let fleet = Example::start(lab, &cluster, "node_capacity", "capacity", "--cpu=7").await?;
        let is_set = |node: &Node| {
            field(node, "/status/capacity/cpu") == "7" && field(node, "/status/allocatable/memory") == "256Gi"
        };
        cx.wait_for_all::<Node>("", "have the capacity", |nodes| nodes.iter().all(is_set)).await?;
        fleet.kill_owner_of(lab, "node node-0001").await?;
        cx.patch_status::<Node>("node-0001", json!({"capacity": {"cpu": "1"}})).await?;
        cx.wait_for("node-0001", "has the capacity again", is_set).await.map(drop)
    };
    let websites = async {
        let fleet =
            Example::start(lab, &cluster, "website", "websites", "--website-max-concurrent-reconciles=2")
                .await?;
        let site = cx.create(json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "blog"}, "spec": {"image": "blog:1"}})).await?;
        let path = &cx.path_of(&site).await?;
        let is_ready = async |count: i32| {
            ensure!(cx.call(path, Action::Get).await?["status"]["ready"] == count);
            Ok(())
        };
        eventually("the site is ready", async || is_ready(1).await).await?;
        fleet.kill_owner_of(lab, "namespace shop").await?;
        cx.call(path, Action::MergePatch(&json!({"spec": {"replicas": 2}}))).await?;
        eventually("the site has grown", async || is_ready(2).await).await?;
        fleet.admin(lab, "pause --controller website").await?;
        cx.call(path, Action::MergePatch(&json!({"spec": {"replicas": 3}}))).await?;
        eventually("the pause is named", async || {
            let explanation = fleet.admin(lab, "explain website/blog -n shop").await?;
            ensure!(explanation["summary"].to_string().contains("by website are paused"), "{explanation}");
            Ok(())
        })
        .await?;
        fleet.admin(lab, "resume --all").await?;
        eventually("the site has grown again", async || is_ready(3).await).await?;
        ensure!(cx.list::<Deployment>("").await?.len() == 1);
        let mut export = String::new();
        BufReader::new(fleet.dead_collector.accept().await?.0).read_line(&mut export).await?;
        ensure!(export.starts_with("POST /v1/traces "), "{export}");
        ensure!(
            !output(&fleet.program, "rbac --worker-user=a --coordinator-user=b")
                .await?
                .contains("kube-controller-manager")
        );
        Ok(())
    };
    tokio::try_join!(capacity, websites).map(drop)
}
