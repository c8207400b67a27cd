//! How like namespaces spread with no command given, and how many of them a new worker displaces.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bulkhead_testbed::wait::PATIENCE;
use serde::Serialize;

use super::{Placement, bulkhead_alone, cluster};
use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::pulse::Pulse;
use crate::report::{Measurements, Report, Row, progress, row};
use crate::workload::{create_namespaces, teams};

/// The most that the busiest worker may have, in means.
const EVEN: f64 = 1.25;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Number of namespaces
    #[arg(long, default_value_t = 100, value_parser = size())]
    namespaces: usize,

    /// Milliseconds between the writes that each busy namespace needs
    #[arg(long, default_value_t = 1000, value_parser = size())]
    pulse_ms: usize,

    /// Seconds for which to look for moves once they are even
    #[arg(long, default_value_t = 25, value_parser = size())]
    watch: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    /// From the first namespace's creation until the busiest worker first has at most 1.25 times the mean.
    seconds_until_even: f64,
    /// On the same clock. It is later if the planner went on to do better, or never came to rest.
    seconds_until_last_move: f64,
    /// In namespaces.
    moves_once_even: usize,
    busiest_over_mean: f64,
}

#[derive(Serialize)]
pub struct Results {
    idle: Spread,
    busy: Spread,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        let rows = |(what, spread): (&str, &Spread)| {
            [
                row(format!("{what}: time until even (s)"), spread.seconds_until_even, 1),
                row(format!("{what}: time until the last move (s)"), spread.seconds_until_last_move, 1),
                row(format!("{what}: namespaces moved once even"), spread.moves_once_even as f64, 0),
                row(format!("{what}: busiest / mean at the end"), spread.busiest_over_mean, 2),
            ]
        };
        [("idle", &self.idle), ("busy", &self.busy)].into_iter().flat_map(rows).collect()
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    let measure = async |arena: &Arena, args: &Args| {
        Ok(Results { idle: spread(arena, args, false).await?, busy: spread(arena, args, true).await? })
    };
    bulkhead_alone(arena, "balance", args, measure).await
}

async fn spread(arena: &Arena, args: &Args, busy: bool) -> Result<Spread> {
    let _bar = progress(Contender::Bulkhead, if busy { "spreading busy" } else { "spreading idle" }, 1)?;
    let cluster = cluster(arena, Contender::Bulkhead).await?;
    let fleet = start_fleet(&cluster, arena.fleet_options()?).await?;
    let namespaces = teams(args.namespaces);
    let _pulse =
        busy.then(|| Pulse::start(&cluster, &namespaces, Duration::from_millis(args.pulse_ms as u64)));
    let began = Instant::now();
    create_namespaces(&cluster, &namespaces).await?;

    let mut placement = Placement::of(&fleet, &namespaces).await?;
    while placement.busiest_over_mean() > EVEN {
        let ratio = placement.busiest_over_mean();
        ensure!(began.elapsed() < PATIENCE, "after {PATIENCE:?} the busiest has {ratio:.2} times the mean");
        placement.look_again().await?;
    }
    let (even, moves_until_even) = (Instant::now(), placement.moves);
    while even.elapsed() < Duration::from_secs(args.watch as u64) {
        placement.look_again().await?;
    }
    Ok(Spread {
        seconds_until_even: (even - began).as_secs_f64(),
        seconds_until_last_move: (placement.last_move - began).as_secs_f64(),
        moves_once_even: placement.moves - moves_until_even,
        busiest_over_mean: placement.busiest_over_mean(),
    })
}

#[derive(clap::Args, Serialize)]
pub struct JoinArgs {
    /// Number of namespaces
    #[arg(long, default_value_t = 100, value_parser = size())]
    namespaces: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinResults {
    /// A namespace that moved twice counts twice.
    share_moved: f64,
    ideal_share: f64,
    seconds_until_last_move: f64,
    busiest_over_mean: f64,
}

impl Measurements for JoinResults {
    fn rows(&self) -> Vec<Row> {
        vec![
            row("share of the namespaces that moved", self.share_moved, 2),
            row("the least share that evens them out", self.ideal_share, 2),
            row("time until the last move (s)", self.seconds_until_last_move, 1),
            row("busiest / mean at the end", self.busiest_over_mean, 2),
        ]
    }
}

pub async fn run_join(arena: &Arena, args: JoinArgs) -> Result<Report<JoinArgs, JoinResults>> {
    bulkhead_alone(arena, "join", args, join).await
}

async fn join(arena: &Arena, args: &JoinArgs) -> Result<JoinResults> {
    let _bar = progress(Contender::Bulkhead, "joining", 1)?;
    let cluster = cluster(arena, Contender::Bulkhead).await?;
    let fleet = start_fleet(&cluster, arena.fleet_options()?).await?;
    let namespaces = teams(args.namespaces);
    create_namespaces(&cluster, &namespaces).await?;
    let mut placement = Placement::of(&fleet, &namespaces).await?;
    placement.until_steady().await?;

    let (began, moves_before) = (Instant::now(), placement.moves);
    fleet.add_worker()?;
    fleet.ready().await?;
    placement.until_steady().await?;
    Ok(JoinResults {
        share_moved: (placement.moves - moves_before) as f64 / namespaces.len() as f64,
        ideal_share: 1.0 / fleet.workers().len() as f64,
        seconds_until_last_move: placement.last_move.saturating_duration_since(began).as_secs_f64(),
        busiest_over_mean: placement.busiest_over_mean(),
    })
}
