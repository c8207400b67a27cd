//! A simulated pod's life, as a pure state machine. All its containers move in step.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::steer::{Behaviour, Start};
use crate::api::Slim;

const KILLED: i32 = 137;

pub(super) type Pod = Slim<PodSpec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub node_name: String,
    pub restart_policy: String,
    pub host_network: bool,
    pub active_deadline_seconds: Option<u64>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub readiness_gates: Vec<Gate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub image: String,
    pub restart_policy: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Gate {
    condition_type: String,
}

/// Of a pod or a node.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub phase: String,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&str> {
        self.conditions.iter().find(|condition| condition.r#type == name).map(|condition| &*condition.status)
    }

    pub fn is_terminal(&self) -> bool {
        self.phase == "Succeeded" || self.phase == "Failed"
    }
}

/// What a test has asked of one pod. It wins over the pod's own wishes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Orders {
    pub ready: Option<bool>,
    pub exit: Option<i32>,
    pub released: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exit {
    pub code: i32,
    pub started: Timestamp,
    pub finished: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    Waiting,
    Running { since: Timestamp },
    BackingOff { until: Timestamp },
    Ended { exit: Exit, past_deadline: bool },
    Rejected { message: String },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Flag {
    pub on: bool,
    pub since: Timestamp,
}

impl Flag {
    fn set(&mut self, on: bool, now: Timestamp) {
        if self.on != on {
            *self = Self { on, since: now };
        }
    }
}

/// All that the status says, so a write is due exactly when this changes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Life {
    pub accepted: Timestamp,
    pub stage: Stage,
    pub restarts: u32,
    pub previous_exit: Option<Exit>,
    pub containers_ready: Flag,
    pub ready: Flag,
}

impl Life {
    pub fn new(now: Timestamp) -> Self {
        let off = Flag { on: false, since: now };
        Self {
            accepted: now,
            stage: Stage::Waiting,
            restarts: 0,
            previous_exit: None,
            containers_ready: off,
            ready: off,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Ended { .. } | Stage::Rejected { .. })
    }

    /// Takes at most one step, so that every stage gets reported. Returns when to call again.
    pub fn advance(
        &mut self,
        pod: &Pod,
        wish: &Behaviour,
        orders: &mut Orders,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if self.is_over() {
            return None;
        }
        let mut wake = None::<Timestamp>;
        let mut is_past = |from: Timestamp, delay: Duration| {
            let at = from.checked_add(delay).unwrap_or(Timestamp::MAX);
            if at > now {
                wake = Some(wake.map_or(at, |earlier| earlier.min(at)));
            }
            at <= now
        };

        let deleted = pod.metadata.deletion_grace_period_seconds.is_some();
        let deadline = pod.spec.active_deadline_seconds.map(Duration::from_secs);
        let past_deadline = deadline.is_some_and(|limit| is_past(self.accepted, limit));
        let started = if let Stage::Running { since } = self.stage { since } else { now };
        let exit = |code| Exit { code, started, finished: now };
        if past_deadline || (deleted && (!wish.hold_termination || orders.released)) {
            self.stage = Stage::Ended { exit: exit(KILLED), past_deadline };
        }
        match self.stage {
            Stage::Waiting if wish.start == Start::Reject => {
                self.stage = Stage::Rejected { message: "Pod was rejected: as it asked to be".into() };
            }
            Stage::Waiting if wish.start == Start::Run || orders.ready.is_some() || orders.exit.is_some() => {
                self.stage = Stage::Running { since: now };
            }
            Stage::BackingOff { until } if is_past(until, Duration::ZERO) => {
                self.stage = Stage::Running { since: now };
                self.restarts += 1;
            }
            Stage::Running { since } => {
                let planned = wish.exits.get(self.restarts as usize).or(wish.exits.last()).copied();
                if let Some(code) = orders.exit.take().or(planned.filter(|_| is_past(since, wish.run_for))) {
                    let policy = &*pod.spec.restart_policy;
                    if !deleted && (policy == "Always" || (policy == "OnFailure" && code != 0)) {
                        // A real kubelet starts at ten seconds, which tests cannot afford.
                        let pause = Duration::from_millis(250 << self.restarts.min(10));
                        self.previous_exit = Some(exit(code));
                        self.stage = Stage::BackingOff { until: now + pause };
                    } else {
                        self.stage = Stage::Ended { exit: exit(code), past_deadline: false };
                    }
                }
            }
            _ => {}
        }

        let probe_passes = match self.stage {
            Stage::Running { since } => {
                orders.ready.unwrap_or_else(|| wish.ready_after.is_some_and(|delay| is_past(since, delay)))
            }
            _ => false,
        };
        let is_open = |gate: &Gate| pod.status.condition(&gate.condition_type) == Some("True");
        self.containers_ready.set(probe_passes, now);
        self.ready.set(probe_passes && pod.spec.readiness_gates.iter().all(is_open), now);
        wake
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Steer;

    /// Every distinct state until nothing more happens, as `stage/restarts/ready`.
    fn story(spec: serde_json::Value, wishes: &[Steer]) -> Vec<String> {
        let pod: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
        let wish =
            Behaviour::of(&wishes.iter().map(|wish| wish.annotation()).collect(), "app", None).unwrap();
        let mut now = Timestamp::UNIX_EPOCH;
        let (mut life, mut told) = (Life::new(now), Vec::new());
        loop {
            let before = life.clone();
            let wake = life.advance(&pod, &wish, &mut Orders::default(), now);
            if life != before {
                let stage = format!("{:?}", life.stage);
                told.push(format!(
                    "{}/{}/{}",
                    stage.split(' ').next().unwrap(),
                    life.restarts,
                    life.ready.on
                ));
            } else if let Some(wake) = wake {
                now = wake;
            } else {
                return told;
            }
        }
    }

    #[test]
    fn a_plain_pod_needs_one_status_write() {
        assert_eq!(story(json!({"restartPolicy": "Always"}), &[]), ["Running/0/true"]);
    }

    #[test]
    fn a_failing_container_restarts_in_place_until_it_succeeds() {
        let told = story(json!({"restartPolicy": "OnFailure"}), &[Steer::ExitEach(&[1, 0])]);
        assert_eq!(told, ["Running/0/true", "BackingOff/0/false", "Running/1/true", "Ended/1/false"]);
    }

    #[test]
    fn a_closed_gate_keeps_a_pod_unready_and_a_deadline_ends_it() {
        let spec = json!({"readinessGates": [{"conditionType": "lb"}], "activeDeadlineSeconds": 5});
        assert_eq!(story(spec, &[]), ["Running/0/false", "Ended/0/false"]);
    }
}
