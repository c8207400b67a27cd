//! A rolling upgrade from an earlier build, under a rollout and a steady need for writes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::{Cluster, ClusterOptions, FleetOptions};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Serialize;

use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::pulse::{Answers, Pulse};
use crate::report::{Figures, Report, row};
use crate::rollout::burst::Burst;
use crate::workload::{App, check_end_state, create_namespaces, for_all, small_pod, teams};

const NAMESPACES: usize = 12;
const REPLICAS: usize = 25;
const PULSE: Duration = Duration::from_millis(500);

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// The binary that the fleet starts with
    #[arg(long, value_name = "FILE")]
    from: PathBuf,

    /// Number of Deployments, of 25 pods each, that roll out meanwhile
    #[arg(long, default_value_t = 40, value_parser = size())]
    deployments: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    let run = arena.run(Contender::Bulkhead, measure(arena, &args)).await?;
    Ok(Report { benchmark: "upgrade", parameters: args, workers: arena.workers(), runs: vec![run] })
}

async fn measure(arena: &Arena, args: &Args) -> Result<Figures> {
    let options = ClusterOptions { audit: true, ..ClusterOptions::default() };
    let (cluster, new) =
        (Cluster::start(&arena.dir(Contender::Bulkhead), options).await?, arena.fleet_options()?);
    let fleet = start_fleet(
        &cluster,
        FleetOptions { binary: args.from.clone(), coordinators: 2, relays: 0, ..new.clone() },
    )
    .await?;
    let (namespaces, hidden) = (teams(NAMESPACES), ProgressBar::hidden());
    create_namespaces(&cluster, &namespaces).await?;
    fleet.admin.run(&["pin", "namespace", &namespaces[0], "--to", "worker-0"]).await?;
    let apps = App::spread(args.deployments, REPLICAS, &namespaces);
    for_all(&apps, &hidden, async |app| app.create_service(&cluster).await).await?;

    let (_pulse, mut answers) =
        (Pulse::start(&cluster, &namespaces, PULSE), Answers::new(&cluster, &namespaces)?);
    let (before, began) = (fleet.ready().await?, Timestamp::now());
    // Each build meets the other in both roles.
    let upgrade = async {
        fleet.install(&new.binary).await?;
        let (workers, coordinators) = (fleet.workers(), fleet.coordinators());
        for server in [&workers[..1], coordinators, &workers[1..]].concat() {
            ensure!(server.terminate().await?.success(), "{} did not stop cleanly", server.name());
            server.start()?;
            server.until_ready(|| async { server.get("/readyz").await.map(drop) }).await?;
            fleet.ready().await?;
        }
        Ok(Timestamp::now().duration_since(began))
    };
    let burst = Burst { client: cluster.client(), apps: &apps, pod_spec: &small_pod() };
    let (took, _) = tokio::try_join!(upgrade, burst.roll_out(&hidden))?;

    let longest_gap =
        answers.gaps_since(began).await?.into_iter().map(|gap| gap.length).max().unwrap_or_default();
    check_end_state(&cluster, &apps).await?;
    ensure!(fleet.ready().await?.pins == before.pins, "the pin is lost");
    let audit = cluster.audit_log()?.read_new()?;
    let pod_writes = |verb: &str| {
        let writes = audit.iter().filter(|it| it.incarnation().is_some() && it.was_accepted());
        writes.filter(|it| it.verb == verb && it.object.resource == "pods").count()
    };
    ensure!(
        [pod_writes("create"), pod_writes("delete")] == [apps.len() * REPLICAS, 0],
        "pods were made twice, or deleted"
    );
    Ok(Figures(vec![
        row("upgrade (s)", took.as_secs_f64(), 1),
        row("longest gap between a namespace's writes (s)", longest_gap.as_secs_f64(), 2),
    ]))
}
