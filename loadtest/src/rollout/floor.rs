//! The least that a rollout can take: the same pods, created directly, with no controllers running.

use anyhow::Result;
use bulkhead_testbed::Cluster;
use indicatif::ProgressBar;
use serde_json::json;

use super::args::{Args, Shape};
use super::burst;
use crate::arena::Arena;
use crate::contender::Contender;
use crate::meter::timed;
use crate::report::{Figures, progress, row};
use crate::tally::until_sum;
use crate::workload::{App, SELECTOR, create, for_all, small_pod, teams};

pub async fn measure(arena: &Arena, args: &Args) -> Result<Figures> {
    let Shape { deployments, replicas, namespaces } = args.shape;
    let (namespaces, hidden) = (teams(namespaces), ProgressBar::hidden());
    let apps = App::spread(deployments, replicas, &namespaces);
    let bar = progress(Contender::Floor, "ready pods", args.shape.pods())?;
    let cluster = Cluster::start(&arena.dir(Contender::Floor), args.cluster()).await?;
    let client = cluster.client();
    for_all(&namespaces, &hidden, async |name| {
        create(client, "/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
        let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
        create(client, &accounts, &json!({"metadata": {"name": "default"}})).await
    })
    .await?;
    for_all(&apps, &hidden, async |app| app.create_service(&cluster).await).await?;

    let pods: Vec<_> = (0..replicas).flat_map(|serial| apps.iter().map(move |app| (app, serial))).collect();
    let create_all = for_all(&pods, &hidden, async |(app, serial)| {
        let metadata = json!({"name": format!("{}-{serial}", app.name), "labels": app.labels()});
        let path = format!("/api/v1/namespaces/{}/pods", app.namespace);
        create(client, &path, &json!({"metadata": metadata, "spec": small_pod()})).await
    });
    // A watch of all pods would cost the apiserver what no other run pays, so it starts late and is narrowed.
    let all_run = async {
        create_all.await?;
        let pending = format!("/api/v1/pods?{SELECTOR}&fieldSelector=status.phase%21%3DRunning");
        until_sum(client, &pending, 0, &bar, |pod| usize::from(!pod.status.is_ready())).await
    };
    let before = cluster.apiserver.process.usage()?.cpu;
    let seconds = timed(arena.limit(), all_run).await?;
    let cpu = cluster.apiserver.process.usage()?.cpu - before;
    Ok(Figures(vec![row(burst::TIME, seconds, 1), row("apiserver CPU (s)", cpu.as_secs_f64(), 1)]))
}
