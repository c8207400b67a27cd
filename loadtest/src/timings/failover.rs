//! The time from a SIGKILL until every namespace is written again.

use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::{Stock, StockOptions};
use clap::value_parser;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::sleep;

use super::{PulseArgs, cluster};
use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::pulse::Answers;
use crate::report::{Latency, Measurements, Report, Row, progress, row};

/// What the victim had already sent arrives within this time, and is no sign of a successor.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Number of kills for each engine and lease
    #[arg(long, default_value_t = 2, value_parser = size())]
    kills: usize,

    /// Bulkhead is measured again with a shard lease of this many seconds
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u16).range(2..=30))]
    short_lease: u16,

    #[command(flatten)]
    #[serde(flatten)]
    pulse: PulseArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    default_seconds: Latency,
    #[serde(skip_serializing_if = "Option::is_none")]
    short_lease_seconds: Option<Latency>,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        let rows = |what: &str, times: &Latency| {
            [
                row(format!("{what}, median (s)"), times.p50, 2),
                row(format!("{what}, worst (s)"), times.max, 2),
            ]
        };
        let short = self.short_lease_seconds.iter().flat_map(|times| rows("short lease", times));
        rows("default lease", &self.default_seconds).into_iter().chain(short).collect()
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    arena.compare("failover", args, measure).await
}

async fn measure(arena: &Arena, engine: Contender, args: &Args) -> Result<Results> {
    if engine != Contender::Bulkhead {
        let default_seconds = kill_leaders(arena, engine, args).await?;
        return Ok(Results { default_seconds, short_lease_seconds: None });
    }
    let short_lease = format!("--shard-lease-duration={}s", args.short_lease);
    Ok(Results {
        default_seconds: kill_workers(arena, Vec::new(), args).await?,
        short_lease_seconds: Some(kill_workers(arena, vec![short_lease], args).await?),
    })
}

async fn kill_workers(arena: &Arena, coordinator_flags: Vec<String>, args: &Args) -> Result<Latency> {
    ensure!(arena.workers() > 1, "a failover needs two workers");
    let bar = progress(Contender::Bulkhead, "killing workers", args.kills)?;
    let mut options = arena.fleet_options()?;
    options.coordinator_flags = coordinator_flags;
    let cluster = cluster(arena, Contender::Bulkhead).await?;
    let fleet = start_fleet(&cluster, options).await?;
    let (namespaces, _pulse, mut answers) = args.pulse.start(&cluster).await?;
    let mut times = Vec::new();
    for namespace in bar.wrap_iter(namespaces.iter().cycle().take(args.kills)) {
        fleet.ready().await?;
        any_moment().await;
        let victim = fleet.owner_of(namespace).await?;
        times.push(outage(&mut answers, || victim.kill()).await?);
        victim.start()?;
    }
    Ok(Latency::of(times))
}

async fn kill_leaders(arena: &Arena, engine: Contender, args: &Args) -> Result<Latency> {
    let bar = progress(engine, "killing leaders", args.kills)?;
    let cluster = cluster(arena, engine).await?;
    let options = |name: &str| StockOptions {
        name: name.into(),
        tuned: engine == Contender::TunedStock,
        leader_elect: true,
        ..StockOptions::default()
    };
    let managers =
        [Stock::start(&cluster, options("stock-0")).await?, Stock::spawn(&cluster, options("stock-1"))?];
    let (_, _pulse, mut answers) = args.pulse.start(&cluster).await?;
    let mut times = Vec::new();
    for leader in bar.wrap_iter(managers.iter().cycle().take(args.kills)) {
        any_moment().await;
        times.push(outage(&mut answers, || leader.process.kill()).await?);
        leader.process.start()?;
    }
    Ok(Latency::of(times))
}

/// Lets a spare that has just started come up, and makes the kill fall anywhere between two renewals.
async fn any_moment() {
    sleep(Duration::from_millis(rand::random_range(2000..4000))).await;
}

async fn outage(answers: &mut Answers, kill: impl FnOnce()) -> Result<Duration> {
    let killed = Timestamp::now();
    kill();
    Ok(answers.all_after(killed + LAST_WORDS).await?.duration_since(killed).unsigned_abs())
}
