//! A scenario's handle on its namespace and its cluster.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::api::{Action, refusal};
use bulkhead_testbed::{Cluster, Engine, Fleet, Kubelets, NodeSpec};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Edit, Kind, Mode, eventually};

/// The label and the taint of a node that a scenario added; the value is its namespace.
const RESERVED: &str = "e2e.bulkhead.internal/reserved-for";

#[derive(Clone)]
pub struct Cx {
    engine: Option<Arc<Engine>>,
    cluster: Arc<Cluster>,
    mode: Mode,
    exclusive: bool,
    namespace: String,
    pub(super) memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
pub(super) struct Memory {
    /// The paths of what the scenario created.
    pub created: Vec<String>,
    /// Discovery documents, by API version.
    pub resources: HashMap<String, Value>,
}

impl Cx {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        engine: Option<Arc<Engine>>,
        mode: Mode,
        exclusive: bool,
        namespace: String,
    ) -> Self {
        Self { engine, cluster, mode, exclusive, namespace, memory: Arc::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A name for a cluster-scoped object that no other scenario uses.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn kubelets(&self) -> &Kubelets {
        &self.cluster.kubelets
    }

    pub fn engine(&self) -> Result<&Engine> {
        self.engine.as_deref().context("this context was made without an engine")
    }

    pub fn fleet(&self) -> Result<&Fleet> {
        self.engine()?.fleet()
    }

    pub(super) fn needs_exclusive(&self, what: &str) -> Result<()> {
        ensure!(self.exclusive, "{what} disturbs other scenarios: mark this one `.exclusive()`");
        Ok(())
    }

    /// A context in a further, new namespace.
    pub async fn another_namespace(&self, name: &str) -> Result<Self> {
        let other = self.in_namespace(&format!("{name}-{}", self.namespace));
        other.create_namespace(&other.namespace).await?;
        Ok(other)
    }

    /// A context in a namespace that exists, such as `kube-system`.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The same context, under an engine that has replaced the last.
    pub fn with_engine(&self, engine: &Arc<Engine>) -> Self {
        Self { engine: Some(engine.clone()), ..self.clone() }
    }

    /// Waits for its default account, without which no pod is admitted. The namespace is never
    /// cleaned up, since deleting one costs more than most scenarios.
    pub(super) async fn create_namespace(&self, name: &str) -> Result<()> {
        self.call("/api/v1/namespaces", Action::Create(&json!({"metadata": {"name": name}}))).await?;
        eventually("the namespace has its default account and root CA", async || {
            self.call(&format!("/api/v1/namespaces/{name}/serviceaccounts/default"), Action::Get).await?;
            self.call(&format!("/api/v1/namespaces/{name}/configmaps/kube-root-ca.crt"), Action::Get)
                .await
                .map(drop)
        })
        .await
    }

    /// Runs kubectl in the namespace. `line` is split at white space.
    pub async fn kubectl(&self, line: &str) -> Result<String> {
        self.kubectl_with(&line.split_whitespace().collect::<Vec<_>>(), "").await
    }

    pub async fn kubectl_with(&self, args: &[&str], input: &str) -> Result<String> {
        self.cluster.kubectl(&[&["--namespace", &self.namespace], args].concat(), input).await
    }

    /// Adds a node for this scenario alone, and returns its name, which is `unique(spec.name)`.
    /// Only pods that went through [`Self::on_own_nodes`] run on it.
    pub async fn add_node(&self, spec: NodeSpec) -> Result<String> {
        let mut spec = spec.label(RESERVED, &self.namespace).taint(RESERVED, &self.namespace, "NoSchedule");
        spec.name = self.unique(&spec.name);
        self.kubelets().add_node(&spec).await?;
        self.memory.lock().created.push(format!("/api/v1/nodes/{}", spec.name));
        Ok(spec.name)
    }

    /// Confines a pod or a workload to the nodes from [`Self::add_node`].
    pub fn on_own_nodes<T: Edit>(&self, workload: T) -> T {
        workload.pods(json!({"spec": {
            "nodeSelector": {RESERVED: self.namespace},
            "tolerations": [{"key": RESERVED, "value": self.namespace}],
        }}))
    }

    /// The pods labelled `app=<app>`, as the builders label them, that are not being deleted.
    pub async fn pods(&self, app: &str) -> Result<Vec<Pod>> {
        let mut pods = self.list::<Pod>(&format!("app={app}")).await?;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(pods)
    }

    /// The Events about an object.
    pub async fn events(&self, object: &impl Kind) -> Result<Vec<Event>> {
        // Those about cluster-scoped objects are kept in `default`, and some name a Node by name alone.
        let namespace = object.namespace().unwrap_or("default".into());
        let (kind, name) = (super::objects::kind_of(object), object.name_any());
        let about = format!("involvedObject.kind%3D{kind},involvedObject.name%3D{name}");
        let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={about}");
        Ok(serde_json::from_value(self.call(&path, Action::Get).await?["items"].take())?)
    }

    /// Deletes what the scenario created, so that nothing of it keeps the cluster busy.
    pub(super) async fn clean_up(&self) -> Result<()> {
        let created = std::mem::take(&mut self.memory.lock().created);
        let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        for path in created.iter().rev() {
            match bulkhead_testbed::api::write(self.cluster.client(), path, Action::Delete(&options)).await {
                Err(error) if !matches!(refusal(&error), Some(404 | 409)) => {
                    return Err(error).with_context(|| format!("cannot clean up {path}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Saves the engine's writes to the namespace, and the namespace's objects, beside the logs.
    pub(super) async fn dump(&self) -> Result<PathBuf> {
        let mut text = String::new();
        for write in self.cluster.proxy()?.writes(|write| write.namespace == self.namespace) {
            writeln!(text, "# {write:?}")?;
        }
        let objects = self
            .kubectl("get all,endpoints,endpointslices,pvc,pdb,quota,events -o yaml --request-timeout=10s");
        text += &objects.await.unwrap_or_else(|error| format!("{error:#}"));
        let path = self.cluster.logs().join(format!("{}.yaml", self.namespace));
        std::fs::write(&path, text)?;
        Ok(path)
    }
}
