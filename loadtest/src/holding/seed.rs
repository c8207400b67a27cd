//! Fills a cluster quickly: stock, the scheduler and a kubelet make one real namespace, and its stored bytes are
//! copied in etcd. Names and UIDs are replaced by others of the same length, which keeps the protobuf valid.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::{Cluster, ClusterOptions, Stock, StockOptions};
use etcd_client::GetOptions;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Value, json};

use crate::contender::Contender;
use crate::meter::{timed, until_calm};
use crate::report::progress;
use crate::rollout::burst::Burst;
use crate::workload::{App, create, create_namespace, for_all};
use crate::writes::Writes;

/// Ends the names of the original namespace and of its Deployments.
const ORIGINAL: &str = "-00000";
const ORIGINAL_NODE: &str = "node-0001";
const MOST_REPLICAS: usize = 25;

/// Returns the cluster, with no engine running, and its namespaces.
pub async fn cluster(dir: &Path, size: Size, limit: Duration) -> Result<(Arc<Cluster>, Vec<String>)> {
    // The copied nodes have no kubelets, which would each report on every pod again.
    let engine_flags = vec!["--node-monitor-grace-period=24h".into()];
    let options = ClusterOptions { nodes: 1, audit: true, engine_flags, ..ClusterOptions::default() };
    let bar = progress(Contender::TunedStock, "filling the cluster", size.namespaces)?;
    let cluster = Cluster::start(dir, options).await?;
    let stock = Stock::start(&cluster, StockOptions::default()).await?;
    let namespaces: Vec<_> = (0..size.namespaces).map(|copy| format!("team{}", suffix(copy))).collect();
    create_namespace(&cluster, &namespaces[0]).await?;
    let app = |index: usize| App {
        namespace: namespaces[0].clone(),
        name: format!("app{index}{ORIGINAL}"),
        replicas: MOST_REPLICAS.min(size.pods_each - index * MOST_REPLICAS),
        role: "workload",
    };
    let apps: Vec<_> = (0..size.pods_each.div_ceil(MOST_REPLICAS)).map(app).collect();
    let burst = Burst { client: cluster.client(), apps: &apps, pod_spec: &realistic_pod() };
    timed(limit, burst.roll_out(&ProgressBar::hidden())).await?;
    cluster
        .processes()
        .filter(|process| process.name() == "kube-scheduler")
        .for_each(|process| process.kill());
    copy_node(&cluster, size.nodes).await?;
    Writes::until_quiet(&mut cluster.audit_log()?, limit, |_| true).await?;
    drop(stock);

    let etcd = etcd_client::Client::connect(cluster.etcd.urls(), None).await?.kv_client();
    let keys = etcd
        .clone()
        .max_decoding_message_size(usize::MAX)
        .get("/registry/", Some(GetOptions::new().with_prefix()))
        .await?;
    let is_original = |key: &str| key.contains(&namespaces[0]) && !key.starts_with("/registry/events/");
    let originals: Vec<_> =
        keys.kvs().iter().filter(|stored| stored.key_str().is_ok_and(is_original)).collect();
    for_all(&Vec::from_iter(1..size.namespaces), &bar, async |&copy| {
        for (index, original) in originals.iter().enumerate() {
            let node = node_name((copy * originals.len() + index) % size.nodes);
            let [key, value] = [original.key(), original.value()].map(|bytes| renamed(bytes, copy, &node));
            etcd.clone().put(key, value, None).await?;
        }
        Ok(())
    })
    .await?;
    until_calm(&cluster, None, limit).await?;

    let page = api::call(cluster.client(), "/api/v1/pods?limit=1", Action::Get).await?;
    let pods = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize + 1;
    ensure!(pods == size.namespaces * size.pods_each, "the apiserver counts {pods} pods");
    bar.suspend(|| eprintln!("{pods} pods of {} bytes as JSON", page["items"][0].to_string().len()));
    Ok((cluster, namespaces))
}

async fn copy_node(cluster: &Cluster, count: usize) -> Result<()> {
    let client = cluster.client();
    let original = api::call(client, &format!("/api/v1/nodes/{ORIGINAL_NODE}"), Action::Get).await?;
    let bare = json!({"metadata": {"name": ORIGINAL_NODE, "labels": original["metadata"]["labels"]}, "status": original["status"]});
    let bare = bare.to_string();
    for_all(&Vec::from_iter(0..count), &ProgressBar::hidden(), async |&index| {
        let node =
            serde_json::from_str(&bare.replace(ORIGINAL_NODE, &node_name(index))).context("a node's JSON")?;
        create(client, "/api/v1/nodes", &node).await
    })
    .await
}

fn suffix(copy: usize) -> String {
    format!("-{copy:05}")
}

fn node_name(index: usize) -> String {
    format!("copy-{index:04}")
}

fn renamed(original: &[u8], copy: usize, node: &str) -> Vec<u8> {
    let (mut bytes, suffix, uid_start) = (original.to_vec(), suffix(copy), format!("{copy:08x}"));
    for at in 0..original.len() {
        let rest = &original[at..];
        let replacement = match rest[0] {
            b'-' if rest.starts_with(ORIGINAL.as_bytes()) => &suffix,
            b'n' if rest.starts_with(ORIGINAL_NODE.as_bytes()) => node,
            _ if starts_with_uid(rest) => &uid_start,
            _ => continue,
        };
        bytes[at..at + replacement.len()].copy_from_slice(replacement.as_bytes());
    }
    bytes
}

fn starts_with_uid(bytes: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| {
        if matches!(at, 8 | 13 | 18 | 23) { *byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    bytes.get(..36).is_some_and(|uid| uid[8] == b'-' && uid.iter().enumerate().all(fits))
}

/// A server with a sidecar, settings, probes and volumes.
pub fn realistic_pod() -> Value {
    let variable = |name: &str| json!({"name": name, "value": format!("{}.shop.svc.cluster.local:8080", name.to_lowercase())});
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 5});
    json!({
        "containers": [
            {
                "name": "server",
                "image": "example.com/shop/server:v1.42.7",
                "args": ["--listen=:8080", "--config=/etc/server/config.yaml"],
                "env": (["CART", "CATALOG", "PAYMENT", "SHIPPING", "TRACING"].map(variable)),
                "ports": [{"name": "http", "containerPort": 8080}],
                "readinessProbe": probe,
                "livenessProbe": probe,
                "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
                "volumeMounts": [{"name": "config", "mountPath": "/etc/server"}],
            },
            {
                "name": "exporter",
                "image": "example.com/shop/exporter:v3.1.0",
                "ports": [{"name": "metrics", "containerPort": 9090}],
                "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
            },
        ],
        "volumes": [{"name": "config", "configMap": {"name": "server"}}],
    })
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub namespaces: usize,
    pub pods_each: usize,
    pub nodes: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_its_own_names_and_uids_at_the_same_length() {
        let original = b"\x0ateam-00000$a1b2c3d4-1111-4222-8333-444455556666 app0-00000-abcde node-0001 v1";
        let expected = b"\x0ateam-00026$0000001a-1111-4222-8333-444455556666 app0-00026-abcde copy-0007 v1";
        assert_eq!(renamed(original, 26, &node_name(7)), expected);
    }
}
