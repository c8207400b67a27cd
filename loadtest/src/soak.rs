//! Steady churn for a long time, under which memory must level off. No name is ever used twice, so whatever an engine
//! keeps for things that are gone adds up.

use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, Steer};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::allocated_bytes;
use crate::report::{Figures, Report, mebibytes, progress, row};
use crate::workload::{App, create, create_namespace, small_pod};

const REPLICAS: usize = 4;
const LASTING_NAMESPACE: &str = "lasting";
/// The run is divided into so many stretches, each with the mean of its samples.
const STRETCHES: usize = 10;
const SAMPLES_PER_STRETCH: usize = 30;
/// From the third last stretch to the last.
const MOST_GROWTH: f64 = 0.02;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// How long it runs
    #[arg(long, default_value_t = 30, value_parser = size())]
    minutes: usize,

    /// Milliseconds from one round to the next. A round makes and deletes a namespace, two Deployments and a Job
    #[arg(long, default_value_t = 3000, value_parser = size())]
    round_ms: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    arena.compare("soak", args, measure).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let (cluster, engine) = arena.start(contender, ClusterOptions::default()).await?;
    create_namespace(&cluster, LASTING_NAMESPACE).await?;
    let length = Duration::from_mins(args.minutes as u64);
    let churn = async {
        let (end, mut rounds) = (Instant::now() + length, 0);
        let mut pace = interval(Duration::from_millis(args.round_ms as u64));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while pace.tick().await < end {
            play_round(&cluster, rounds).await?;
            rounds += 1;
        }
        anyhow::Ok(rounds)
    };
    let (rounds, stretches) = tokio::try_join!(churn, sample(contender, &engine, length))?;
    engine.check()?;
    // Else it is the cluster that grows.
    let is_empty = || async {
        let pods = api::call(cluster.client(), "/api/v1/pods", Action::Get).await?;
        ensure!(pods["items"] == json!([]), "some are left");
        Ok(())
    };
    until("every pod is gone", is_empty).await?;

    let growth = stretches[STRETCHES - 1] / stretches[STRETCHES - 3] - 1.0;
    ensure!(growth <= MOST_GROWTH, "memory has not levelled off. MiB in each tenth: {stretches:.1?}");
    let mut rows = vec![
        row("rounds", rounds as f64, 0),
        row("memory's growth in the last fifth (%)", growth * 100.0, 1),
    ];
    let tenths =
        (1..).zip(stretches).map(|(tenth, memory)| row(format!("  memory, tenth {tenth} (MiB)"), memory, 1));
    rows.extend(tenths);
    Ok(Figures(rows))
}

/// The engine's mean memory in each stretch, in MiB.
async fn sample(contender: Contender, engine: &Engine, length: Duration) -> Result<Vec<f64>> {
    let count = STRETCHES * SAMPLES_PER_STRETCH;
    let (bar, mut samples) = (progress(contender, "churning", count)?, Vec::new());
    for _ in bar.wrap_iter(0..count) {
        tokio::time::sleep(length / count as u32).await;
        samples.push(mebibytes(allocated_bytes(engine)?.into_iter().sum()));
    }
    let mean = |stretch: &[f64]| stretch.iter().sum::<f64>() / stretch.len() as f64;
    Ok(samples.chunks(SAMPLES_PER_STRETCH).map(mean).collect())
}

async fn play_round(cluster: &Cluster, round: usize) -> Result<()> {
    let (client, name) = (cluster.client(), format!("round-{round}"));
    create_namespace(cluster, &name).await?;
    let app = |namespace: &str| App { replicas: REPLICAS, ..App::probe(namespace, &name) };
    let deployment_in = |namespace: &str| format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
    for namespace in [&name, LASTING_NAMESPACE] {
        app(namespace).expose(client).await?;
        app(namespace).deploy(client, &small_pod()).await?;
    }
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "task", "image": "example.com/task:v1"}]});
    let (key, value) = Steer::Exit(0).annotation();
    let template = json!({"metadata": {"annotations": {key: value}}, "spec": pod});
    let job =
        json!({"metadata": {"name": name}, "spec": {"ttlSecondsAfterFinished": 1, "template": template}});
    create(client, &format!("/apis/batch/v1/namespaces/{LASTING_NAMESPACE}/jobs"), &job).await?;
    for path in [deployment_in(&name), deployment_in(LASTING_NAMESPACE)] {
        let is_available = || async {
            ensure!(api::call(client, &path, Action::Get).await?["status"]["availableReplicas"] == REPLICAS);
            Ok(())
        };
        until(&format!("{path} is available"), is_available).await?;
    }
    let service = format!("/api/v1/namespaces/{LASTING_NAMESPACE}/services/{name}");
    for path in [format!("/api/v1/namespaces/{name}"), deployment_in(LASTING_NAMESPACE), service] {
        api::write(client, &path, Action::Delete(&json!({}))).await?;
    }
    Ok(())
}
