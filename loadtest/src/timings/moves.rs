//! The pause in a planned move: from the old owner's last write in a busy namespace to the new owner's first.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{PulseArgs, bulkhead_alone, cluster};
use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::pulse::Answers;
use crate::report::{Latency, Measurements, Report, Row, progress, row};

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of `move` commands
    #[arg(long, default_value_t = 100, value_parser = size())]
    moves: usize,

    /// Number of drains, and of SIGTERMs
    #[arg(long, default_value_t = 20, value_parser = size())]
    departures: usize,

    #[command(flatten)]
    #[serde(flatten)]
    pulse: PulseArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pauses {
    /// One sample for each change of a namespace's writer.
    moved_seconds: Latency,
    /// All other gaps between two writes meanwhile: what the pulse and the machine alone cause.
    stayed_seconds: Latency,
}

#[derive(Serialize)]
pub struct Results {
    r#move: Pauses,
    drain: Pauses,
    sigterm: Pauses,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        let rows = |(what, pauses): (&str, &Pauses)| {
            let Pauses { moved_seconds: moved, stayed_seconds: stayed } = pauses;
            [
                row(format!("{what}: handovers"), moved.samples as f64, 0),
                row(format!("{what}: pause, median (ms)"), moved.p50 * 1e3, 0),
                row(format!("{what}: pause, p99 (ms)"), moved.p99 * 1e3, 0),
                row(format!("{what}: gap without a handover, p99 (ms)"), stayed.p99 * 1e3, 0),
                row(format!("{what}: gap without a handover, worst (ms)"), stayed.max * 1e3, 0),
            ]
        };
        [("move", &self.r#move), ("drain", &self.drain), ("SIGTERM", &self.sigterm)]
            .into_iter()
            .flat_map(rows)
            .collect()
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    bulkhead_alone(arena, "moves", args, measure).await
}

async fn measure(arena: &Arena, args: &Args) -> Result<Results> {
    ensure!(arena.workers() > 1, "a move needs two workers");
    let cluster = cluster(arena, Contender::Bulkhead).await?;
    let fleet = start_fleet(&cluster, arena.fleet_options()?).await?;
    let (namespaces, _pulse, mut answers) = args.pulse.start(&cluster).await?;
    let turns = |count| namespaces.iter().cycle().take(count).collect::<Vec<_>>();

    let drain = async |namespace: &str| {
        let owner = fleet.owner_of(namespace).await?;
        fleet.admin.run(&["drain", owner.name()]).await?;
        fleet.admin.run(&["uncordon", owner.name()]).await.map(drop)
    };
    let terminate = async |namespace: &str| {
        let owner = fleet.owner_of(namespace).await?;
        let exit = owner.terminate().await?;
        ensure!(exit.success(), "{} ended with {exit}", owner.name());
        owner.start()?;
        fleet.ready().await.map(drop)
    };
    let shift = async |namespace: &str| fleet.move_namespace(namespace).await.map(drop);
    Ok(Results {
        drain: pauses("draining", &mut answers, &turns(args.departures), drain).await?,
        sigterm: pauses("terminating", &mut answers, &turns(args.departures), terminate).await?,
        // Last, because the planner does not spread what was moved by hand.
        r#move: pauses("moving", &mut answers, &turns(args.moves), shift).await?,
    })
}

async fn pauses(
    what: &'static str,
    answers: &mut Answers,
    namespaces: &[&String],
    displace: impl AsyncFn(&str) -> Result<()>,
) -> Result<Pauses> {
    let bar = progress(Contender::Bulkhead, what, namespaces.len())?;
    let began = Timestamp::now();
    for namespace in bar.wrap_iter(namespaces.iter()) {
        displace(namespace).await?;
        // Otherwise two handovers could fall into one gap.
        answers.all_after(Timestamp::now()).await?;
    }
    let gaps = answers.gaps_since(began).await?;
    let lengths = |moved: bool| -> Vec<Duration> {
        gaps.iter().filter(|gap| gap.is_handover == moved).map(|gap| gap.length).collect()
    };
    ensure!(!lengths(true).is_empty(), "{what} changed no namespace's writer");
    Ok(Pauses { moved_seconds: Latency::of(lengths(true)), stayed_seconds: Latency::of(lengths(false)) })
}
