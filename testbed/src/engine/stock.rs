//! kube-controller-manager, under its real identity.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;

use super::canary;
use crate::{Cluster, Process, User};

const TUNED_CONTROLLERS: [&str; 15] = [
    "cron-job",
    "daemonset",
    "deployment",
    "endpoint",
    "ephemeralvolume",
    "gc",
    "horizontal-pod-autoscaler",
    "job",
    "namespace",
    "rc",
    "replicaset",
    "resource-quota",
    "service-endpoint",
    "statefulset",
    "ttl-after-finished",
];

#[derive(Clone, Debug)]
pub struct StockOptions {
    /// Names its log, and it to the proxy.
    pub name: String,
    /// 5,000 requests a second and 50 syncs per controller, instead of its defaults.
    pub tuned: bool,
    pub leader_elect: bool,
    /// Starts it again whenever it exits by itself, as it does on losing its Lease.
    pub keep_running: bool,
    /// Flags for stock alone. Those for either engine belong to the cluster.
    pub flags: Vec<String>,
}

impl Default for StockOptions {
    fn default() -> Self {
        Self {
            name: "stock".into(),
            tuned: true,
            leader_elect: false,
            keep_running: false,
            flags: Vec::new(),
        }
    }
}

impl StockOptions {
    /// Waits for the Lease, and goes back to waiting when it is taken away.
    pub fn spare() -> Self {
        Self { leader_elect: true, keep_running: true, ..Self::default() }
    }
}

pub struct Stock {
    _keeper: Option<AbortOnDropHandle<()>>,
    pub process: Arc<Process>,
    cluster: Arc<Cluster>,
}

impl Stock {
    /// Starts it and waits until its controllers work.
    pub async fn start(cluster: &Arc<Cluster>, options: StockOptions) -> Result<Self> {
        let stock = Self::spawn(cluster, options)?;
        stock.ready().await?;
        Ok(stock)
    }

    /// Starts it without waiting, as a spare needs.
    pub fn spawn(cluster: &Arc<Cluster>, options: StockOptions) -> Result<Self> {
        let mut args = vec![
            format!("--kubeconfig={}", cluster.kubeconfig_for(&options.name, User::Stock)?.display()),
            format!("--leader-elect={}", options.leader_elect),
            "--use-service-account-credentials=true".into(),
            "--secure-port=0".into(),
        ];
        if options.tuned {
            args.extend(["--kube-api-qps=5000", "--kube-api-burst=10000"].map(String::from));
            args.extend(TUNED_CONTROLLERS.map(|controller| format!("--concurrent-{controller}-syncs=50")));
        }
        if cluster.has_faults() {
            // So that tests can read the bodies in the proxy's record.
            args.push("--kube-api-content-type=application/json".into());
        }
        args.extend_from_slice(cluster.engine_flags());
        args.extend(options.flags);
        let program = &cluster.binaries.controller_manager;
        let process = Arc::new(Process::spawn(&options.name, program, args, cluster.logs())?);

        let keeper = options.keep_running.then(|| {
            let process = Arc::downgrade(&process);
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    if let Some(process) = process.upgrade().filter(|process| process.exit_status().is_some())
                    {
                        let _ = process.start().inspect_err(|error| tracing::warn!("{error:#}"));
                    }
                }
            }))
        });
        Ok(Self { _keeper: keeper, process, cluster: cluster.clone() })
    }

    /// Waits until its controllers work. Its health endpoint would say so well before they do.
    pub async fn ready(&self) -> Result<()> {
        self.process.until_ready(|| canary::round_trip(self.cluster.client(), "kube-public")).await
    }

    /// Kills it, so that it forgets everything, and waits until it works again.
    pub async fn restart(&self) -> Result<()> {
        self.process.restart()?;
        self.ready().await
    }
}
