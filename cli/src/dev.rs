//! `bulkhead dev`: a local cluster with simulated pods, run by a fleet.

use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::{CONTEXT, Cluster, ClusterOptions, Fleet, FleetOptions, Jaeger, KubeletOptions};
use clap::value_parser;
use tokio::signal::unix::{SignalKind, signal};

const JOB_POD_LIFE: Duration = Duration::from_secs(2);
/// Reserved for tests and for documentation. Nothing answers there.
const LOAD_BALANCER_POOLS: &str = "pools: [198.18.0.0/16, '2001:db8:1b::/112']";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Number of worker processes
    #[arg(long, env = "BULKHEAD_WORKERS", default_value_t = 3, value_parser = value_parser!(u16).range(1..=64))]
    workers: u16,

    /// Number of relay processes
    #[arg(long, env = "BULKHEAD_RELAYS", default_value_t = 1, value_parser = value_parser!(u16).range(..=16))]
    relays: u16,

    /// Number of simulated nodes
    #[arg(long, env = "BULKHEAD_NODES", default_value_t = 3, value_parser = value_parser!(u16).range(..=5000))]
    nodes: u16,

    /// Directory for the kubeconfig and the logs [default: a temporary one]
    #[arg(long, env = "BULKHEAD_DIR")]
    dir: Option<PathBuf>,

    /// Also run Jaeger, and send it every trace
    #[arg(long)]
    jaeger: bool,
}

/// Runs until interrupted. Each run starts from an empty cluster.
pub async fn run(args: Args) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let (dir, temporary) = match &args.dir {
        Some(dir) => (std::path::absolute(dir)?, None),
        None => {
            let temporary = tempfile::Builder::new().prefix("bulkhead-dev-").tempdir()?;
            (temporary.path().to_owned(), Some(temporary))
        }
    };
    let home = Home::claim(dir)?;

    // Dropping `serve` stops whatever it has started, however far it got.
    let outcome = tokio::select! {
        outcome = serve(&args, &home) => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    };
    if let (Err(_), Some(temporary)) = (&outcome, temporary) {
        // The error may point at the logs.
        let _ = temporary.keep();
    }
    outcome
}

async fn serve(args: &Args, home: &Home) -> Result<()> {
    eprintln!("Starting etcd and kube-apiserver");
    let kubelets = KubeletOptions { succeed_after: Some(JOB_POD_LIFE), ..KubeletOptions::default() };
    let options =
        ClusterOptions { nodes: args.nodes.into(), kubelets, scheduler: false, ..ClusterOptions::default() };
    let cluster = Cluster::start(&home.dir, options).await?;

    let mut jaeger = None;
    if args.jaeger {
        eprintln!("Starting Jaeger");
        jaeger = Some(Jaeger::start((Ipv4Addr::LOCALHOST, 0).into(), cluster.logs()).await?);
    }

    eprintln!("Starting the fleet");
    let binary = std::env::current_exe().context("cannot find the bulkhead binary")?;
    let worker_flags = vec!["--controllers=*,scheduler".into()];
    let (workers, relays) = (args.workers.into(), args.relays.into());
    let mut options = FleetOptions { workers, relays, worker_flags, ..FleetOptions::new(&binary) };
    if let Some(jaeger) = &jaeger {
        options.coordinator_flags.push(format!("--jaeger-url={}", jaeger.url()));
        options.variables.extend(jaeger.variables());
    }
    options.worker_flags.extend(bulkhead_testbed::provider::static_flags(&cluster, LOAD_BALANCER_POOLS)?);
    let fleet = Fleet::start(&cluster, options).await?;

    // Scripts wait for the kubeconfig, so all else must be in place first.
    print!("{}", banner(&cluster, &fleet, jaeger.as_ref(), &binary, &home.kubeconfig()));
    home.publish(&cluster.kubeconfig())?;

    // A dead worker stays dead, so that users can watch its shards go to the others.
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let tracer = jaeger.iter().map(|jaeger| &jaeger.process);
        cluster.processes().chain(tracer).try_for_each(|process| process.check())?;
        for server in fleet.servers() {
            if let Some(status) = server.exit_status() {
                eprintln!("{} has ended ({status}); its log is {}", server.name(), server.log().display());
                server.kill();
            }
        }
    }
}

fn banner(
    cluster: &Cluster,
    fleet: &Fleet,
    jaeger: Option<&Jaeger>,
    binary: &Path,
    kubeconfig: &Path,
) -> String {
    let status_pages = fleet.coordinators().iter().map(|server| ("page", server.http_url() + "/"));
    let pages = status_pages.chain(jaeger.map(|jaeger| ("Jaeger", jaeger.url())));
    let coordinator = fleet.admin.coordinator_urls();
    let servers = fleet.servers().into_iter().map(|server| {
        let pid = server.pid().map_or("ended".into(), |pid| format!("pid {pid}"));
        format!("  {:<14} {}/metrics ({pid})\n", server.name(), server.http_url())
    });
    format!(
        "
The cluster is ready. Its pods are simulated: they get addresses and turn Ready, but run nothing.

{pages}  kubeconfig     {kubeconfig}
  coordinator    {coordinator}
  logs           {logs}
{servers}
Try:

  {kubectl} --kubeconfig {quoted} create deployment web --image nginx --replicas 3
  {kubectl} --kubeconfig {quoted} get pods -o wide
  {bulkhead} status --insecure --coordinator {coordinator}

Ctrl-C stops everything and discards the cluster.
",
        pages = pages.map(|(name, url)| format!("  {name:<14} {url}\n")).collect::<String>(),
        quoted = for_shell(kubeconfig),
        kubeconfig = kubeconfig.display(),
        logs = cluster.logs().display(),
        servers = servers.collect::<String>(),
        kubectl = for_shell(&cluster.binaries.kubectl),
        bulkhead = for_shell(binary),
    )
}

fn for_shell(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The directory of one run. Its kubeconfig exists exactly while the cluster can be used.
struct Home {
    dir: PathBuf,
    _lock: File,
}

impl Home {
    fn claim(dir: PathBuf) -> Result<Self> {
        let lock = fs::create_dir_all(&dir).and_then(|()| File::open(&dir));
        let lock = lock.with_context(|| format!("cannot use {} as --dir", dir.display()))?;
        ensure!(lock.try_lock().is_ok(), "another `bulkhead dev` is using {}", dir.display());
        let kubeconfig = dir.join("kubeconfig");
        if kubeconfig.exists() {
            let is_ours = fs::read_to_string(&kubeconfig).is_ok_and(|text| text.contains(CONTEXT));
            ensure!(is_ours, "{} belongs to another cluster: choose another --dir", kubeconfig.display());
            fs::remove_file(&kubeconfig)?;
        }
        Ok(Self { dir, _lock: lock })
    }

    fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// Makes the kubeconfig appear whole, and readable by its owner alone.
    fn publish(&self, source: &Path) -> Result<()> {
        let draft = source.with_extension("draft");
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?
            .write_all(&fs::read(source)?)?;
        fs::rename(&draft, self.kubeconfig())
            .with_context(|| format!("cannot write {}", self.kubeconfig().display()))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.kubeconfig());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn somebody_elses_kubeconfig_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("kubeconfig"), "production").unwrap();
        assert!(Home::claim(dir.path().into()).is_err());
        assert_eq!(fs::read_to_string(dir.path().join("kubeconfig")).unwrap(), "production");
    }

    #[test]
    fn a_directory_serves_one_run_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let _first = Home::claim(dir.path().into()).unwrap();
        assert!(Home::claim(dir.path().into()).is_err_and(|error| error.to_string().contains("another")));
    }

    #[test]
    fn awkward_paths_are_quoted() {
        assert_eq!(for_shell(Path::new("/a/b-1.c")), "/a/b-1.c");
        assert_eq!(for_shell(Path::new("/it's here")), r"'/it'\''s here'");
    }
}
