//! Keeps the number of finished pods in the whole cluster at `--terminated-pod-gc-threshold`.

use bulkhead_runtime::{
    Controller, Kind, Memory, Meta, Name, Outcome, Plan, Reach, Scope, View, World, Write,
};
use bulkhead_views::Pod;
use bulkhead_views::pod::Phase;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

const DUTY: &str = "finished-pods";

/// Choosing costs a sort of all finished pods, so a cluster at its threshold does that once in a while.
const PERIOD: SignedDuration = SignedDuration::from_secs(5);

struct LastRun(Timestamp);

/// The apiserver filters the watch, so this duty's workers never see a running pod twice.
#[derive(Deserialize)]
struct FinishedPod {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Phase,
    reason: Name,
}

impl View for FinishedPod {
    const KIND: Kind = Pod::KIND;
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] = Pod::UNREAD;
    const REACH: Reach = Reach::Duty(DUTY);
    const ONLY_NOTABLE: bool = true;
    const FIELD_SELECTOR: Option<&'static str> =
        Some("status.phase!=Pending,status.phase!=Running,status.phase!=Unknown");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed) && !self.meta.is_deleting()
    }

    fn trim(&mut self) {
        let meta = &mut self.meta;
        (meta.labels, meta.annotations, meta.owners) = Default::default();
    }
}

pub fn controller(name: &'static str, most: usize) -> Controller {
    Controller::with_memory(name, Scope::Duty(DUTY), move |_, world, memory| reconcile(world, most, memory))
        .seeded_by::<FinishedPod>(|_, _, keys| keys.add(DUTY))
        .may(&["delete"], Pod::KIND)
}

fn reconcile(world: &World<'_>, most: usize, memory: &mut Memory<LastRun>) -> Outcome {
    let mut plan = Plan::new();
    // A pod that cannot be read may not be finished, so it is kept and does not count.
    let unreadable = world.unreadable::<FinishedPod>().len();
    let surplus = world.count::<FinishedPod>().saturating_sub(unreadable).saturating_sub(most);
    if let Some(last) = memory.last().filter(|last| world.now() < last.0 + PERIOD) {
        plan.wake_at(last.0 + PERIOD);
        memory.keep(last);
    } else if surplus > 0 {
        let mut pods = world.all::<FinishedPod>();
        pods.sort_by_key(|pod| (pod.status.reason != "Evicted", pod.meta.created, &pod.meta.name));
        plan.in_parallel(pods.into_iter().take(surplus).map(|pod| Write::delete(pod).grace_period(0)));
        memory.keep(LastRun(world.now()));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, ago};
    use serde_json::json;

    use super::*;

    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<FinishedPod>();
    }

    #[test]
    fn evicted_pods_go_first_and_then_the_oldest_but_none_that_cannot_be_read() {
        let plan_for = |most| {
            let mut fixture = Fixture::new(controller("test", most));
            let pods = [
                ("running", "Running", "", 9),
                ("old", "Succeeded", "", 8),
                ("new", "Failed", "", 2),
                ("evicted", "Failed", "Evicted", 1),
            ];
            for (name, phase, reason, age) in pods {
                let metadata = json!({"name": name, "namespace": name, "creationTimestamp": ago(age)});
                fixture
                    .add::<Pod>(json!({"metadata": metadata, "status": {"phase": phase, "reason": reason}}));
            }
            fixture
                .add::<Pod>(json!({"metadata": {"name": "odd"}, "status": {"phase": "Failed", "reason": 7}}));
            fixture.reconcile(DUTY)
        };
        plan_for(3).assert_does_nothing();
        assert_eq!(plan_for(1).actions(), ["delete pods evicted", "delete pods old"]);
    }
}
