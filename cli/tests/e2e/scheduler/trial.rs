//! One check's nodes and pods, under one scheduler.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::harness::*;

/// Takes the pods by which a trial learns that its scheduler has caught up.
pub const MARKER_NODE: &str = "marker";
const MARKER_POD: &str = "marker-";
pub const HOST: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    pub run: for<'a> fn(&'a Trial) -> LocalBoxFuture<'a, Result<()>>,
}

macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        pub fn checks() -> Vec<Check> {
            vec![$(Check { name: stringify!($check), run: |trial| Box::pin($check(trial)) }),*]
        }
    };
}
pub(super) use checks;

/// A pod's spec with one container that asks for these amounts.
pub fn asking(requests: Value) -> Value {
    json!({"containers": [container(CONTAINER, requests)]})
}

pub fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "app:v1", "resources": {"requests": requests, "limits": requests}})
}

pub fn cpus(count: u32) -> Value {
    asking(json!({"cpu": count.to_string()}))
}

pub fn with_room(allocatable: Value) -> Value {
    json!({"status": {"allocatable": allocatable}})
}

pub fn with_labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// A term of pod affinity.
pub fn near(app: &str, topology: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology})
}

pub fn spread(app: &str, topology: &str, when_unsatisfiable: &str) -> Value {
    near(app, topology).with(json!({"maxSkew": 1, "whenUnsatisfiable": when_unsatisfiable}))
}

/// Nodes go by their short names here, and a pod's label `app` is its name up to the first hyphen.
pub struct Trial {
    pub cx: Cx,
    pub scheduler: &'static str,
    markers: AtomicUsize,
}

impl Trial {
    pub fn new(cx: Cx, scheduler: &'static str) -> Self {
        Self { cx, scheduler, markers: AtomicUsize::new(0) }
    }

    /// Adds nodes, each with a patch for its labels, spec and status.
    pub async fn nodes(&self, nodes: impl IntoIterator<Item = (&str, Value)>) -> Result<()> {
        for (name, patch) in nodes {
            let mut spec = NodeSpec::new(name);
            spec.taints =
                serde_json::from_value::<Option<_>>(patch["spec"]["taints"].clone())?.unwrap_or_default();
            self.cx.add_node(spec).await?;
            self.edit_node(name, patch.with(json!({"spec": {"taints": null}}))).await?;
        }
        self.catch_up().await
    }

    pub async fn edit_node(&self, name: &str, patch: Value) -> Result<()> {
        let name = self.cx.unique(name);
        if !patch["status"].is_null() {
            self.cx.patch_status::<Node>(&name, patch["status"].clone()).await?;
        }
        self.cx.patch::<Node>(&name, patch.with(json!({"status": null}))).await.map(drop)
    }

    /// Returns when the scheduler has seen every earlier change to nodes and pods.
    pub async fn catch_up(&self) -> Result<()> {
        let name = format!("{MARKER_POD}{}", self.markers.fetch_add(1, Ordering::Relaxed));
        let label = json!({self.cx.namespace(): name});
        self.cx.patch::<Node>(MARKER_NODE, with_labels(label.clone())).await?;
        self.cx
            .create(
                pod(&name, "marker").spec(json!({"schedulerName": self.scheduler, "nodeSelector": label})),
            )
            .await?;
        self.node_of(&name).await.map(drop)
    }

    /// How often the scheduler has written a pod's status. Markers are left out: nodes and pods come by separate
    /// watches, so a marker may be refused once, before its node's label has arrived.
    pub fn reports(&self) -> usize {
        let writes = self.cx.writes().into_iter();
        writes.filter(|it| it.did(Verb::Patch, "pods/status") && !it.name.starts_with(MARKER_POD)).count()
    }

    /// A pod's spec that is confined to the trial's nodes and its scheduler.
    pub fn confine(&self, spec: Value) -> Value {
        let base =
            self.cx.on_own_nodes(template("")).spec(json!({"schedulerName": self.scheduler}))["spec"].take();
        let tolerations: Vec<_> = [&base, &spec]
            .iter()
            .filter_map(|spec| spec["tolerations"].as_array())
            .flatten()
            .cloned()
            .collect();
        base.with(spec).with(json!({"tolerations": tolerations}))
    }

    pub async fn pod(&self, name: &str, spec: Value) -> Result<Pod> {
        let labels = with_labels(json!({"app": name.split('-').next()}));
        self.cx.create(object::<Pod>(name, labels.spec(self.confine(spec)))).await
    }

    /// A pod that is on a node without the scheduler's doing.
    pub async fn resident(&self, name: &str, node: &str, spec: Value) -> Result<Pod> {
        self.pod(name, spec.with(json!({"nodeName": self.cx.unique(node)}))).await
    }

    pub async fn remove(&self, pod: &str) -> Result<()> {
        self.cx.delete_with::<Pod>(pod, json!({"gracePeriodSeconds": 0})).await
    }

    /// The node, or the reason for the lack of one, once the scheduler has said either.
    pub async fn verdict(&self, name: &str) -> Result<Result<String, String>> {
        let pod: Pod =
            self.cx.wait_for(name, "has a verdict", |pod| condition(pod, "PodScheduled").is_some()).await?;
        Ok(self.short_node(&pod).ok_or_else(|| condition(&pod, "PodScheduled").unwrap_or_default().message))
    }

    pub async fn node_of(&self, name: &str) -> Result<String> {
        let pod = self.cx.wait_for(name, "is bound", |pod| self.short_node(pod).is_some()).await?;
        Ok(self.short_node(&pod).unwrap_or_default())
    }

    pub async fn lands(&self, name: &str, node: &str) -> Result<()> {
        let actual = self.node_of(name).await?;
        ensure!(actual == node, "{name} is on {actual}, not on {node}");
        Ok(())
    }

    pub async fn waits(&self, name: &str, reason: &str) -> Result<Pod> {
        let says_so = |pod: &Pod| {
            condition(pod, "PodScheduled")
                .is_some_and(|it| it.reason == "Unschedulable" && it.message.contains(reason))
        };
        let pod = self
            .cx
            .wait_for(name, &format!("waits with {reason:?}"), |pod| {
                says_so(pod) || self.short_node(pod).is_some()
            })
            .await?;
        ensure!(says_so(&pod), "{name} went to {:?}, despite {reason:?}", self.short_node(&pod));
        Ok(pod)
    }

    pub async fn places(&self, name: &str, spec: Value, node: &str) -> Result<()> {
        self.pod(name, spec).await?;
        self.lands(name, node).await
    }

    pub async fn refuses(&self, name: &str, spec: Value, reason: &str) -> Result<Pod> {
        self.pod(name, spec).await?;
        self.waits(name, reason).await
    }

    fn short_node(&self, pod: &Pod) -> Option<String> {
        let node = pod.spec.as_ref()?.node_name.as_ref()?;
        Some(node.trim_start_matches(&self.cx.unique("")).to_owned())
    }
}
