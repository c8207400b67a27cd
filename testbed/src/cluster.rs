//! A cluster that lacks only its controllers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::Client;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::apiserver::{self, ApiServer};
use crate::audit::AuditLog;
use crate::kubelet::{KubeletOptions, Kubelets};
use crate::process::foreign_settings;
use crate::proxy::Proxy;
use crate::users::Tokens;
use crate::{Binaries, Etcd, LaggingEtcd, Link, POD_RANGES, Pki, Process, SERVICE_RANGES, User};

#[derive(Clone, Debug)]
pub struct ClusterOptions {
    pub nodes: usize,
    pub kubelets: KubeletOptions,
    /// Puts the fault proxy between engines and the apiserver, and links between Bulkhead's parts.
    pub faults: bool,
    /// Without `faults`: puts a TCP balancer there, which closes connections that are idle for this long.
    pub balancer: Option<Duration>,
    /// With `faults`: these clients get a second apiserver, whose caches can be made to lag.
    pub on_second_apiserver: Vec<String>,
    pub audit: bool,
    /// Runs stock's scheduler.
    pub scheduler: bool,
    pub apiserver_flags: Vec<String>,
    pub apiserver_variables: Vec<(String, String)>,
    /// Added to the flags that either engine gets, in stock's syntax.
    pub engine_flags: Vec<String>,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self {
            nodes: 3,
            kubelets: KubeletOptions::default(),
            faults: false,
            balancer: None,
            on_second_apiserver: Vec::new(),
            audit: false,
            scheduler: true,
            apiserver_flags: Vec::new(),
            apiserver_variables: Vec::new(),
            engine_flags: Vec::new(),
        }
    }
}

const FLEX_DRIVERS: &str = "flex-volumes";

/// Dropping it stops everything and removes everything but the logs.
pub struct Cluster {
    // Fields drop in order: clients before their servers, and files last.
    pub kubelets: Kubelets,
    proxy: Option<Proxy>,
    pub balancer: Option<Link>,
    scheduler: Option<Process>,
    pub apiserver: ApiServer,
    pub second_apiserver: Option<(ApiServer, LaggingEtcd)>,
    /// The apiserver's. Bulkhead has its own.
    pub etcd: Etcd,
    pub pki: Pki,
    pub binaries: Binaries,
    engine_flags: Vec<String>,
    audit_logs: Vec<PathBuf>,
    logs: PathBuf,
    scratch: TempDir,
}

impl Cluster {
    /// Starts a fresh cluster whose logs go to `<dir>/logs`.
    pub async fn start(dir: &Path, options: ClusterOptions) -> Result<Arc<Self>> {
        let binaries = Binaries::find().await?;
        let dir = std::path::absolute(dir)?;
        let logs = dir.join("logs");
        fs::create_dir_all(&logs).with_context(|| format!("cannot create {}", logs.display()))?;
        let private = fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("state-").permissions(private).tempdir_in(&dir)?;

        let pki = Pki::generate(scratch.path().join("pki"))?;
        let etcd = Etcd::start(&binaries.etcd, "etcd", 1, scratch.path(), &logs).await?;
        let audit_log = options.audit.then(|| logs.join("audit.log"));
        let setup = apiserver::Setup {
            name: "kube-apiserver",
            program: &binaries.apiserver,
            etcd_urls: &etcd.urls(),
            tokens: Tokens::generate(),
            pki: &pki,
            scratch: scratch.path(),
            logs: &logs,
            audit_log: audit_log.as_ref(),
            flags: &options.apiserver_flags,
            variables: &options.apiserver_variables,
        };
        let apiserver = ApiServer::start(setup.clone()).await?;
        let (mut second_apiserver, mut audit_logs) = (None, Vec::from_iter(audit_log.clone()));
        if !options.on_second_apiserver.is_empty() {
            let (link, log) = (
                LaggingEtcd::to(etcd.members()[0].address())?,
                options.audit.then(|| logs.join("audit-2.log")),
            );
            let (name, etcd_urls, audit_log) = ("kube-apiserver-2", &[link.url()], log.as_ref());
            second_apiserver = Some((
                ApiServer::start(apiserver::Setup { name, etcd_urls, audit_log, ..setup }).await?,
                link,
            ));
            audit_logs.extend(log);
        }
        let detours = second_apiserver.iter().flat_map(|(second, _)| {
            options.on_second_apiserver.iter().map(|client| (client.clone(), second.url()))
        });
        let proxy = options.faults.then(|| Proxy::new(&apiserver, detours.collect(), &pki)).transpose()?;
        let kubelets = Kubelets::start(apiserver.client(User::Kubelet).await?, options.kubelets);

        let mut engine_flags = vec![
            format!("--service-account-private-key-file={}", pki.file("sa.key")),
            format!("--root-ca-file={}", pki.file("ca.crt")),
            format!("--cluster-signing-cert-file={}", pki.file("ca.crt")),
            format!("--cluster-signing-key-file={}", pki.file("ca.key")),
            format!("--flex-volume-plugin-dir={}", scratch.path().join(FLEX_DRIVERS).display()),
            "--allocate-node-cidrs=true".into(),
            format!("--cluster-cidr={POD_RANGES}"),
            format!("--service-cluster-ip-range={SERVICE_RANGES}"),
        ];
        engine_flags.extend(options.engine_flags);

        let mut cluster = Self {
            kubelets,
            proxy,
            balancer: options.balancer.map(|idle| Link::balancer(apiserver.address(), idle)).transpose()?,
            scheduler: None,
            apiserver,
            second_apiserver,
            etcd,
            pki,
            binaries,
            engine_flags,
            audit_logs,
            logs,
            scratch,
        };
        cluster.write_kubeconfig("admin", User::Admin, &cluster.apiserver.url())?;
        cluster.scheduler = options.scheduler.then(|| cluster.spawn_scheduler()).transpose()?;
        cluster.kubelets.add_nodes(options.nodes).await?;
        Ok(Arc::new(cluster))
    }

    fn spawn_scheduler(&self) -> Result<Process> {
        let kubeconfig = self.write_kubeconfig("scheduler", User::Scheduler, &self.apiserver.url())?;
        let mut args = vec![format!("--kubeconfig={}", kubeconfig.display())];
        // At its default of 50 requests a second, the scheduler would set the pace of every benchmark.
        let fixed =
            ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=5000", "--kube-api-burst=10000"];
        args.extend(fixed.map(String::from));
        Process::spawn("kube-scheduler", &self.binaries.scheduler, args, &self.logs)
    }

    /// The admin's client, which bypasses the proxy.
    pub fn client(&self) -> &Client {
        self.apiserver.admin()
    }

    /// The admin's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch().join("admin.kubeconfig")
    }

    pub fn logs(&self) -> &Path {
        &self.logs
    }

    /// A private directory that goes with the cluster.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Where either engine looks for FlexVolume drivers.
    pub fn flex_drivers(&self) -> PathBuf {
        self.scratch().join(FLEX_DRIVERS)
    }

    /// The line of stock's flags that either engine is given.
    pub fn engine_flags(&self) -> &[String] {
        &self.engine_flags
    }

    pub fn has_faults(&self) -> bool {
        self.proxy.is_some()
    }

    pub fn proxy(&self) -> Result<&Proxy> {
        self.proxy.as_ref().context("the cluster was started without `faults`")
    }

    /// A reader at the start of the audit log.
    pub fn audit_log(&self) -> Result<AuditLog> {
        ensure!(!self.audit_logs.is_empty(), "the cluster was started without `audit`");
        Ok(AuditLog { files: self.audit_logs.iter().map(|path| (path.clone(), 0)).collect() })
    }

    /// A kubeconfig for the process called `client`, which leads through the proxy if there is one.
    pub fn kubeconfig_for(&self, client: &str, user: User) -> Result<PathBuf> {
        let server = match &self.proxy {
            Some(proxy) => format!("https://{}", proxy.open(client, user)?.address()),
            None => {
                format!("https://{}", self.balancer.as_ref().map_or(self.apiserver.address(), Link::address))
            }
        };
        self.write_kubeconfig(client, user, &server)
    }

    pub(crate) fn write_kubeconfig(&self, name: &str, user: User, server: &str) -> Result<PathBuf> {
        let path = self.scratch().join(format!("{name}.kubeconfig"));
        fs::write(&path, format!("{:#}\n", self.apiserver.kubeconfig(user, server)))?;
        Ok(path)
    }

    /// Runs kubectl as the admin, with `input` on its standard input, and returns its output.
    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = Command::new(&self.binaries.kubectl);
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command.arg("--cache-dir").arg(self.scratch().join("kubectl")).args(args);
        output_of(command, input).await.with_context(|| format!("kubectl {}", args.join(" ")))
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        let etcd = self.etcd.members().iter().map(|member| &member.process);
        let second = self.second_apiserver.iter().map(|(second, _)| &second.process);
        etcd.chain([&self.apiserver.process]).chain(second).chain(&self.scheduler)
    }

    /// Lifts every fault, brings the control plane back and lets every node heartbeat.
    pub async fn heal(&self) -> Result<()> {
        self.proxy.iter().for_each(Proxy::clear);
        self.etcd.heal().await?;
        self.apiserver.heal().await?;
        self.kubelets.heal();
        self.scheduler.iter().try_for_each(Process::start)
    }
}

/// Runs a short command to its end. A failure carries what it printed on standard error.
pub async fn output_of(mut command: Command, input: &str) -> Result<String> {
    for variable in foreign_settings() {
        command.env_remove(variable);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If it stopped reading, its exit status says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let ((), output) = tokio::join!(feed, child.wait_with_output());
    let output = output?;
    ensure!(
        output.status.success(),
        "{} ({})",
        String::from_utf8_lossy(&output.stderr).trim(),
        output.status
    );
    Ok(String::from_utf8(output.stdout)?)
}
