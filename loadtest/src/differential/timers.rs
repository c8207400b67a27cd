//! What may still happen in a play whose objects have stopped changing: a timer has yet to fire, or work is plainly
//! outstanding. Each wait ends when the objects show it done, so generous limits cost time only where one is stuck.

use std::time::Duration;

use serde_json::Value;

use super::ledger::Page;
use super::record::Object;

pub const NODE_GRACE: Duration = Duration::from_secs(12);
/// For work that is due at once, on a busy machine.
const BACKLOG: Duration = Duration::from_secs(20);
/// Stock backs off from a Job's failed pods for 10 and 20 s, collects pods every 20 s, and comes back to a deleted
/// namespace after 5 and 16 s.
const TIMER: Duration = Duration::from_secs(32);
/// A longer toleration is taken never to run out.
const LONGEST_TOLERATION: u64 = 10;

/// For how long after a step something may still happen to an object.
pub fn pending(page: &Page, plural: &str, object: &Object) -> Duration {
    let has_timer = match plural {
        "nodes" => page.silent_nodes.contains(&object.metadata.name) && !is_barred_by(object, "unreachable"),
        "namespaces" => object.is_terminating(),
        "pods" => is_collectable(page, object),
        "jobs" => is_backing_off(page, object),
        _ => false,
    };
    let has_work = match plural {
        "pods" => is_unattended(page, object),
        "persistentvolumeclaims" => is_being_provisioned(object),
        "persistentvolumes" => is_being_reclaimed(object),
        "volumeattachments" => object.is_terminating() || object.at("/status/attached") != true,
        "deployments" | "replicasets" | "replicationcontrollers" | "statefulsets" | "daemonsets" => {
            let observed = object.at("/status/observedGeneration").as_i64().unwrap_or_default();
            !object.is_terminating() && observed < object.metadata.generation
        }
        _ => false,
    };
    let is_due = |finalizer: &String| is_due_for_removal(page, object, finalizer);
    // Under a refusal, work is expected to stay outstanding.
    let has_backlog = page.refusals.is_empty() && (has_work || object.metadata.finalizers.iter().any(is_due));
    match (has_timer, has_backlog) {
        (true, _) => TIMER,
        (false, true) => BACKLOG,
        (false, false) => Duration::ZERO,
    }
}

/// The longest short toleration among the pods that are still on a node with a NoExecute taint.
pub fn tolerations(page: &Page) -> Duration {
    let is_threatened = |pod: &&Object| {
        !pod.is_terminating() && node_of(page, pod).is_some_and(|node| no_execute(node).next().is_some())
    };
    let tolerations =
        page.objects("pods").filter(is_threatened).flat_map(|pod| pod.items("/spec/tolerations"));
    let seconds = tolerations.filter_map(|toleration| toleration["tolerationSeconds"].as_u64());
    Duration::from_secs(seconds.filter(|&seconds| seconds <= LONGEST_TOLERATION).max().unwrap_or_default())
}

/// Whether a pod lacks its ResourceClaim although there is a template. Stock notices a new one only after a back-off.
pub fn is_claim_overdue(page: &Page) -> bool {
    let lacks_claim = |pod: &Object| {
        pod.items("/spec/resourceClaims").len() > pod.items("/status/resourceClaimStatuses").len()
    };
    page.objects("resourceclaimtemplates").next().is_some() && page.objects("pods").any(lacks_claim)
}

fn is_due_for_removal(page: &Page, object: &Object, finalizer: &str) -> bool {
    let Object { metadata, .. } = object;
    let blocks = |owner: &Value| owner["uid"] == metadata.uid && owner["blockOwnerDeletion"] == true;
    let mounts = |pod: &Object| {
        let is_claim = |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == metadata.name;
        let is_user =
            pod.items("/spec/volumes").iter().any(is_claim) || metadata.name.starts_with(&pod.metadata.name);
        is_user && !pod.text("/spec/nodeName").is_empty()
    };
    match finalizer {
        "batch.kubernetes.io/job-tracking" => object.is_finished(),
        _ if !object.is_terminating() => false,
        "orphan" => true,
        "foregroundDeletion" => {
            !page.living().any(|life| life.object.metadata.owner_references.iter().any(blocks))
        }
        "kubernetes.io/pvc-protection" => !page.objects("pods").any(mounts),
        "kubernetes.io/pv-protection" => object.text("/status/phase") != "Bound",
        _ => false,
    }
}

/// By its pods, since the counts in its status may lag.
fn is_backing_off(page: &Page, job: &Object) -> bool {
    let count = |pointer: &str| job.at(pointer).as_u64().unwrap_or_default();
    let left = count("/spec/completions").saturating_sub(count("/status/succeeded"));
    let is_halted =
        job.is_terminating() || job.items("/status/conditions").iter().any(|it| it["status"] == "True");
    let is_own =
        |pod: &Object| pod.metadata.owner_references.iter().any(|owner| owner["uid"] == job.metadata.uid);
    let pods = page.record.lives.iter().filter(|life| life.plural == "pods" && is_own(&life.object));
    let (ended, active): (Vec<_>, Vec<_>) =
        pods.partition(|life| life.is_gone || life.object.is_finished() || life.object.is_terminating());
    !is_halted && !ended.is_empty() && (active.len() as u64) < left.min(count("/spec/parallelism"))
}

fn is_collectable(page: &Page, pod: &Object) -> bool {
    let is_out_of_service = node_of(page, pod).is_some_and(|node| is_barred_by(node, "out-of-service"));
    pod.is_terminating() && !pod.is_finished() && (pod.text("/spec/nodeName").is_empty() || is_out_of_service)
}

/// Whether the scheduler or a working kubelet has yet to look at it.
fn is_unattended(page: &Page, pod: &Object) -> bool {
    match pod.text("/spec/nodeName") {
        _ if pod.is_terminating() => false,
        "" => pod.items("/status/conditions").is_empty(),
        node => {
            pod.at("/status/startTime").is_null() && !page.silent_nodes.iter().any(|silent| silent == node)
        }
    }
}

fn is_being_provisioned(claim: &Object) -> bool {
    let is_asked = claim.metadata.annotations.contains_key("volume.kubernetes.io/storage-provisioner");
    is_asked && !claim.is_terminating() && claim.text("/spec/volumeName").is_empty()
}

fn is_being_reclaimed(volume: &Object) -> bool {
    volume.text("/status/phase") == "Released"
        && volume.metadata.name.starts_with("pvc-")
        && !volume.is_terminating()
}

fn node_of<'a>(page: &'a Page, pod: &Object) -> Option<&'a Object> {
    page.objects("nodes").find(|node| node.metadata.name == pod.text("/spec/nodeName"))
}

fn no_execute(node: &Object) -> impl Iterator<Item = &Value> {
    node.items("/spec/taints").iter().filter(|taint| taint["effect"] == "NoExecute")
}

fn is_barred_by(node: &Object, taint: &str) -> bool {
    no_execute(node).any(|it| it["key"] == format!("node.kubernetes.io/{taint}"))
}
