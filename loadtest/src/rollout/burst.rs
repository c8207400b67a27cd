//! The burst itself, which needs nothing but a client.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bulkhead_testbed::api::{Change, Slim, Unread, follow};
use indicatif::ProgressBar;
use kube::Client;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::meter::timed;
use crate::report::{Latency, Row, row};
use crate::tally::{Object, until_sum};
use crate::workload::{App, SELECTOR, for_all};

pub const TIME: &str = "time until all are Available (s)";
const PROBE_EVERY: Duration = Duration::from_secs(1);

pub struct Burst<'a> {
    pub client: &'a Client,
    pub apps: &'a [App],
    pub pod_spec: &'a Value,
}

impl Burst<'_> {
    /// Creates the Deployments, and returns once all their pods are available.
    pub async fn roll_out(&self, bar: &ProgressBar) -> Result<()> {
        let ours: HashSet<_> = self.apps.iter().map(|app| (&app.namespace, &app.name)).collect();
        let available = |it: &Object| match ours.contains(&(&it.metadata.namespace, &it.metadata.name)) {
            true => it.status.available_replicas,
            false => 0,
        };
        let (path, hidden) = (format!("/apis/apps/v1/deployments?{SELECTOR}"), ProgressBar::hidden());
        let pods = self.apps.iter().map(|app| app.replicas).sum();
        tokio::try_join!(
            for_all(self.apps, &hidden, async |app| app.deploy(self.client, self.pod_spec).await),
            until_sum(self.client, &path, pods, bar, available),
        )?;
        Ok(())
    }

    /// Times the rollout, and what a tenant in the namespace `quiet` sees meanwhile.
    pub async fn measure(&self, quiet: &str, bar: &ProgressBar, limit: Duration) -> Result<Vec<Row>> {
        let over = CancellationToken::new();
        let burst = async {
            let _over = over.drop_guard_ref();
            let seconds = timed(limit, self.roll_out(bar)).await;
            seconds.with_context(|| format!("{} pods became available", bar.position()))
        };
        let probes = async {
            let latencies = tokio::time::timeout(2 * limit, self.probe(quiet, &over)).await;
            latencies.context("the quiet tenant never got its pods")?
        };
        let (seconds, latency) = tokio::try_join!(burst, probes)?;
        Ok(vec![
            row(TIME, seconds, 1),
            row("quiet tenant, p99 (s)", latency.p99, 2),
            row("  quiet tenant, median (s)", latency.p50, 2),
            row("  quiet tenant, samples", latency.samples as f64, 0),
        ])
    }

    /// Creates a one-pod Deployment at a fixed pace until the burst is over, and times each until its pod
    /// exists. Waiting for one before sending the next would sample the slow times least.
    async fn probe(&self, namespace: &str, over: &CancellationToken) -> Result<Latency> {
        let (arrivals, mut arrived) = watch::channel(HashMap::new());
        let on_change = move |change: Change<Slim<Unread, Unread>>| {
            let pods = match change {
                Change::Listed(all) => all,
                Change::Updated(one) | Change::Deleted(one) => vec![one],
            };
            for app in pods.into_iter().filter_map(|mut pod| pod.metadata.labels.remove("app")) {
                arrivals.send_modify(|seen| {
                    seen.entry(app).or_insert_with(Instant::now);
                });
            }
        };
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let _watch = AbortOnDropHandle::new(tokio::spawn(follow(self.client.clone(), path, on_change)));

        let mut sent = Vec::new();
        // The first probe is sent once the burst is under way, and even if that is already over.
        let mut pace = tokio::time::interval_at(tokio::time::Instant::now() + PROBE_EVERY / 2, PROBE_EVERY);
        loop {
            tokio::select! {
                _ = pace.tick() => {}
                () = over.cancelled(), if !sent.is_empty() => break,
            }
            let name = format!("probe-{}", sent.len());
            sent.push((name.clone(), Instant::now()));
            App::probe(namespace, &name).deploy(self.client, self.pod_spec).await?;
        }
        let arrived = arrived.wait_for(|seen| sent.iter().all(|(name, _)| seen.contains_key(name))).await?;
        Ok(Latency::of(sent.iter().map(|(name, at)| arrived[name] - *at).collect()))
    }
}
