//! Bulkhead: its etcd, coordinators, relays and workers, under the RBAC that it prints itself.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::process::Command;

use super::admin::{Admin, Status};
use crate::api::http_get;
use crate::cluster::output_of;
use crate::port::Port;
use crate::wait::until;
use crate::{Cluster, Etcd, Link, Process, User};

#[derive(Clone, Debug)]
pub struct FleetOptions {
    pub binary: PathBuf,
    pub workers: usize,
    pub relays: usize,
    pub coordinators: usize,
    pub etcd_members: usize,
    /// Flags for workers alone. Those for either engine belong to the cluster.
    pub worker_flags: Vec<String>,
    pub coordinator_flags: Vec<String>,
    /// Environment variables for all three kinds of process.
    pub variables: Vec<(String, String)>,
    /// A server that stands in for the cluster's apiserver.
    pub apiserver: Option<SocketAddr>,
    /// Runs workers at a lower priority, so that dozens of them cannot starve the relays and the coordinator.
    pub workers_yield: bool,
}

impl FleetOptions {
    /// Three workers, one relay and one coordinator.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let (worker_flags, coordinator_flags, variables) = Default::default();
        Self {
            binary: binary.into(),
            workers: 3,
            relays: 1,
            coordinators: 1,
            etcd_members: 1,
            worker_flags,
            coordinator_flags,
            variables,
            apiserver: None,
            workers_yield: false,
        }
    }

    /// For a fleet that is to look on while stock is in charge.
    pub fn observing(mut self) -> Self {
        self.coordinator_flags.push("--observe".into());
        self
    }
}

/// A worker, a relay or a coordinator. It derefs to its [`Process`], to kill, pause or restart.
pub struct Server {
    process: Process,
    http: Port,
    uplinks: Vec<Link>,
}

impl Server {
    pub fn http_url(&self) -> String {
        self.http.http_url()
    }

    /// Fetches `/healthz`, `/readyz` or `/metrics`. Any status but success is an error.
    pub async fn get(&self, path: &str) -> Result<String> {
        http_get(&format!("{}{path}", self.http_url())).await
    }

    /// A worker's or relay's links to the coordinators, or a coordinator's to etcd.
    pub fn uplinks(&self) -> Result<&[Link]> {
        ensure!(!self.uplinks.is_empty(), "the cluster was started without `faults`");
        Ok(&self.uplinks)
    }
}

impl std::ops::Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// Workers are called `worker-0`, `worker-1`, ..., and likewise `relay-0` and `coordinator-0`.
pub struct Fleet {
    workers: Mutex<Vec<Arc<Server>>>,
    relays: Vec<Arc<Server>>,
    coordinators: Vec<Arc<Server>>,
    pub etcd: Etcd,
    pub admin: Admin,
    grpc_ports: Vec<Port>,
    relay_ports: Vec<Port>,
    options: FleetOptions,
    scratch: TempDir,
    cluster: Arc<Cluster>,
}

impl Fleet {
    /// Starts it and waits until every shard is active.
    pub async fn start(cluster: &Arc<Cluster>, options: FleetOptions) -> Result<Self> {
        let fleet = Self::spawn(cluster, options).await?;
        fleet.ready().await?;
        Ok(fleet)
    }

    /// Starts it without waiting, for when it is to stand behind stock.
    pub async fn spawn(cluster: &Arc<Cluster>, options: FleetOptions) -> Result<Self> {
        let scratch = tempfile::tempdir_in(cluster.scratch())?;
        let binary = pin_binary(&options.binary, scratch.path())?;
        let program = &cluster.binaries.etcd;
        let etcd =
            Etcd::start(program, "bulkhead-etcd", options.etcd_members, scratch.path(), cluster.logs());
        let (_, etcd) = tokio::try_join!(grant_rights(cluster, &binary), etcd)?;

        let grpc_ports = (0..options.coordinators).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?;
        let coordinators = grpc_ports.iter().map(Port::http_url).collect::<Vec<_>>().join(",");
        let mut fleet = Self {
            workers: Mutex::default(),
            relays: Vec::new(),
            coordinators: Vec::new(),
            etcd,
            admin: Admin { binary, coordinators },
            grpc_ports,
            relay_ports: (0..options.relays).map(|_| Port::reserve()).collect::<Result<_>>()?,
            options,
            scratch,
            cluster: cluster.clone(),
        };
        for (index, port) in fleet.grpc_ports.iter().enumerate() {
            let (etcd, uplinks) =
                fleet.route_to(fleet.etcd.members().iter().map(|member| member.address()))?;
            let mut args = vec![
                "coordinator".into(),
                format!("--etcd-endpoints={etcd}"),
                format!("--listen={}", port.address()),
            ];
            args.extend_from_slice(&fleet.options.coordinator_flags);
            let coordinator =
                fleet.launch(&format!("coordinator-{index}"), User::Coordinator, args, uplinks)?;
            fleet.coordinators.push(coordinator);
        }
        // Workers would retry, but their back-off would slow every start.
        for coordinator in &fleet.coordinators {
            coordinator.until_ready(|| async { coordinator.get("/healthz").await.map(drop) }).await?;
        }
        for (index, port) in fleet.relay_ports.iter().enumerate() {
            let (name, (coordinators, uplinks)) = (format!("relay-{index}"), fleet.route_to_coordinators()?);
            let args = vec![
                "relay".into(),
                coordinators,
                format!("--name={name}"),
                format!("--listen={}", port.address()),
            ];
            fleet.relays.push(fleet.launch(&name, User::Worker, args, uplinks)?);
        }
        for relay in &fleet.relays {
            relay.until_ready(|| async { relay.get("/readyz").await.map(drop) }).await?;
        }
        for _ in 0..fleet.options.workers {
            fleet.add_worker()?;
        }
        Ok(fleet)
    }

    /// Starts one more worker, without waiting for it.
    pub fn add_worker(&self) -> Result<Arc<Server>> {
        self.add_worker_with(&[])
    }

    /// Likewise, with flags that override the others'.
    pub fn add_worker_with(&self, flags: &[String]) -> Result<Arc<Server>> {
        let mut workers = self.workers.lock();
        let name = format!("worker-{}", workers.len());
        let (coordinators, uplinks) = self.route_to_coordinators()?;
        let mut args = vec!["worker".into(), coordinators, format!("--name={name}")];
        args.extend_from_slice(self.cluster.engine_flags());
        args.extend_from_slice(&self.options.worker_flags);
        args.extend_from_slice(flags);
        let worker = self.launch(&name, User::Worker, args, uplinks)?;
        workers.push(worker.clone());
        Ok(worker)
    }

    /// The flag, and its links.
    fn route_to_coordinators(&self) -> Result<(String, Vec<Link>)> {
        let (urls, links) = self.route_to(self.grpc_ports.iter().map(Port::address))?;
        Ok((format!("--coordinator={urls}"), links))
    }

    /// The URLs by which to reach `targets`: through links if the cluster has faults, else directly.
    fn route_to(&self, targets: impl Iterator<Item = SocketAddr>) -> Result<(String, Vec<Link>)> {
        let (mut urls, mut links) = (Vec::new(), Vec::new());
        for target in targets {
            let link = self.cluster.has_faults().then(|| Link::to(target)).transpose()?;
            urls.push(format!("http://{}", link.as_ref().map_or(target, Link::address)));
            links.extend(link);
        }
        Ok((urls.join(","), links))
    }

    fn launch(
        &self,
        name: &str,
        user: User,
        mut args: Vec<String>,
        uplinks: Vec<Link>,
    ) -> Result<Arc<Server>> {
        let http = Port::reserve()?;
        let kubeconfig = match self.options.apiserver {
            Some(address) => self.cluster.write_kubeconfig(name, user, &format!("https://{address}"))?,
            None => self.cluster.kubeconfig_for(name, user)?,
        };
        args.push(format!("--kubeconfig={}", kubeconfig.display()));
        args.extend([format!("--http-listen={}", http.address()), "--insecure".into()]);
        let mut program = self.admin.binary.as_path();
        if self.options.workers_yield && args[0] == "worker" {
            args.insert(0, std::mem::replace(&mut program, Path::new("nice")).display().to_string());
        }
        let process =
            Process::spawn_with(name, program, args, self.options.variables.clone(), self.cluster.logs())?;
        Ok(Arc::new(Server { process, http, uplinks }))
    }

    /// Applies another build's rights, and has every later start run it.
    pub async fn install(&self, binary: &Path) -> Result<()> {
        fs::remove_file(&self.admin.binary)?;
        grant_rights(&self.cluster, &pin_binary(binary, self.scratch.path())?).await.map(drop)
    }

    /// Running or not.
    pub fn workers(&self) -> Vec<Arc<Server>> {
        self.workers.lock().clone()
    }

    pub fn worker(&self, name: &str) -> Result<Arc<Server>> {
        self.workers()
            .into_iter()
            .find(|worker| worker.name() == name)
            .with_context(|| format!("no worker {name}"))
    }

    /// The worker that owns a namespace.
    pub async fn owner_of(&self, namespace: &str) -> Result<Arc<Server>> {
        self.worker(&until("the namespace has an owner", || self.admin.owner_of(namespace)).await?)
    }

    pub fn coordinators(&self) -> &[Arc<Server>] {
        &self.coordinators
    }

    pub fn relays(&self) -> &[Arc<Server>] {
        &self.relays
    }

    /// Workers, relays and then coordinators.
    pub fn servers(&self) -> Vec<Arc<Server>> {
        [self.workers(), self.relays.clone(), self.coordinators.clone()].concat()
    }

    /// Fails if one of them has exited by itself.
    pub fn check(&self) -> Result<()> {
        self.servers().iter().try_for_each(|server| server.check())
    }

    /// Waits until the running workers are registered and ready, and every shard is active on one of them.
    pub async fn ready(&self) -> Result<Status> {
        let ready_or_dead = || async {
            match self.check() {
                Ok(()) => self.status_if_ready().await.map(Ok),
                Err(death) => Ok(Err(death)),
            }
        };
        match until("every shard is active", ready_or_dead).await {
            Ok(outcome) => outcome,
            Err(error) => {
                let tails: Vec<_> = self.servers().iter().map(|server| server.log_tail()).collect();
                bail!("{error:#}\n{}", tails.join("\n"))
            }
        }
    }

    pub async fn status_if_ready(&self) -> Result<Status> {
        let running: Vec<_> = self.workers().into_iter().filter(|worker| worker.is_running()).collect();
        for worker in &running {
            worker.get("/readyz").await.with_context(|| format!("{} is not ready", worker.name()))?;
        }
        let status = self.admin.status().await?;
        for name in running.iter().map(|worker| worker.name()) {
            ensure!(status.workers.iter().any(|known| known.name == name), "{name} has not registered");
        }
        ensure!(!status.shards.is_empty(), "there are no shards");
        for shard in &status.shards {
            let owner_runs = running.iter().any(|worker| Some(worker.name()) == shard.owner.as_deref());
            ensure!(
                shard.state == "active" && owner_runs,
                "{} is {} on {:?}",
                shard.id,
                shard.state,
                shard.owner
            );
        }
        Ok(status)
    }

    /// Moves a namespace's shard to another worker, and returns that worker's name.
    pub async fn move_namespace(&self, namespace: &str) -> Result<String> {
        // The shard may be split or moved by somebody else between the two commands.
        let attempt = || async {
            let (location, status) =
                tokio::try_join!(self.admin.locate("namespace", namespace), self.admin.status())?;
            self.admin.move_away(&location.shard, &status).await
        };
        until(&format!("namespace {namespace} has moved"), attempt).await
    }

    /// Stops the workers, the relays and then the coordinators with SIGTERM, so that stock's Lease is given back.
    pub async fn stop(&self) -> Result<()> {
        for tier in [&self.workers(), &self.relays, &self.coordinators] {
            let running = tier.iter().filter(|server| server.is_running());
            futures::future::try_join_all(running.map(|server| server.terminate())).await?;
        }
        Ok(())
    }

    /// Returns to the fleet that was started: everything running and connected, with no cordons, pins, pauses or limits.
    pub async fn heal(&self) -> Result<()> {
        self.etcd.heal().await?;
        let added = self.workers.lock().split_off(self.options.workers);
        for server in self.servers() {
            server.uplinks.iter().for_each(Link::restore);
            server.start()?;
        }
        for worker in added.iter().filter(|worker| worker.is_running()) {
            worker.uplinks.iter().for_each(Link::restore);
            worker.resume()?;
            worker.terminate().await?;
        }
        let status = until("a coordinator answers", || self.admin.status()).await?;
        for worker in &status.cordons {
            until("the cordon is lifted", || async { self.admin.run(&["uncordon", worker]).await }).await?;
        }
        self.ready().await?;
        let listed = |field| status.rest.get(field).and_then(|list| list.as_array()).into_iter().flatten();
        if listed("pauses").next().is_some() {
            self.admin.run(&["resume", "--all"]).await?;
        }
        for namespace in listed("write_limits").filter_map(|limit| limit["namespace"].as_str()) {
            self.admin.run(&["unlimit", "namespace", namespace]).await?;
        }
        for namespace in status.pins.keys() {
            self.admin.run(&["unpin", "namespace", namespace]).await?;
        }
        Ok(())
    }
}

async fn grant_rights(cluster: &Cluster, binary: &Path) -> Result<String> {
    let mut rbac = Command::new(binary);
    rbac.args(["rbac", "--worker-user", User::Worker.name(), "--coordinator-user", User::Coordinator.name()]);
    let manifests = output_of(rbac, "").await.context("bulkhead rbac")?;
    ensure!(!manifests.is_empty(), "bulkhead rbac printed nothing");
    cluster.kubectl(&["apply", "--server-side", "--validate=false", "-f", "-"], &manifests).await
}

/// Gives `binary` a second name in `dir`, so that restarts run the same build even if it is rebuilt.
pub fn pin_binary(binary: &Path, dir: &Path) -> Result<PathBuf> {
    let pinned = dir.join("bulkhead");
    fs::canonicalize(binary)
        .and_then(|real| fs::hard_link(&real, &pinned).or_else(|_| fs::copy(&real, &pinned).map(drop)))
        .with_context(|| format!("cannot use {}", binary.display()))?;
    Ok(pinned)
}
