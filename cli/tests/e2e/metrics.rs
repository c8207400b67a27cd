//! Both engines' metrics after the same work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_testbed::Port;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Node;

use crate::harness::*;
use crate::storage;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(dashboards_find_stocks_families_and_queues).patient().since(34)]
}

/// Stock's families with these beginnings must exist, as must all that are stable or beta.
const COVERED: [&str; 11] = [
    "workqueue_",
    "kubernetes_",
    "job_controller_",
    "cronjob_controller_",
    "horizontal_pod_autoscaler_",
    "endpoint_slice_controller_",
    "pv_collector_",
    "attachdetach_",
    "storage_count_",
    "node_ipam_",
    "node_collector_",
];

const LEFT_OUT: [(&str, &[&str]); 4] = [
    (
        "they describe Go libraries that stock links",
        &[
            "apiserver_",
            "disabled_metrics",
            "hidden_metrics",
            "registered_metrics",
            "kubernetes_feature_enabled",
        ],
    ),
    (
        "they measure loops that are not there",
        &["node_collector_update_", "node_ipam_controller_cidrset_allocation_tries"],
    ),
    ("in OpenMetrics a counter's name ends in `_total`", &["endpoint_slice_controller_syncs"]),
    (
        "they are alpha, and `bulkhead_writes_total` counts the same writes",
        &[
            "job_controller_job_pods_creation",
            "endpoint_slice_controller_endpointslices_changed",
            "endpoint_slice_controller_changes",
        ],
    ),
];

const QUEUES_LEFT_OUT: [(&str, &[&str]); 2] = [
    ("they reload files", &["Dynamic"]),
    (
        "their keys are in the main queue of their controller",
        &[
            "daemonset-node-updates",
            "disruption_recheck",
            "stale_pod_disruption",
            "garbage_collector_attempt_to_orphan",
            "garbage_collector_graph_changes",
            "job_orphan_pod",
            "resource_quota_controller_resource_changes",
            "resourcequota_priority",
            "volumes",
        ],
    ),
];

/// After a takeover these are as they were under stock.
const SAME_STATE: [&str; 9] = [
    "endpoint_slice_controller_endpoints_desired",
    "endpoint_slice_controller_desired_endpoint_slices",
    "endpoint_slice_controller_num_endpoint_slices",
    "pv_collector_bound_pv_count",
    "pv_collector_bound_pvc_count",
    "pv_collector_total_pv_count",
    "attachdetach_controller_total_volumes",
    "storage_count_attachable_volumes_in_use",
    "node_ipam_controller_cirdset_max_cidrs",
];

/// And these grow alike from the same work.
const SAME_COUNT: [&str; 4] = [
    "job_controller_jobs_finished_total",
    "job_controller_job_pods_finished_total",
    "job_controller_pod_failures_handled_by_failure_policy_total",
    "cronjob_controller_job_creation_skew_duration_seconds_count",
];

/// Stock also counts the ranges that it took back after it had raced with itself, so the counts may differ.
const RELEASES: &str = "node_ipam_controller_cidrset_cidrs_releases_total";

type Labels = BTreeMap<String, String>;

/// The samples of one or more processes, summed.
#[derive(Default)]
struct Scrape {
    samples: BTreeMap<String, BTreeMap<Labels, f64>>,
    /// The families that are stable or beta.
    promised: Vec<String>,
}

impl Scrape {
    fn add(&mut self, text: &str) -> Result<()> {
        for line in text.lines() {
            if let Some(help) = line.strip_prefix("# HELP ") {
                let is_promised = help.contains("[STABLE]") || help.contains("[BETA]");
                self.promised.extend(help.split(' ').next().filter(|_| is_promised).map(String::from));
            } else if let Some((series, value)) = line.rsplit_once(' ').filter(|_| !line.starts_with('#')) {
                let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
                let pairs = labels.split("\",").filter_map(|pair| pair.split_once("=\""));
                let labels =
                    pairs.map(|(key, value)| (key.into(), value.trim_end_matches('"').into())).collect();
                *self.samples.entry(name.into()).or_default().entry(labels).or_default() +=
                    value.parse::<f64>()?;
            }
        }
        Ok(())
    }

    fn values(&self, name: &str) -> BTreeMap<&Labels, f64> {
        let series = self.samples.get(name).into_iter().flatten();
        series.filter(|(_, value)| **value != 0.0).map(|(labels, value)| (labels, *value)).collect()
    }

    fn label_names(&self, name: &str) -> Option<BTreeSet<&String>> {
        Some(self.samples.get(name)?.keys().flat_map(Labels::keys).collect())
    }

    fn agrees_with(&self, stock: &Self, names: &[&str]) -> Result<()> {
        for name in names {
            let (ours, theirs) = (self.values(name), stock.values(name));
            ensure!(!theirs.is_empty() && ours == theirs, "{name} is {ours:?}, and under stock {theirs:?}");
        }
        Ok(())
    }
}

/// Fails if something is missing without an excuse, or if an excuse is not needed.
fn are_excused(missing: &[&String], excuses: &[(&str, &[&str])]) -> Result<()> {
    let starts: Vec<_> = excuses.iter().flat_map(|(_, starts)| *starts).collect();
    let unexcused: Vec<_> =
        missing.iter().filter(|it| !starts.iter().any(|start| it.starts_with(**start))).collect();
    let needless: Vec<_> =
        starts.iter().filter(|start| !missing.iter().any(|it| it.starts_with(***start))).collect();
    ensure!(unexcused.is_empty() && needless.is_empty(), "missing: {unexcused:?}; not missing: {needless:?}");
    Ok(())
}

async fn work(cx: &Cx) -> Result<()> {
    let _driver = storage::start_driver(cx);
    let leaving = cx.add_node(NodeSpec::new("leaving").taint("leaving", "soon", "NoSchedule")).await?;
    storage::attached_pod(cx).await?;
    cx.create(deployment("web", 2)).await?;
    cx.create(service("web")).await?;
    cx.kubectl("autoscale deployment web --min=2 --max=3").await?;
    cx.create(job("good").steer(Steer::Exit(0))).await?;
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}});
    cx.create(job("bad").spec(json!({"podFailurePolicy": {"rules": [rule]}})).steer(Steer::Exit(42))).await?;
    cx.start_cron_job_once("yearly").await?;
    cx.wait_for_condition::<Job>("good", "Complete", "True").await?;
    cx.wait_for_condition::<Job>("bad", "Failed", "True").await?;
    cx.ready_pods("web", 2).await?;
    cx.ready_pods("yearly", 1).await?;
    cx.delete::<Node>(&leaving).await?;
    cx.settle().await
}

async fn dashboards_find_stocks_families_and_queues(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { faults: true, ..lab.cluster_options() }).await?;
    let port = Port::reserve()?;
    let flags = vec![
        format!("--secure-port={}", port.address().port()),
        "--bind-address=127.0.0.1".into(),
        format!("--tls-cert-file={}", cluster.pki.file("apiserver.crt")),
        format!("--tls-private-key-file={}", cluster.pki.file("apiserver.key")),
        "--authorization-always-allow-paths=/metrics,/metrics/slis,/healthz".into(),
    ];
    let engine = Stock::start(&cluster, StockOptions { flags, ..StockOptions::default() }).await?;
    let cx = lab.cx(&cluster, None, "first").await?;
    work(&cx).await?;
    let mut stock = Scrape::default();
    for path in ["/healthz", "/metrics", "/metrics/slis"] {
        stock.add(&cx.kubectl(&format!("get --raw {path} --server https://{}", port.address())).await?)?;
    }
    drop(engine);

    let engine = Arc::new(Engine::from(
        Fleet::start(&cluster, FleetOptions { workers: 2, ..lab.fleet_options() }).await?,
    ));
    let scrape = async || {
        let mut scrape = Scrape::default();
        for worker in engine.fleet()?.workers() {
            for path in ["/healthz", "/metrics", "/metrics/slis"] {
                scrape.add(&worker.get(path).await?)?;
            }
        }
        anyhow::Ok(scrape)
    };
    eventually("the gauges are as under stock", async || scrape().await?.agrees_with(&stock, &SAME_STATE))
        .await?;
    let before = scrape().await?;
    for name in SAME_COUNT {
        ensure!(
            before.samples.contains_key(name) && before.values(name).is_empty(),
            "{name} does not start at 0"
        );
    }
    work(&lab.cx(&cluster, Some(&engine), "second").await?).await?;
    eventually("the counters are as under stock", async || scrape().await?.agrees_with(&stock, &SAME_COUNT))
        .await?;

    eventually("the deleted node's range of each family is released", async || {
        let ours = Vec::from_iter(scrape().await?.values(RELEASES).into_values());
        ensure!(ours == [1.0, 1.0], "{ours:?}");
        Ok(())
    })
    .await?;

    let ours = scrape().await?;
    let is_covered = |name: &&String| {
        COVERED
            .iter()
            .copied()
            .chain(stock.promised.iter().map(String::as_str))
            .any(|it| name.starts_with(it))
    };
    // The build's labels are about Go.
    let differs = |name: &&String| match name.as_str() {
        "kubernetes_build_info" => !ours.samples.contains_key(*name),
        _ => ours.label_names(name) != stock.label_names(name),
    };
    are_excused(&stock.samples.keys().filter(is_covered).filter(differs).collect::<Vec<_>>(), &LEFT_OUT)?;
    let [theirs, ours] = [&stock, &ours].map(|it| {
        it.samples["workqueue_depth"].keys().map(|labels| &labels["name"]).collect::<BTreeSet<_>>()
    });
    are_excused(&theirs.difference(&ours).copied().collect::<Vec<_>>(), &QUEUES_LEFT_OUT)
}
