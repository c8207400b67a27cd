//! Holds the trials, and times them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::wait::until_within;
use bulkhead_testbed::{Cluster, Fleet};
use futures::FutureExt;
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::sleep;

use super::blow::{Blow, Links, Role};
use super::faults::Striker;
use super::trial::Trial;
use crate::pulse::Answers;

/// What was under way when a fault began has landed by then.
const IN_FLIGHT: Duration = Duration::from_secs(1);
/// Room for a takeover from the spare, after its probation.
const RECOVERS_WITHIN: Duration = Duration::from_secs(180);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tried {
    pub trial: Trial,
    pub served_after_seconds: f64,
    pub bound_seconds: f64,
}

pub struct Court<'a> {
    pub cluster: &'a Cluster,
    pub fleet: &'a Fleet,
    pub striker: &'a Striker<'a>,
    pub namespaces: &'a [String],
    pub lease: Duration,
}

impl Court<'_> {
    pub async fn hold(&self, trial: Trial) -> Result<Tried> {
        ensure!(!trial.is_of_relays() || !self.fleet.relays().is_empty(), "the fleet has no relays");
        self.until_well().await?;
        let owner = self.fleet.owner_of(&self.namespaces[0]).await?;
        let victim = self
            .fleet
            .workers()
            .iter()
            .position(|it| it.name() == owner.name())
            .context("it is no worker")?;
        let mut answers = Answers::new(self.cluster, self.namespaces)?;
        answers.read()?;

        let began = Timestamp::now();
        let served = async move {
            let served = answers.all_after_within(began + IN_FLIGHT, 2 * trial.bound()).await.ok();
            if trial == Trial::StaleOwner {
                sleep(2 * self.lease).await;
            }
            served
        }
        .shared();
        let on_worker =
            |index, blow| self.striker.strike(Role::Worker, index, blow, served.clone().map(drop));
        let on_webhook = |blow| self.striker.strike(Role::Webhook, 0, blow, served.clone().map(drop));
        let on_relays = |blow| {
            let strike =
                |index| self.striker.strike(Role::Relay, index, blow, served.clone().map(drop)).boxed_local();
            Vec::from_iter((0..self.fleet.relays().len()).map(strike))
        };
        let blows = match trial {
            Trial::StaleOwner => vec![on_worker(victim, Blow::Freeze(Links::Uplinks)).boxed_local()],
            Trial::CutOff => vec![on_worker(victim, Blow::Cut(Links::ApiServer)).boxed_local()],
            Trial::BlackHole => vec![on_worker(victim, Blow::Freeze(Links::ApiServer)).boxed_local()],
            Trial::Credentials => vec![on_worker(victim, Blow::Answer(401)).boxed_local()],
            Trial::Rights => vec![on_worker(victim, Blow::Answer(403)).boxed_local()],
            Trial::StoppedWatches => on_relays(Blow::HoldWatches)
                .into_iter()
                .chain([on_worker(victim, Blow::HoldWatches).boxed_local()])
                .collect(),
            Trial::RelaysKilled => on_relays(Blow::Kill),
            Trial::RelaysStalled => on_relays(Blow::Pause),
            Trial::RelaysLag => on_relays(Blow::HoldWatches),
            Trial::DeadWebhook | Trial::HangingWebhook => {
                let blow = if trial == Trial::DeadWebhook { Blow::Cut } else { Blow::Freeze };
                vec![on_webhook(blow(Links::All)).boxed_local(), on_worker(victim, Blow::Kill).boxed_local()]
            }
            Trial::AllCutOff => {
                let all = 0..self.fleet.workers().len();
                all.map(|index| on_worker(index, Blow::Cut(Links::ApiServer)).boxed_local()).collect()
            }
        };
        try_join_all(blows).await?;
        let served_after = served.await.unwrap_or_else(Timestamp::now).duration_since(began);
        Ok(Tried {
            trial,
            served_after_seconds: served_after.as_secs_f64(),
            bound_seconds: trial.bound().as_secs_f64(),
        })
    }

    /// Until the fleet is in charge, and every worker has its part and reads from a relay if there is one.
    pub async fn until_well(&self) -> Result<()> {
        let is_well = || async {
            let status = self.fleet.admin.status().await?;
            let ready = status.workers.iter().filter(|worker| worker.rest["state"] == "ready").count();
            let is_active = status.shards.iter().all(|shard| shard.state == "active");
            ensure!(
                is_active && ready == self.fleet.workers().len(),
                "{}",
                self.fleet.admin.run(&["status"]).await?
            );
            let all_usable = format!("\nbulkhead_usable_relays {}\n", self.fleet.relays().len());
            for worker in self.fleet.workers() {
                let metrics = worker.get("/metrics").await?;
                let is_relayed =
                    self.fleet.relays().is_empty() || !metrics.contains("\nbulkhead_relayed_feeds 0\n");
                ensure!(
                    is_relayed && metrics.contains(&all_usable),
                    "{} has not returned to the relays",
                    worker.name()
                );
            }
            Ok(())
        };
        until_within(RECOVERS_WITHIN, "the fleet is well", is_well).await
    }
}
