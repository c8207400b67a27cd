//! Balancing, with no command given.

use bulkhead_model::shard::{Shard, Space};
use futures::{StreamExt, TryStreamExt};

use super::*;

const TEAMS: usize = 100;

fn team(number: usize) -> String {
    format!("team-{number:02}")
}

/// The owner of each team's namespace.
fn owners(status: &Status) -> Vec<Option<&str>> {
    let shards: Vec<(Shard, _)> =
        status.shards.iter().map(|it| (it.id.parse().unwrap(), it.owner.as_deref())).collect();
    let owner =
        |name: String| shards.iter().find(|(shard, _)| shard.covers(Space::Namespace, &name)).unwrap().1;
    (0..TEAMS).map(team).map(owner).collect()
}

/// Waits until the busiest of `workers` has at most 1.25 times the mean.
async fn spread_over(fleet: &Fleet, workers: usize) -> Result<Status> {
    status_where(&fleet.admin, &format!("the teams are spread over {workers} workers"), |status| {
        let owners = owners(status);
        let teams_on = |name: &str| owners.iter().filter(|owner| **owner == Some(name)).count();
        let is_fair = |teams: usize| teams > 0 && teams * workers * 100 <= TEAMS * 125;
        status.workers.len() == workers
            && is_all_active(status)
            && status.workers.iter().all(|worker| is_fair(teams_on(&worker.name)))
    })
    .await
}

/// Every namespace gets a write that it needs, so none is without a writer.
async fn all_are_served(cluster: &Cluster) -> Result<()> {
    let repairs =
        futures::stream::iter(0..TEAMS).map(async |n| canary::round_trip(cluster.client(), &team(n)).await);
    repairs.buffer_unordered(20).try_collect().await
}

pub async fn names_as_people_choose_them_spread_evenly_as_workers_come_and_go(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { scheduler: false, ..lab.cluster_options() }).await?;
    let fleet = Fleet::start(&cluster, FleetOptions { workers: 1, ..lab.fleet_options() }).await?;
    let cx = lab.cx(&cluster, None, "other").await?;
    let create =
        futures::stream::iter(0..TEAMS).map(async |n| lab.cx(&cluster, None, &team(n)).await.map(drop));
    create.buffer_unordered(20).try_collect::<()>().await?;

    fleet.add_worker()?;
    fleet.add_worker()?;
    spread_over(&fleet, 3).await?;
    all_are_served(&cluster).await?;

    // Longer than the planner's patience, so that a planner which keeps moving shards cannot pass.
    let three = eventually("nothing moves any more", async || {
        let before = spread_over(&fleet, 3).await?;
        cx.holds_for(Duration::from_secs(7), "no team moves", async || {
            ensure!(owners(&fleet.admin.status().await?) == owners(&before));
            Ok(())
        })
        .await?;
        Ok(before)
    })
    .await?;

    let joiner = fleet.add_worker()?;
    let four = spread_over(&fleet, 4).await?;
    let moved =
        owners(&three).into_iter().zip(owners(&four)).filter(|(before, after)| before != after).count();
    ensure!((TEAMS / 8..=TEAMS / 2).contains(&moved), "{moved} of {TEAMS} moved when a fourth worker joined");
    let (before, after) = (tenures(&three), tenures(&four));
    let stayed =
        after.iter().filter_map(|(id, now)| Some((id, now, before.get(id).filter(|then| then.0 == now.0)?)));
    for (id, now, then) in stayed.filter(|(id, ..)| id.starts_with("namespace")) {
        ensure!(now == then, "{id} stayed on its worker, yet was handed over");
    }

    joiner.terminate().await?;
    fleet.worker("worker-0")?.terminate().await?;
    spread_over(&fleet, 2).await?;
    all_are_served(&cluster).await?;
    let unowned = async || metric(&fleet.coordinators()[0].get("/metrics").await?, "bulkhead_unowned_shards");
    ensure!(unowned().await? == 0.0);

    // With nobody to take their shards, workers still exit, and the gap is loud.
    futures::future::try_join_all(
        ["worker-1", "worker-2"].map(async |name| fleet.worker(name)?.terminate().await),
    )
    .await?;
    let status = fleet.admin.status().await?;
    ensure!(status.shards.iter().all(|shard| shard.state == "unowned" && shard.owner.is_none()));
    ensure!(status.rest["warnings"].to_string().contains("have no owner: no worker is up"));
    eventually("the metric and the log say so", async || {
        ensure!(unowned().await? == status.shards.len() as f64);
        ensure!(std::fs::read_to_string(fleet.coordinators()[0].log())?.contains("have no owner"));
        Ok(())
    })
    .await
}
