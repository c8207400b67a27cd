//! Why a pod is not ready. That is the scheduler's and the kubelet's doing, so it is read from what they report.

use bulkhead_runtime::{Describer, Meta, Name, Reason, Target, View};
use bulkhead_views::conditions::Conditions;
use bulkhead_views::{Claim, Node, Pod};
use serde::Deserialize;

pub const DESCRIBERS: &[Describer] = &[Describer { kind: Pod::KIND, describe: describe_pod }];

/// What the cached view leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    metadata: Meta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reason: Name,
    conditions: Conditions,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: Name,
    state: State,
}

/// Not `terminated`, whose message is the container's own output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: Name,
    message: String,
}

fn describe_pod(json: &[u8]) -> serde_json::Result<Vec<(&'static str, Reason)>> {
    let (pod, Reported { metadata, status }): (Pod, _) =
        (serde_json::from_slice(json)?, serde_json::from_slice(json)?);
    let about = Target::new(Pod::KIND, &metadata);
    let with_claims = |reason: Reason| {
        pod.claims()
            .fold(reason, |reason, claim| reason.awaiting_named(Claim::KIND, &metadata.namespace, &claim))
    };
    let Some(node) = pod.node() else {
        let verdict = status.conditions.get("PodScheduled").filter(|verdict| !verdict.message.is_empty());
        let why = verdict.map_or("no scheduler has looked at it yet", |verdict| &verdict.message);
        let reason = Reason::cause(about, "Unscheduled", format!("is not scheduled: {why}"));
        // A claim that waits for its first consumer is no cause.
        let reason =
            if why.to_lowercase().contains("persistentvolume") { with_claims(reason) } else { reason };
        return Ok(Vec::from_iter(pod.is_active().then_some(("scheduler", reason))));
    };
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let mut waiting =
        containers.filter_map(|container| Some((&container.name, container.state.waiting.as_ref()?)));
    let is_routine =
        |waiting: &Waiting| ["ContainerCreating", "PodInitializing"].contains(&waiting.reason.as_str());
    let reason = match waiting.find(|(_, waiting)| !is_routine(waiting)) {
        _ if pod.is_finished() => Reason::note(
            about,
            "Finished",
            format!("has ended as {:?} {}", pod.status.phase, status.reason).trim_end(),
        ),
        _ if metadata.is_deleting() => {
            let text = format!("is terminating, and the kubelet of {node} has yet to stop it");
            Reason::symptom(about, "Terminating", text).awaiting_named(Node::KIND, "", node)
        }
        _ if pod.is_ready() => return Ok(Vec::new()),
        Some((name, Waiting { reason, message })) => {
            let text = format!("is not ready: its container {name} waits with {reason}: {message}");
            Reason::cause(about, "ContainerWaiting", text.trim_end_matches([':', ' ']))
        }
        None if pod.has_never_started() => {
            with_claims(Reason::symptom(about, "Starting", format!("has yet to start on {node}")))
        }
        None => {
            let said = status.conditions.get("Ready").map_or("", |ready| &ready.message);
            Reason::symptom(about, "NotReady", format!("is not ready: {said}").trim_end_matches([':', ' ']))
        }
    };
    Ok(vec![("kubelet", reason)])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn said(spec: Value, status: Value) -> Vec<String> {
        let pod = json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": spec, "status": status});
        let reasons = describe_pod(pod.to_string().as_bytes()).unwrap().into_iter();
        reasons.map(|(source, it)| format!("{source}: {} [{}]", it.text, it.awaited.len())).collect()
    }

    #[test]
    fn a_pod_says_what_its_scheduler_or_kubelet_reports_and_not_what_it_printed() {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let refused = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "unbound PersistentVolumeClaims"}]});
        assert_eq!(
            said(json!({"volumes": volumes}), refused),
            ["scheduler: is not scheduled: unbound PersistentVolumeClaims [1]"]
        );
        let crashing = json!({"phase": "Running", "containerStatuses": [{
            "name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"message": "password=hunter2"}},
        }]});
        let bound = json!({"nodeName": "a"});
        assert_eq!(
            said(bound.clone(), crashing),
            ["kubelet: is not ready: its container main waits with CrashLoopBackOff [0]"]
        );
        assert_eq!(
            said(bound, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})),
            [""; 0]
        );
    }
}
