//! The objects that benchmarks create.

mod end_state;

use anyhow::{Context, Result};
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use kube::Client;
use serde_json::{Value, json};

pub use self::end_state::{check_apps, check_end_state, ready_in_slices};

/// On the objects of the measured workload, and not on probes.
pub const SELECTOR: &str = "labelSelector=loadtest%3Dworkload";
/// What a simulated node has room for.
pub const PODS_PER_NODE: usize = 1000;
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
    /// Takes turns over the namespaces.
    pub fn spread(count: usize, replicas: usize, namespaces: &[String]) -> Vec<Self> {
        let app = |(index, namespace): (usize, &String)| Self {
            namespace: namespace.clone(),
            name: format!("app-{index}"),
            replicas,
            role: "workload",
        };
        namespaces.iter().cycle().take(count).enumerate().map(app).collect()
    }

    pub fn probe(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), replicas: 1, role: "probe" }
    }

    pub async fn create_service(&self, cluster: &Cluster) -> Result<()> {
        self.expose(cluster.client()).await
    }

    pub async fn create_deployment(&self, cluster: &Cluster) -> Result<()> {
        self.deploy(cluster.client(), &small_pod()).await
    }

    pub async fn expose(&self, client: &Client) -> Result<()> {
        let service = json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {"selector": {"app": self.name}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]},
        });
        create(client, &format!("/api/v1/namespaces/{}/services", self.namespace), &service).await
    }

    pub async fn deploy(&self, client: &Client, pod_spec: &Value) -> Result<()> {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace);
        create(client, &path, &self.manifest(pod_spec)).await
    }

    /// Fits a Deployment and a ReplicaSet.
    pub fn manifest(&self, pod_spec: &Value) -> Value {
        json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": {"app": self.name}},
                "template": {"metadata": {"labels": self.labels()}, "spec": pod_spec},
            },
        })
    }

    pub fn labels(&self) -> Value {
        json!({"app": self.name, "loadtest": self.role})
    }
}

/// The spec of most benchmarks' pods.
pub fn small_pod() -> Value {
    json!({"containers": [{
        "name": "server",
        "image": "example.com/server:v1",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "PORT", "value": "8080"}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
    }]})
}

pub async fn create(client: &Client, path: &str, object: &Value) -> Result<()> {
    api::write(client, path, Action::Create(object)).await.with_context(|| format!("cannot create in {path}"))
}

/// `team-00`, `team-01` and so on: names as people choose them, whose hashes lie close together.
pub fn teams(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("team-{index:02}")).collect()
}

pub async fn create_namespaces(cluster: &Cluster, names: &[String]) -> Result<()> {
    for_all(names, &ProgressBar::hidden(), async |name| create_namespace(cluster, name).await).await
}

pub async fn create_namespace(cluster: &Cluster, name: &str) -> Result<()> {
    make_namespace(cluster.client(), name, json!({})).await
}

/// Returns once pods can be admitted there.
pub async fn make_namespace(client: &Client, name: &str, labels: Value) -> Result<()> {
    create(client, "/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).await?;
    let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
    let exists = || async { Ok(api::call(client, &account, Action::Get).await.map(drop)?) };
    until(&format!("{name} has its default account"), exists).await
}

/// Does `work` for every item, a bounded number at a time.
pub async fn for_all<T>(items: &[T], bar: &ProgressBar, work: impl AsyncFn(&T) -> Result<()>) -> Result<()> {
    let results = stream::iter(items).map(|item| work(item)).buffer_unordered(CREATES_IN_FLIGHT);
    results.inspect_ok(|()| bar.inc(1)).try_collect().await
}
