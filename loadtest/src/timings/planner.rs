//! The planning coordinator is killed while another runs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_model::shard::Shard;
use bulkhead_testbed::engine::Status;
use bulkhead_testbed::wait::until;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Placement, PulseArgs, bulkhead_alone, cluster};
use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::pulse::Gap;
use crate::report::{Latency, Measurements, Report, Row, progress, row};

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Seconds for which to measure before the kill and after it; the default outlasts every lease
    #[arg(long, default_value_t = 20, value_parser = size())]
    watch: usize,

    #[command(flatten)]
    #[serde(flatten)]
    pulse: PulseArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    seconds_until_next_planner: f64,
    /// Between two writes in a busy namespace.
    gaps_before_seconds: Latency,
    gaps_after_seconds: Latency,
    /// Changes of a busy namespace's writer, by the audit log.
    handovers: usize,
    /// Of all shards, by the status.
    shards_moved: usize,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        vec![
            row("time until another coordinator plans (s)", self.seconds_until_next_planner, 1),
            row("longest gap between writes, before (ms)", self.gaps_before_seconds.max * 1e3, 0),
            row("longest gap between writes, after (ms)", self.gaps_after_seconds.max * 1e3, 0),
            row("busy namespaces that changed writer", self.handovers as f64, 0),
            row("shards moved", self.shards_moved as f64, 0),
        ]
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    bulkhead_alone(arena, "planner-loss", args, measure).await
}

async fn measure(arena: &Arena, args: &Args) -> Result<Results> {
    let _bar = progress(Contender::Bulkhead, "killing the planner", 1)?;
    let watch = Duration::from_secs(args.watch as u64);
    let mut options = arena.fleet_options()?;
    options.coordinators = 2;
    let cluster = cluster(arena, Contender::Bulkhead).await?;
    let fleet = start_fleet(&cluster, options).await?;
    let (namespaces, _pulse, mut answers) = args.pulse.start(&cluster).await?;
    Placement::of(&fleet, &namespaces).await?.until_steady().await?;

    let began = Timestamp::now();
    tokio::time::sleep(watch).await;
    let gaps_before = answers.gaps_since(began).await?;

    // A coordinator is named after its address.
    let before = fleet.ready().await?;
    let victim = planner(&before)?;
    let index = fleet.admin.coordinator_urls().split(',').position(|url| url.ends_with(&victim));
    let (killed, stopwatch) = (Timestamp::now(), Instant::now());
    fleet.coordinators()[index.with_context(|| format!("no coordinator is at {victim}"))?].kill();
    let replaced = || async {
        ensure!(planner(&fleet.admin.status().await?)? != victim, "{victim} still has the post");
        Ok(stopwatch.elapsed())
    };
    let vacancy = until("another coordinator plans", replaced).await?;
    tokio::time::sleep(watch.saturating_sub(vacancy)).await;
    let gaps_after = answers.gaps_since(killed).await?;

    let lengths = |gaps: &[Gap]| Latency::of(gaps.iter().map(|gap| gap.length).collect());
    Ok(Results {
        seconds_until_next_planner: vacancy.as_secs_f64(),
        gaps_before_seconds: lengths(&gaps_before),
        gaps_after_seconds: lengths(&gaps_after),
        handovers: gaps_after.iter().filter(|gap| gap.is_handover).count(),
        shards_moved: shards_moved(&before, &fleet.admin.status().await?)?,
    })
}

fn planner(status: &Status) -> Result<String> {
    #[derive(Deserialize)]
    struct Coordinator {
        name: String,
        planner: bool,
    }
    let listed = status.rest.get("coordinators").context("the status lists no coordinators")?;
    let planner = Vec::<Coordinator>::deserialize(listed)?.into_iter().find(|it| it.planner);
    Ok(planner.context("no coordinator plans")?.name)
}

/// Counts the shards that have another owner than before, or were granted anew. Splits and merges are neither.
fn shards_moved(before: &Status, after: &Status) -> Result<usize> {
    let last_grant = before.shards.iter().map(|shard| shard.epoch).max();
    let earlier = before.shards.iter().map(|it| Ok((it.id.parse::<Shard>()?, &it.owner)));
    let earlier = earlier.collect::<Result<Vec<_>>>()?;
    after.shards.iter().try_fold(0, |moved, now| {
        let shard: Shard = now.id.parse()?;
        let overlaps =
            |old: &Shard| old.space() == shard.space() && old.range().intersection(shard.range()).is_some();
        let has_new_owner = earlier.iter().any(|(old, owner)| overlaps(old) && **owner != now.owner);
        Ok(moved + usize::from(has_new_owner || Some(now.epoch) > last_grant))
    })
}
