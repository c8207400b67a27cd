//! A CSI driver's attacher and provisioner, without the storage.

use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;

use crate::api::{self, Action, Change, Slim, follow};
use crate::wait::until;

const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const FINALIZER: &str = "example.com/attacher";

/// Attaches, detaches, provisions and deletes at once whatever names it. Dropping it stops it.
pub struct CsiDriver {
    _tasks: JoinSet<()>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    attacher: String,
    volume_name: String,
    storage_class_name: String,
    access_modes: Value,
    resources: Value,
    persistent_volume_reclaim_policy: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    attached: bool,
    phase: String,
}

enum Job {
    CreateVolume(Value),
    Patch(String, Value),
    Delete(String, Value),
}

type Decide = fn(&str, Slim<Spec, Status>) -> Option<Job>;

impl CsiDriver {
    pub fn start(client: &Client, name: &str) -> Self {
        let mut tasks = JoinSet::new();
        let parts: [(&str, Decide); 3] =
            [(ATTACHMENTS, attach), ("/api/v1/persistentvolumeclaims", provision), (VOLUMES, delete)];
        for (path, decide) in parts {
            let ((jobs, queue), name) = (mpsc::unbounded_channel(), name.to_owned());
            tasks.spawn(work(client.clone(), queue));
            tasks.spawn(follow(client.clone(), path.to_owned(), move |change| {
                let objects = match change {
                    Change::Listed(all) => all,
                    Change::Updated(one) => vec![one],
                    Change::Deleted(_) => Vec::new(),
                };
                objects
                    .into_iter()
                    .filter_map(|object| decide(&name, object))
                    .for_each(|job| drop(jobs.send(job)));
            }));
        }
        Self { _tasks: tasks }
    }
}

async fn work(client: Client, mut queue: UnboundedReceiver<Job>) {
    while let Some(job) = queue.recv().await {
        carry_out(&client, job).await;
    }
}

/// A conflict needs no retry, since the change that caused it brings a new job.
async fn carry_out(client: &Client, job: Job) {
    let (path, action) = match &job {
        Job::CreateVolume(body) => (VOLUMES, Action::Create(body)),
        Job::Patch(path, body) => (path.as_str(), Action::StrategicPatch(body)),
        Job::Delete(path, body) => (path.as_str(), Action::Delete(body)),
    };
    let attempt = || async {
        match api::write(client, path, action).await {
            Err(error) if !matches!(api::refusal(&error), Some(404 | 409)) => Err(error.into()),
            _ => Ok(()),
        }
    };
    if let Err(error) = until("the driver's write is taken", attempt).await {
        tracing::warn!("{error:#}");
    }
}

fn attach(driver: &str, Slim { metadata, spec, status }: Slim<Spec, Status>) -> Option<Job> {
    let (path, version) = (format!("{ATTACHMENTS}/{}", metadata.name), &metadata.resource_version);
    let is_held = metadata.finalizers.iter().any(|held| held == FINALIZER);
    let set = |key: &str| {
        Job::Patch(path.clone(), json!({"metadata": {"resourceVersion": version, key: [FINALIZER]}}))
    };
    match (metadata.deletion_grace_period_seconds.is_some(), is_held) {
        _ if spec.attacher != driver => None,
        (false, false) => Some(set("finalizers")),
        (false, true) => (!status.attached).then(|| {
            Job::Patch(
                format!("{path}/status"),
                json!({"metadata": {"resourceVersion": version}, "status": {"attached": true}}),
            )
        }),
        (true, true) => Some(set("$deleteFromPrimitiveList/finalizers")),
        (true, false) => None,
    }
}

fn provision(driver: &str, Slim { metadata, spec, .. }: Slim<Spec, Status>) -> Option<Job> {
    let is_asked = metadata.annotations.get("volume.kubernetes.io/storage-provisioner")? == driver;
    let name = format!("pvc-{}", metadata.uid);
    let volume = json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": driver}},
        "spec": {
            "csi": {"driver": driver, "volumeHandle": name},
            "capacity": spec.resources["requests"], "accessModes": spec.access_modes,
            "storageClassName": spec.storage_class_name, "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid},
        },
    });
    (is_asked && spec.volume_name.is_empty()).then_some(Job::CreateVolume(volume))
}

fn delete(driver: &str, Slim { metadata, spec, status }: Slim<Spec, Status>) -> Option<Job> {
    let is_own = metadata.annotations.get("pv.kubernetes.io/provisioned-by")? == driver;
    (is_own && status.phase == "Released" && spec.persistent_volume_reclaim_policy == "Delete").then(|| {
        Job::Delete(format!("{VOLUMES}/{}", metadata.name), json!({"preconditions": {"uid": metadata.uid}}))
    })
}
