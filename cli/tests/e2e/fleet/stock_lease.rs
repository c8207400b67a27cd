//! From stock to Bulkhead and back, by way of stock's Lease. The steps share one cluster.

use std::path::PathBuf;

use bulkhead_testbed::engine::pin_binary;
use bulkhead_testbed::{Process, User};
use k8s_openapi::api::coordination::v1::Lease;

use super::*;

const LEASE: &str = "kube-controller-manager";
const SHORT_LEASE: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=300ms",
];
const FEW_CONTROLLERS: &str = "root-ca-certificate-publisher-controller,serviceaccount-controller";

/// Starts coordinators and workers with each step's flags. The fleet lends its etcd, rights and address.
struct Stage {
    cx: Cx,
    fleet: Fleet,
    binary: PathBuf,
}

impl Stage {
    fn start(&self, name: &str, user: User, args: &[&str]) -> Result<Process> {
        let cluster = self.cx.cluster();
        let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig_for(name, user)?.display());
        let args = args.iter().copied().chain([&*kubeconfig, "--http-listen=127.0.0.1:0", "--insecure"]);
        Process::spawn(name, &self.binary, args.map(String::from).collect(), cluster.logs())
    }

    fn coordinator(&self, flags: &[&str]) -> Result<Process> {
        let listen =
            format!("--listen={}", self.fleet.admin.coordinator_urls().trim_start_matches("http://"));
        let etcd = format!("--etcd-endpoints={}", self.fleet.etcd.urls().join(","));
        let args =
            [&["coordinator", &listen, &etcd, "--shard-lease-duration=3s"], &SHORT_LEASE[..], flags].concat();
        self.start("coordinator", User::Coordinator, &args)
    }

    fn worker(&self, controllers: &str) -> Result<Process> {
        let coordinator = format!("--coordinator={}", self.fleet.admin.coordinator_urls());
        let controllers = format!("--controllers={controllers}");
        let mut args = vec!["worker", "--name=worker", &coordinator, &controllers];
        args.extend(
            self.cx.cluster().engine_flags().iter().map(String::as_str).filter(|it| it.contains("root-ca")),
        );
        self.start("worker", User::Worker, &args)
    }

    async fn lease(&self, name: &str) -> Result<Lease> {
        self.cx.in_namespace("kube-system").get(name).await
    }

    async fn holder(&self) -> Result<String> {
        Ok(self.lease(LEASE).await?.spec.and_then(|spec| spec.holder_identity).unwrap_or_default())
    }

    /// Waits until the coordinator has this attitude to the Lease, and a ready worker that owns nothing.
    async fn stands_by(&self, state: &str) -> Result<Status> {
        status_where(&self.fleet.admin, &format!("it is {state}"), |status| {
            let is_warm = status.shards.iter().any(|shard| shard.rest["keys"] != 0);
            status.rest["lease"]["state"] == state
                && is_warm
                && status.shards.iter().all(|it| it.state == "unowned")
        })
        .await
    }

    async fn works(&self) -> Result<Status> {
        status_where(&self.fleet.admin, "every shard is active", is_all_active).await
    }
}

fn stock_options() -> StockOptions {
    let flags = SHORT_LEASE.map(String::from).into_iter().chain([format!("--controllers={FEW_CONTROLLERS}")]);
    StockOptions { flags: flags.collect(), ..StockOptions::spare() }
}

pub async fn there_are_never_two_managers(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { scheduler: false, ..lab.cluster_options() }).await?;
    let stock = Stock::start(&cluster, stock_options()).await?;
    let fleet = Fleet::spawn(&cluster, FleetOptions { workers: 0, ..lab.fleet_options() }).await?;
    fleet.stop().await?;
    let cx = lab.cx(&cluster, None, "app").await?;
    let stage = Stage { cx: cx.clone(), fleet, binary: pin_binary(lab.binary(), lab.dir())? };
    let managers = || -> Result<String> {
        let mut writers = writers(&cx)?;
        writers.dedup();
        Ok(writers.join(" "))
    };

    // By default it warms up and waits.
    let worker = stage.worker(FEW_CONTROLLERS)?;
    let coordinator = stage.coordinator(&[])?;
    while_busy(&cx, stage.stands_by("waiting")).await?;
    coordinator.terminate().await?;

    // A takeover is refused until the controllers that would fall silent are turned off by name.
    let coordinator = stage.coordinator(&["--takeover"])?;
    let refusal = stage.stands_by("refused").await?.rest["warnings"][0].as_str().unwrap().to_owned();
    ensure!(std::fs::read_to_string(coordinator.log())?.contains(&refusal));
    let controllers = refusal.split_once("--controllers=").context("it does not say what to do")?.1;
    ensure!(controllers.starts_with(FEW_CONTROLLERS) && controllers.contains(",-deployment-controller"));
    ensure!(managers()? == "stock");

    // It stays refused when the Lease is free.
    let holder = stage.holder().await?;
    stock.process.pause()?;
    cx.holds_for(Duration::from_secs(6), "the Lease is not claimed", async || {
        ensure!(
            stage.holder().await? == holder
                && stage.fleet.admin.status().await?.rest["lease"]["state"] == "refused"
        );
        Ok(())
    })
    .await?;
    stock.process.resume()?;
    canary::round_trip(cluster.client(), cx.namespace()).await?;
    worker.terminate().await?;
    let worker = stage.worker(controllers)?;
    while_busy(&cx, stage.works()).await?;
    ensure!(stage.holder().await?.starts_with("bulkhead_"));
    ensure!(managers()? == "stock worker");

    // A clean stop gives the Lease back.
    while_busy(&cx, coordinator.terminate()).await?;
    let released = |write: &Write| write.resource == "leases" && write.body()["spec"]["holderIdentity"] == "";
    ensure!(
        cluster.proxy()?.writes(|it| it.client == "coordinator" && it.succeeded() && released(it)).len() == 1
    );
    ensure!(managers()? == "stock worker stock");

    // An observer leaves even an expired Lease alone.
    drop(stock);
    let last_holder = stage.holder().await?;
    let coordinator = stage.coordinator(&["--observe"])?;
    stage.stands_by("observing").await?;
    cx.holds_for(Duration::from_secs(5), "the Lease is not claimed", async || {
        ensure!(stage.holder().await? == last_holder);
        Ok(())
    })
    .await?;
    coordinator.terminate().await?;

    // By default it claims one, and work starts even if the planner is a replica that only observes.
    let terms = || anyhow::Ok(std::fs::read_to_string(coordinator.log())?.matches("is the planner").count());
    let earlier_terms = terms()?;
    let planner = stage.coordinator(&["--observe", "--listen=127.0.0.1:0"])?;
    eventually("the observer plans", async || {
        ensure!(terms()? > earlier_terms);
        Ok(())
    })
    .await?;
    let coordinator = stage.coordinator(&[])?;
    stage.works().await?;
    planner.terminate().await?;

    // Stock, left running as a spare, steps in when the coordinator dies; the worker lives on, which is the
    // harder case.
    let stock = Stock::spawn(&cluster, stock_options())?;
    while_busy(&cx, async {
        coordinator.kill();
        eventually("stock holds the Lease", async || {
            ensure!(!stage.holder().await?.starts_with("bulkhead_"));
            Ok(())
        })
        .await
    })
    .await?;
    ensure!(managers()? == "stock worker stock worker stock");
    drop(stock);

    // Without election the Lease is left alone, and the fence stays on.
    let before = stage.lease(LEASE).await?;
    let coordinator = stage.coordinator(&["--leader-elect=false"])?;
    ensure!(stage.works().await?.fence == "enforced");
    coordinator.terminate().await?;

    // The Lease may have another name.
    let _coordinator = stage.coordinator(&["--leader-elect-resource-name=cloud-controller-manager"])?;
    status_where(&stage.fleet.admin, "it holds that one", |it| it.rest["lease"]["state"] == "held").await?;
    ensure!(field(&stage.lease("cloud-controller-manager").await?, "/spec/leaseDurationSeconds") == 4);
    ensure!(stage.lease(LEASE).await? == before);
    worker.check()
}
