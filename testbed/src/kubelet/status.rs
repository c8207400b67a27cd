//! The pod status that a real kubelet would report for a [`Life`].

use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::life::{Container, Exit, Flag, Life, Pod, Stage};

/// One address of each family.
#[derive(Clone, Copy)]
pub(super) struct Addresses(pub Ipv4Addr, pub Ipv6Addr);

impl Addresses {
    /// Inside the cluster's pod ranges, but with no regard to the node's own.
    pub fn of_pod(serial: u32) -> Self {
        Self::numbered(Ipv4Addr::new(10, 128, 0, 0), 0x128, serial % (1 << 22))
    }

    pub fn of_node(serial: u32) -> Self {
        Self::numbered(Ipv4Addr::new(10, 0, 0, 0), 0, serial)
    }

    fn numbered(base: Ipv4Addr, subnet: u16, serial: u32) -> Self {
        let offset = serial / 250 * 256 + serial % 250 + 1;
        let base6 = Ipv6Addr::new(0xfd00, 0x10, subnet, 0, 0, 0, 0, 0);
        Self((base.to_bits() + offset).into(), (base6.to_bits() + u128::from(offset)).into())
    }

    fn list(self) -> Value {
        json!([{"ip": self.0}, {"ip": self.1}])
    }
}

pub(super) fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// A strategic merge patch, which leaves others' conditions alone. The UID keeps it off a namesake.
pub(super) fn patch(pod: &Pod, life: &Life, host: Addresses, own: Addresses) -> Value {
    let mut status = json!({"startTime": time(life.accepted), "observedGeneration": pod.metadata.generation});
    if let Stage::Rejected { message } = &life.stage {
        status["phase"] = json!("Failed");
        status["reason"] = json!("UnexpectedAdmissionError");
        status["message"] = json!(message);
        return json!({"metadata": {"uid": pod.metadata.uid}, "status": status});
    }

    let (phase, unready_reason) = match life.stage {
        Stage::Waiting => ("Pending", "ContainersNotReady"),
        Stage::Ended { exit: Exit { code: 0, .. }, .. } => ("Succeeded", "PodCompleted"),
        Stage::Ended { .. } => ("Failed", "PodFailed"),
        _ if life.containers_ready.on => ("Running", "ReadinessGatesNotReady"),
        _ => ("Running", "ContainersNotReady"),
    };
    let condition = |name: &str, flag: Flag| {
        json!({
            "type": name,
            "status": if flag.on { "True" } else { "False" },
            "reason": (!flag.on && name.ends_with("Ready")).then_some(unready_reason),
            "lastTransitionTime": time(flag.since),
        })
    };
    let from_the_start = |on| Flag { on, since: life.accepted };
    let mut conditions = vec![
        condition("PodReadyToStartContainers", from_the_start(!life.is_over())),
        condition("Initialized", from_the_start(true)),
        condition("Ready", life.ready),
        condition("ContainersReady", life.containers_ready),
    ];
    if pod.status.condition("PodScheduled").is_none() {
        conditions.push(condition("PodScheduled", from_the_start(true)));
    }
    status["phase"] = json!(phase);
    status["conditions"] = conditions.into();
    status["hostIP"] = json!(host.0);
    status["hostIPs"] = host.list();
    if life.stage != Stage::Waiting {
        let own = if pod.spec.host_network { host } else { own };
        status["podIP"] = json!(own.0);
        status["podIPs"] = own.list();
    }
    if matches!(life.stage, Stage::Ended { past_deadline: true, .. }) {
        status["reason"] = json!("DeadlineExceeded");
        status["message"] = json!("Pod was active on the node longer than the specified deadline");
    }
    status["containerStatuses"] = pod.spec.containers.iter().map(|one| container(pod, one, life)).collect();
    if !pod.spec.init_containers.is_empty() {
        let statuses = pod.spec.init_containers.iter().map(|one| init_container(pod, one, life));
        status["initContainerStatuses"] = statuses.collect();
    }
    json!({"metadata": {"uid": pod.metadata.uid}, "status": status})
}

fn container(pod: &Pod, container: &Container, life: &Life) -> Value {
    let state = match life.stage {
        Stage::Running { since } => json!({"running": {"startedAt": time(since)}}),
        Stage::BackingOff { .. } => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        Stage::Ended { exit, .. } => terminated(exit),
        Stage::Waiting | Stage::Rejected { .. } => json!({"waiting": {"reason": "ImagePullBackOff"}}),
    };
    json!({
        "name": container.name,
        "image": container.image,
        "imageID": format!("simulated://{}", container.image),
        "containerID": format!("simulated://{}-{}-{}", pod.metadata.uid, container.name, life.restarts),
        "ready": life.containers_ready.on,
        "started": matches!(life.stage, Stage::Running { .. }),
        "restartCount": life.restarts,
        "state": state,
        "lastState": life.previous_exit.map_or(json!({}), terminated),
    })
}

/// A sidecar runs with the others; any other init container has succeeded at once.
fn init_container(pod: &Pod, init: &Container, life: &Life) -> Value {
    if init.restart_policy == "Always" {
        return container(pod, init, life);
    }
    let exit = Exit { code: 0, started: life.accepted, finished: life.accepted };
    let mut done = Life::new(life.accepted);
    done.stage = Stage::Ended { exit, past_deadline: false };
    done.containers_ready.on = true;
    container(pod, init, &done)
}

fn terminated(exit: Exit) -> Value {
    json!({"terminated": {
        "exitCode": exit.code,
        "reason": if exit.code == 0 { "Completed" } else { "Error" },
        "startedAt": time(exit.started),
        "finishedAt": time(exit.finished),
    }})
}
