//! The rollout on an operator's own cluster, with whatever runs its controllers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bulkhead_support::error::one_line;
use bulkhead_testbed::api::{self, Action, Slim, Unread};
use bulkhead_testbed::wait::until;
use indicatif::ProgressBar;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::Shape;
use super::burst::Burst;
use crate::arena;
use crate::contender::Contender;
use crate::meter::timed;
use crate::report::{Figures, Report, Run, progress};
use crate::tally::until_sum;
use crate::workload::{App, check_apps, for_all, make_namespace};

/// On each namespace, with the id of the run as its value.
const RUN_LABEL: &str = "loadtest.bulkhead.internal/run";

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// The cluster to load, by this file's current context. No default is ever used
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    kubeconfig: PathBuf,

    /// An image that the cluster can pull and that keeps running as any user, such as Kubernetes' pause
    #[arg(long)]
    image: String,

    #[command(flatten)]
    #[serde(flatten)]
    shape: Shape,
}

/// Removes its namespaces however a run ends, also when `stop` is cancelled.
pub async fn run(
    args: Args,
    common: &arena::Args,
    stop: &CancellationToken,
) -> Result<Report<Args, Figures>> {
    let client = connect(&args.kubeconfig).await?;
    let mut runs = Vec::new();
    for _ in 0..common.repeats {
        let id = format!("{:08x}", rand::random::<u32>());
        let measured = stop.run_until_cancelled(measure(&client, &args, &id, common.limit())).await;
        let removed = timed(common.limit(), remove(&client, &id)).await;
        let removed = removed.with_context(|| format!("namespaces labelled {RUN_LABEL}={id} may be left"));
        match (measured.unwrap_or_else(|| Err(anyhow!("interrupted"))), removed) {
            (Ok(measurements), Ok(_)) => runs.push(Run { engine: Contender::Existing, measurements }),
            (Err(error), Ok(_)) | (Ok(_), Err(error)) => return Err(error),
            (Err(first), Err(second)) => return Err(anyhow!("{first:#}; {second:#}")),
        }
    }
    Ok(Report { benchmark: "existing", parameters: args, workers: 0, runs })
}

async fn connect(path: &Path) -> Result<Client> {
    // One line only: a YAML error goes on to quote the file, keys included.
    let unusable =
        |error: &dyn std::error::Error| anyhow!("cannot use {}: {}", path.display(), one_line(error));
    let file = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    let config = config.map_err(|error| unusable(&error))?;
    let url = config.cluster_url.clone();
    let client = Client::try_from(config).map_err(|error| unusable(&error))?;
    let reached = api::call(&client, "/api/v1/namespaces?limit=1", Action::Get).await;
    reached.map_err(|error| anyhow!("cannot list namespaces at {url}: {}", one_line(&error)))?;
    eprintln!("loading {url}");
    Ok(client)
}

async fn measure(client: &Client, args: &Args, id: &str, limit: Duration) -> Result<Figures> {
    let Shape { deployments, replicas, namespaces } = args.shape;
    let mut namespaces: Vec<_> = (0..namespaces).map(|index| format!("loadtest-{id}-{index:02}")).collect();
    let apps = App::spread(deployments, replicas, &namespaces);
    let (quiet, hidden) = (format!("loadtest-{id}-quiet"), ProgressBar::hidden());
    namespaces.push(quiet.clone());
    for_all(&namespaces, &hidden, async |name| make_namespace(client, name, json!({RUN_LABEL: id})).await)
        .await?;
    for_all(&apps, &hidden, async |app| app.expose(client).await).await?;

    // It passes the restricted Pod Security level.
    let pod_spec = json!({
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "server",
            "image": args.image,
            "ports": [{"name": "http", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    });
    let bar = progress(Contender::Existing, "available pods", args.shape.pods())?;
    let rows = Burst { client, apps: &apps, pod_spec: &pod_spec }.measure(&quiet, &bar, limit).await?;
    until("the end state is right", || check_apps(client, &apps)).await?;
    Ok(Figures(rows))
}

async fn remove(client: &Client, id: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces?labelSelector={RUN_LABEL}%3D{id}");
    // Until none is listed, since a create that was interrupted may land late.
    loop {
        let left = api::list::<Slim<Unread, Unread>>(client, &path).await?.items;
        if left.is_empty() {
            return Ok(());
        }
        let bar = progress(Contender::Existing, "removing namespaces", left.len())?;
        for_all(&left, &ProgressBar::hidden(), async |Slim { metadata, .. }| {
            let (path, options) = (
                format!("/api/v1/namespaces/{}", metadata.name),
                json!({"preconditions": {"uid": metadata.uid}}),
            );
            Ok(api::write(client, &path, Action::Delete(&options)).await?)
        })
        .await?;
        let is_deleted = |uid: &str| left.iter().any(|namespace| namespace.metadata.uid == uid);
        until_sum(client, &path, 0, &bar, |namespace| is_deleted(&namespace.metadata.uid).into()).await?;
    }
}
