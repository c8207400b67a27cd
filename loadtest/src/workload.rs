//! The objects that benchmarks create, and the check that they ended up right.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action, Meta, Slim, Unread};
use bulkhead_testbed::wait::until;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::{Value, json};

/// On the objects of the measured workload, and not on probes.
pub const SELECTOR: &str = "labelSelector=loadtest%3Dworkload";
const CREATES_IN_FLIGHT: usize = 32;

/// A Deployment and its Service.
pub struct App {
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// The value of the label `loadtest`.
    pub role: &'static str,
}

impl App {
    pub async fn create_service(&self, cluster: &Cluster) -> Result<()> {
        let service = json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {"selector": {"app": self.name}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]},
        });
        create(cluster, &format!("/api/v1/namespaces/{}/services", self.namespace), &service).await
    }

    pub async fn create_deployment(&self, cluster: &Cluster) -> Result<()> {
        let container = json!({
            "name": "server",
            "image": "example.com/server:v1",
            "ports": [{"name": "http", "containerPort": 8080}],
            "env": [{"name": "PORT", "value": "8080"}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
            "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
        });
        let deployment = json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": {"app": self.name}},
                "template": {"metadata": {"labels": self.labels()}, "spec": {"containers": [container]}},
            },
        });
        create(cluster, &format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace), &deployment)
            .await
    }

    fn labels(&self) -> Value {
        json!({"app": self.name, "loadtest": self.role})
    }
}

async fn create(cluster: &Cluster, path: &str, object: &Value) -> Result<()> {
    api::write(cluster.client(), path, Action::Create(object))
        .await
        .with_context(|| format!("cannot create in {path}"))
}

/// `team-00`, `team-01` and so on: names as people choose them, whose hashes lie close together.
pub fn teams(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("team-{index:02}")).collect()
}

pub async fn create_namespaces(cluster: &Cluster, names: &[String]) -> Result<()> {
    for_all(names, &ProgressBar::hidden(), async |name| create_namespace(cluster, name).await).await
}

/// Returns once pods can be admitted there.
pub async fn create_namespace(cluster: &Cluster, name: &str) -> Result<()> {
    create(cluster, "/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
    let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
    let exists = || async { Ok(api::call(cluster.client(), &account, Action::Get).await.map(drop)?) };
    until(&format!("{name} has its default account"), exists).await
}

/// Does `work` for every item, a bounded number at a time.
pub async fn for_all<T>(items: &[T], bar: &ProgressBar, work: impl AsyncFn(&T) -> Result<()>) -> Result<()> {
    let results = stream::iter(items).map(|item| work(item)).buffer_unordered(CREATES_IN_FLIGHT);
    results.inspect_ok(|()| bar.inc(1)).try_collect().await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(rename = "podIP")]
    ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoints {
    metadata: Meta,
    subsets: Vec<Subset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subset {
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    ip: String,
}

#[derive(Deserialize)]
struct Slice {
    metadata: Meta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Vec<String>,
    conditions: BTreeMap<String, bool>,
}

/// Strings by namespace and app.
#[derive(Default)]
struct ByApp(BTreeMap<(String, String), Vec<String>>);

impl ByApp {
    fn add(&mut self, of: &Meta, items: impl IntoIterator<Item = String>) {
        let app = of.labels.get("app").cloned().unwrap_or_default();
        let all = self.0.entry((of.namespace.clone(), app)).or_default();
        all.extend(items);
        all.sort();
    }

    fn of(&self, app: &App) -> &[String] {
        self.0.get(&(app.namespace.clone(), app.name.clone())).map_or(&[], Vec::as_slice)
    }
}

/// Requires of each app one ReplicaSet, exactly its pods, and exactly those ready in Endpoints and slices.
pub async fn check_end_state(cluster: &Cluster, apps: &[App]) -> Result<()> {
    let client = cluster.client();
    let (mut sets, mut pods, mut endpoints, mut slices) = <(ByApp, ByApp, ByApp, ByApp)>::default();
    for set in api::list::<Slim<Unread, Unread>>(client, &format!("/apis/apps/v1/replicasets?{SELECTOR}"))
        .await?
        .items
    {
        sets.add(&set.metadata, [set.metadata.name.clone()]);
    }
    for pod in api::list::<Slim<Unread, PodStatus>>(client, &format!("/api/v1/pods?{SELECTOR}")).await?.items
    {
        pods.add(&pod.metadata, [pod.status.ip]);
    }
    for one in api::list::<Endpoints>(client, &format!("/api/v1/endpoints?{SELECTOR}")).await?.items {
        endpoints
            .add(&one.metadata, one.subsets.into_iter().flat_map(|subset| subset.addresses).map(|it| it.ip));
    }
    for slice in api::list::<Slice>(client, &format!("/apis/discovery.k8s.io/v1/endpointslices?{SELECTOR}"))
        .await?
        .items
    {
        let ready =
            slice.endpoints.into_iter().flatten().filter(|it| it.conditions.get("ready") == Some(&true));
        slices.add(&slice.metadata, ready.flat_map(|endpoint| endpoint.addresses));
    }
    for app in apps {
        let (name, ips) = (format!("{}/{}", app.namespace, app.name), pods.of(app));
        ensure!(sets.of(app).len() == 1, "{name} has the ReplicaSets {:?}", sets.of(app));
        let distinct = ips.iter().collect::<BTreeSet<_>>().len();
        ensure!(ips.len() == app.replicas && distinct == app.replicas, "{name} has pods at {ips:?}");
        ensure!(endpoints.of(app) == ips, "{name} has pods at {ips:?} but Endpoints {:?}", endpoints.of(app));
        ensure!(slices.of(app) == ips, "{name} has pods at {ips:?} but slices with {:?}", slices.of(app));
    }
    Ok(())
}
