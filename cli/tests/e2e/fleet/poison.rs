//! A namespace whose owners keep dying.

use std::time::Instant;

use super::*;

const NAMESPACES: usize = 8;

pub async fn a_namespace_that_kills_its_owners_is_held_back(lab: &Lab) -> Result<()> {
    let cluster = bare_cluster(lab).await?;
    let coordinator_flags = vec!["--shard-lease-duration=3s".into()];
    let fleet = Fleet::start(&cluster, FleetOptions { coordinator_flags, ..lab.fleet_options() }).await?;
    // Consecutive names hash alike, so they start in one shard.
    let cx = lab.cx(&cluster, None, "team-03").await?;
    let others: Vec<_> =
        (0..NAMESPACES).map(|n| format!("team-{n:02}")).filter(|name| name != cx.namespace()).collect();
    for name in &others {
        lab.cx(&cluster, None, name).await?;
    }

    let is_held_back =
        |status: &Status| status.rest["warnings"].to_string().contains("namespace team-03 is held back");
    let (began, mut dead) = (Instant::now(), Vec::new());
    loop {
        let owner = async |status: &Status| {
            let name = fleet.admin.owner_of(cx.namespace()).await?;
            let is_new = !dead.iter().any(|id: &String| incarnation(status, &name).is_ok_and(|it| it == id));
            // A restarted worker is listed beside its last incarnation, which keeps the shard until its lease ends.
            let is_alone = status.workers.iter().filter(|worker| worker.name == name).count() == 1;
            ensure!(is_new && is_alone && is_all_active(status));
            Ok(name)
        };
        let next = eventually("it has a new owner, or is held back", async || {
            let status = fleet.admin.status().await?;
            Ok(if is_held_back(&status) { None } else { Some((owner(&status).await?, status)) })
        });
        let Some((victim, status)) = next.await? else { break };
        dead.push(incarnation(&status, &victim)?.to_owned());
        fleet.worker(&victim)?.restart()?;
        ensure!(dead.len() < 20, "it has killed 20 workers in {:?}", began.elapsed());
    }

    let status = warned(&fleet, "namespace team-03 is held back", "bulkhead_held_back_shards").await?;
    let held_back: Vec<_> = status.shards.iter().filter(|it| it.state == "held-back").collect();
    let hash = bulkhead_model::shard::hash_name(cx.namespace());
    ensure!(
        held_back.len() == 1 && held_back[0].id == format!("namespace-{hash:016x}-{hash:016x}"),
        "{held_back:?}"
    );
    ensure!(held_back[0].standby.is_none() && status.rest["lease"]["state"] == "held");
    // The others are served meanwhile, and so is this one after its pause.
    for name in others.iter().map(String::as_str).chain([cx.namespace()]) {
        canary::round_trip(cluster.client(), name).await?;
    }
    Ok(())
}
