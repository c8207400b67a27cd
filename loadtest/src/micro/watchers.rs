//! What one more watcher costs for each pod event, by encoding and by version of HTTP.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::{Cluster, Usage};
use futures::future::try_join_all;
use http::Version;
use serde_json::json;

use super::formats::{FORMATS, read_events};
use crate::report::{Row, row};

/// Enough for the watchers to outweigh the writes, whose cost is measured alone and subtracted.
const WATCHERS: usize = 100;
const CHANGES: usize = 200;

pub async fn costs(cluster: &Cluster) -> Result<Vec<Row>> {
    let alone = round(cluster, 0, "", Version::HTTP_11).await?;
    let mut rows = Vec::new();
    for (format, accept) in FORMATS {
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let watched = round(cluster, WATCHERS, accept, version).await?;
            for (who, (watched, alone)) in
                ["apiserver", "reader"].into_iter().zip(watched.into_iter().zip(alone))
            {
                let each = watched.saturating_sub(alone).as_secs_f64() * 1e6 / (WATCHERS * CHANGES) as f64;
                rows.push(row(format!("{who} per event and watcher: {format}, {version:?} (µs)"), each, 0));
            }
        }
    }
    Ok(rows)
}

/// The CPU time of the apiserver and of this process, while one pod changes again and again.
async fn round(
    cluster: &Cluster,
    watchers: usize,
    accept: &'static str,
    version: Version,
) -> Result<[Duration; 2]> {
    let page = api::call(cluster.client(), "/api/v1/pods?limit=1", Action::Get).await?;
    let text = |pointer| page.pointer(pointer).and_then(|it| it.as_str()).context("the cluster has no pod");
    let (namespace, name) = (text("/items/0/metadata/namespace")?, text("/items/0/metadata/name")?);
    let watch = format!("/api/v1/pods?watch=true&resourceVersion={}", text("/metadata/resourceVersion")?);

    // Each has a connection of its own, as each worker does.
    let open = async |_| {
        let request = cluster.apiserver.get(&watch, version)?.header(http::header::ACCEPT, accept);
        let reply = request.send().await?.error_for_status()?;
        ensure!(reply.version() == version, "the apiserver answered in {:?}", reply.version());
        Ok(reply)
    };
    let replies = try_join_all((0..watchers).map(open)).await?;
    let cpu = || anyhow::Ok([cluster.apiserver.process.usage()?.cpu, Usage::of(std::process::id())?.cpu]);

    let before = cpu()?;
    let readers: Vec<_> =
        replies.into_iter().map(|reply| tokio::spawn(read_events(reply, accept, CHANGES, drop))).collect();
    for change in 0..CHANGES {
        let patch = json!({"metadata": {"annotations": {"change": change.to_string()}}});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        api::write(cluster.client(), &path, Action::MergePatch(&patch)).await?;
    }
    try_join_all(readers).await?.into_iter().collect::<Result<()>>()?;
    let after = cpu()?;
    Ok([0, 1].map(|process| after[process] - before[process]))
}
