//! A fresh cluster with one engine, on which many scripts are played side by side.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_proto::insight::PlannedWrite;
use bulkhead_testbed::api::{self, Action, follow};
use bulkhead_testbed::engine::canary;
use bulkhead_testbed::wait::until;
use bulkhead_testbed::{
    Cluster, ClusterOptions, CsiDriver, Engine, Fleet, FleetOptions, KubeletOptions, Mock, NodeSpec, Stock,
    StockOptions,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::catalog::Catalog;
use super::ledger::Ledger;
use super::timers::NODE_GRACE;
use crate::arena::{Contender, start_fleet};

/// The webhook is called for namespaces in which this label is `true`.
pub const WEBHOOK_LABEL: &str = "example.com/webhook";
const DRIVER: &str = "csi.example.com";
const WIDGETS_API: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com";
const PULSE: Duration = Duration::from_millis(150);
/// How soon an engine with room for more work answers a pulse.
const BRISK: Duration = Duration::from_millis(200);
const FEWEST_AT_ONCE: usize = 16;

pub struct Stage<'a> {
    pub catalog: &'a Catalog,
    pub ledger: Arc<Mutex<Ledger>>,
    pub engine: Engine,
    /// Beside stock.
    observer: Option<Fleet>,
    /// Two moves of one shard at once would fail each other.
    moving: tokio::sync::Mutex<()>,
    beginning: tokio::sync::Mutex<()>,
    brisk_pulse: Notify,
    _props: (JoinSet<()>, CsiDriver, Mock),
    pub cluster: Arc<Cluster>,
}

impl<'a> Stage<'a> {
    pub async fn set_up(
        dir: &Path,
        catalog: &'a Catalog,
        contender: Contender,
        fleet: FleetOptions,
    ) -> Result<Self> {
        let cluster = Cluster::start(dir, cluster_options()).await?;
        let (client, ledger) = (cluster.client(), Arc::new(Mutex::new(Ledger::default())));
        cluster.kubelets.add_node(&NodeSpec::new("common").label("pool", "common")).await?;
        let webhook = refusing_webhook(&cluster, ledger.clone())?;
        for (path, manifest) in fixtures(catalog, &webhook) {
            api::write(client, path, Action::Create(&manifest)).await.context(path)?;
        }
        until("widgets are served", || widgets_are_served(&cluster, true)).await?;

        let mut watches = JoinSet::new();
        for plural in catalog.kinds.keys() {
            let (path, plural, ledger) = (catalog.collection(plural, "")?, plural.clone(), ledger.clone());
            watches
                .spawn(follow(client.clone(), path, move |change| ledger.lock().on_change(&plural, change)));
        }
        let (engine, observer) = match contender {
            Contender::Bulkhead => (start_fleet(&cluster, fleet).await?.into(), None),
            _ => {
                let stock = Stock::start(&cluster, StockOptions::default()).await?;
                let observer =
                    Fleet::spawn(&cluster, FleetOptions { workers: 1, relays: 0, ..fleet }.observing())
                        .await?;
                until("the observer has listed its shards", || observer.admin.diff(&[])).await?;
                (stock.into(), Some(observer))
            }
        };
        let (moving, beginning, brisk_pulse) = Default::default();
        let props = (watches, CsiDriver::start(client, DRIVER), webhook);
        Ok(Self { catalog, ledger, engine, observer, moving, beginning, brisk_pulse, _props: props, cluster })
    }

    /// An overloaded engine is late, which looks like a difference. So plays begin one by one, each after a brisk pulse,
    /// unless a slow machine would then be left with next to none.
    pub async fn wait_for_room(&self) {
        let _turn = self.beginning.lock().await;
        let at_work =
            || self.ledger.lock().pages.values().filter(|page| page.stirred.0.elapsed() < NODE_GRACE).count();
        while at_work() >= FEWEST_AT_ONCE {
            if timeout(PULSE, self.brisk_pulse.notified()).await.is_ok() {
                return;
            }
        }
    }

    pub async fn watch_engine(&self) -> Result<Infallible> {
        loop {
            self.engine.check()?;
            sleep(PULSE).await;
        }
    }

    /// Keeps proving that the engine is at work, and reads the audit log meanwhile.
    pub async fn feel_pulse(&self) -> Result<Infallible> {
        let mut audit = self.cluster.audit_log()?;
        loop {
            let began = Instant::now();
            canary::round_trip(self.cluster.client(), "kube-public").await?;
            if began.elapsed() < BRISK {
                self.brisk_pulse.notify_one();
            }
            let writes = audit.read_new()?;
            {
                let mut ledger = self.ledger.lock();
                writes.iter().for_each(|write| ledger.on_write(write));
                ledger.pulses += 1;
            }
            sleep(PULSE).await;
        }
    }

    /// Pointed at a Service that does not exist, the API answers 503 and its objects stay stored.
    pub async fn serve_widgets(&self, is_served: bool) -> Result<()> {
        let service = (!is_served).then(|| json!({"namespace": "default", "name": "missing"}));
        let patch = json!({
            "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
            "spec": {"service": service},
        });
        api::write(self.cluster.client(), WIDGETS_API, Action::MergePatch(&patch)).await?;
        until("the API of widgets has come or gone", || widgets_are_served(&self.cluster, is_served)).await
    }

    /// Under stock, what Bulkhead would write in a namespace, without the names that chance gives.
    pub async fn takeover(&self, namespace: &str) -> Result<Vec<String>> {
        let Some(observer) = &self.observer else { return Ok(Vec::new()) };
        let diff =
            until("the observer gives a diff", || async { observer.admin.diff(&["-n", namespace]).await })
                .await?;
        let line = |it: PlannedWrite| {
            format!("{} {} ({}) {}", it.verb, it.resource, it.controller, it.fields.join(" "))
        };
        Ok(BTreeSet::from_iter(diff.writes.into_iter().map(line)).into_iter().collect())
    }

    pub fn runs_stock(&self) -> bool {
        matches!(self.engine, Engine::Stock(_))
    }

    pub async fn move_shard(&self, namespace: &str, duty: Option<&str>) -> Result<()> {
        let Engine::Bulkhead(fleet) = &self.engine else { return Ok(()) };
        let _turn = self.moving.lock().await;
        let Some(duty) = duty else { return fleet.move_namespace(namespace).await.map(drop) };
        let attempt = || async {
            let status = fleet.admin.status().await?;
            let shard =
                status.shards.iter().find(|shard| shard.id.ends_with(duty)).context("it has no shard")?;
            fleet.admin.move_away(&shard.id, &status).await.map(drop)
        };
        until(&format!("the duty {duty} has moved"), attempt).await
    }
}

async fn widgets_are_served(cluster: &Cluster, expected: bool) -> Result<()> {
    let reply = api::call(cluster.client(), "/apis/example.com/v1/widgets?limit=1", Action::Get).await;
    ensure!(reply.is_ok() == expected, "a list gives {:?}", reply.map(drop));
    Ok(())
}

fn cluster_options() -> ClusterOptions {
    let engine_flags = [
        &format!("--node-monitor-grace-period={}s", NODE_GRACE.as_secs()),
        "--node-monitor-period=500ms",
        "--node-eviction-rate=100",
        "--horizontal-pod-autoscaler-sync-period=1s",
        "--pvclaimbinder-sync-period=1s",
        "--resource-quota-sync-period=1s",
    ];
    ClusterOptions {
        nodes: 0,
        kubelets: KubeletOptions { heartbeat: NODE_GRACE / 3, ..KubeletOptions::default() },
        audit: true,
        engine_flags: engine_flags.map(String::from).into(),
        ..ClusterOptions::default()
    }
}

/// Refuses to the controllers what a play has asked it to.
fn refusing_webhook(cluster: &Cluster, ledger: Arc<Mutex<Ledger>>) -> Result<Mock> {
    Mock::admission(cluster, move |request| {
        let text =
            |pointer: &str| request.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let is_controller = text("/userInfo/username").starts_with("system:serviceaccount:kube-system:");
        let asked = (text("/operation"), text("/resource/resource"));
        let is_refused =
            ledger.lock().pages.get(&text("/namespace")).is_some_and(|it| it.refusals.contains(&asked));
        if is_controller && is_refused { Err("the script says so".into()) } else { Ok(Vec::new()) }
    })
}

/// What all plays share, with the path at which each is created.
fn fixtures(catalog: &Catalog, webhook: &Mock) -> [(&'static str, Value); 3] {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let widgets = json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let class = json!({"metadata": {"name": "common"}, "provisioner": DRIVER, "allowVolumeExpansion": true});
    let resources: Vec<_> = catalog.kinds.keys().collect();
    let webhooks = json!({
        "metadata": {"name": "refusals"},
        "webhooks": [{
            "name": "refusals.example.com", "clientConfig": webhook.client_config(),
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {WEBHOOK_LABEL: "true"}},
            "rules": [{
                "operations": ["*"], "scope": "Namespaced", "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources,
            }],
        }],
    });
    [
        ("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widgets),
        ("/apis/storage.k8s.io/v1/storageclasses", class),
        ("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", webhooks),
    ]
}
