//! How long `diff` and `explain` take on a large cluster, and what a tenant notices meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bulkhead_testbed::engine::canary;
use bulkhead_testbed::{Cluster, Fleet};

use crate::report::{Row, row};

const CALM_SAMPLES: usize = 10;

pub async fn measure(
    cluster: &Cluster,
    fleet: &Fleet,
    namespace: &str,
    deployment: &str,
) -> Result<Vec<Row>> {
    let repair = async || {
        let began = Instant::now();
        canary::round_trip(cluster.client(), namespace).await.map(|_| began.elapsed())
    };
    let (mut calm, mut meanwhile) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..CALM_SAMPLES {
        calm = calm.max(repair().await?);
    }
    let look = async {
        let began = Instant::now();
        let diff = fleet.admin.diff(&[]).await?;
        ensure!(diff.count() == 0 && diff.unjudged.is_empty(), "the cluster has settled, and yet: {diff:?}");
        let diffed = began.elapsed();
        fleet.admin.explain(namespace, &format!("deploy/{deployment}")).await?;
        Ok([diffed, began.elapsed() - diffed])
    };
    let keep_repairing = async {
        loop {
            match repair().await {
                Ok(took) => meanwhile = meanwhile.max(took),
                Err(error) => return error,
            }
        }
    };
    let [diff, explain] = tokio::select! {
        took = look => took?,
        error = keep_repairing => return Err(error),
    };
    Ok(vec![
        row("  diff (s)", diff.as_secs_f64(), 2),
        row("  explain (s)", explain.as_secs_f64(), 2),
        row("  a tenant's slowest repair meanwhile (s)", meanwhile.as_secs_f64(), 2),
        row("  and before (s)", calm.as_secs_f64(), 2),
    ])
}
