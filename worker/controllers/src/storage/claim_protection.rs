//! Keeps a deleted PersistentVolumeClaim until no pod uses it.

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Plan, Reason, Scope, View, World};
use bulkhead_views::{Claim, Pod};

use super::unused;
use crate::common::finalizers;

const FINALIZER: &str = "kubernetes.io/pvc-protection";

pub fn controller() -> Controller {
    Controller::new("persistentvolumeclaim-protection-controller", Scope::Namespace, reconcile)
        .account("pvc-protection-controller")
        .reconciles::<Claim>()
        .watches::<Pod>(wake_released)
        .watches::<Pod>(unused::wake)
        .may(&["patch"], Claim::KIND)
        .may_on(&["patch"], Claim::KIND, "status")
}

fn wake_released(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    if let Some(pod) = change.old.filter(|_| change.alters(|pod| (&pod.meta.uid, is_shut_down(pod)))) {
        let claims = pod.claims().filter_map(|name| world.get::<Claim>(&name));
        keys.add_all(claims.filter(|claim| claim.meta.is_deleting()));
    }
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(claim) = world.get::<Claim>(name) else { return Ok(Plan::new()) };
    let is_in_use = || {
        world.insist_on_fresh_lists();
        let user = world.indexed::<Pod>(Pod::with_claim(name)).into_iter().find(|pod| uses(pod, claim));
        let text = |pod: &Pod| {
            format!("is being deleted, and {FINALIZER} keeps it while the pod {} uses it", pod.meta.name)
        };
        world.explain(|| user.map(|pod| Reason::cause(claim, "InUse", text(pod)).awaiting([pod])));
        user.is_some()
    };
    Ok(finalizers::hold_while(claim, FINALIZER, is_in_use).or_else(|| unused::report(claim, world)).into())
}

/// An unscheduled pod does not count, since no kubelet starts a pod whose claim is being deleted.
fn uses(pod: &Pod, claim: &Claim) -> bool {
    let mut volumes =
        pod.spec.volumes.iter().filter(|volume| volume.claim_name(&pod.meta) == claim.meta.name);
    // An ephemeral volume's claim is deleted with its pod, which in the foreground waits for the claim in turn.
    let holds_its_own = claim.meta.is_controlled_by(&pod.meta) && !is_shut_down(pod);
    pod.node().is_some() && volumes.any(|volume| volume.claim.is_some() || holds_its_own)
}

/// Its kubelet is done with it, or it was deleted by force.
fn is_shut_down(pod: &Pod) -> bool {
    pod.meta.is_deleting() && pod.meta.deletion_grace_period_seconds == Some(0)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, Planned};
    use bulkhead_views::testing::{Edit, controlled_by, ready_pod};
    use serde_json::{Value, json};

    use super::*;
    use crate::storage::test_objects::unreadable;

    const PATCH: &str = "patch persistentvolumeclaims web-data";

    fn claim() -> Value {
        json!({"metadata": {"name": "web-data", "finalizers": ["other", FINALIZER]}})
    }

    fn deleted_claim() -> Value {
        claim().with(json!({"metadata": {"deletionTimestamp": NOW}}))
    }

    fn pod(source: Value) -> Value {
        let volumes = [json!({"name": "tmp", "emptyDir": {}}), source.with(json!({"name": "data"}))];
        ready_pod("web", "web").with(json!({"spec": {"volumes": volumes}}))
    }

    fn user() -> Value {
        pod(json!({"persistentVolumeClaim": {"claimName": "web-data"}}))
    }

    fn shut_down() -> Value {
        json!({"metadata": {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 0}})
    }

    fn plan(claim: Value, pod: Value) -> Planned {
        Fixture::new(controller()).add::<Claim>(claim).add::<Pod>(pod).reconcile("web-data")
    }

    #[test]
    fn a_claim_gets_the_finalizer_once() {
        plan(claim(), user()).assert_does_nothing();
        let planned = plan(claim().with(json!({"metadata": {"finalizers": null}})), user());
        assert_eq!(planned.body(PATCH), &json!({"metadata": {"finalizers": [FINALIZER]}}));
    }

    #[test]
    fn a_deleted_claim_is_held_by_a_scheduled_pod_even_a_finished_one() {
        plan(deleted_claim(), user()).assert_does_nothing();
        plan(deleted_claim(), user().with(json!({"status": {"phase": "Succeeded"}}))).assert_does_nothing();
        let planned = plan(deleted_claim(), user().with(json!({"spec": {"nodeName": null}})));
        assert_eq!(planned.body(PATCH), &json!({"metadata": {"finalizers": ["other"]}}));
        assert!(planned.insists_on_fresh_lists);
    }

    #[test]
    fn an_ephemeral_volume_holds_its_own_claim_until_the_pod_is_shut_down() {
        let (pod, own) = (pod(json!({"ephemeral": {}})), deleted_claim().with(controlled_by::<Pod>("web")));
        plan(own.clone(), pod.clone()).assert_does_nothing();
        assert_eq!(plan(own, pod.clone().with(shut_down())).actions(), [PATCH]);
        assert_eq!(plan(deleted_claim(), pod).actions(), [PATCH]);
    }

    #[test]
    fn only_a_pod_that_lets_go_wakes_its_claims() {
        let mut fixture = Fixture::new(controller());
        fixture.add::<Claim>(deleted_claim());
        let successor = ready_pod("web", "web").with(json!({"metadata": {"uid": "another"}}));
        for new in [None, Some(successor), Some(user().with(shut_down()))] {
            assert_eq!(fixture.woken_by(Pod::KIND, Some(user()), new), ["web-data"]);
        }
        assert!(fixture.woken_by(Pod::KIND, Some(user()), Some(user())).is_empty());
    }

    #[test]
    fn an_unreadable_pod_holds_deleted_claims_and_keeps_none_from_being_protected() {
        let planned = plan(deleted_claim(), unreadable("odd"));
        assert!(planned.writes.is_empty());
        assert!(planned.events[0].starts_with("Warning KeptInDoubt"), "{:?}", planned.events);
        let unprotected = claim().with(json!({"metadata": {"finalizers": null}}));
        assert_eq!(plan(unprotected, unreadable("odd")).actions(), [PATCH]);
    }

    #[test]
    fn from_1_37_on_a_bound_claim_says_whether_it_is_unused() {
        let (mut fixture, bound) =
            (Fixture::new(controller()), claim().with(json!({"status": {"phase": "Bound"}})));
        fixture.add::<Claim>(bound.clone()).reconcile("web-data").assert_does_nothing();
        let unused = fixture.on_release(37).reconcile("web-data").writes.remove(0).body;
        assert_eq!(unused["status"]["conditions"][0]["reason"], "NoPodsUsingPVC");
        fixture.add::<Claim>(bound.with(unused)).reconcile("web-data").assert_does_nothing();

        assert_eq!(fixture.woken_by(Pod::KIND, None, Some(user())), ["web-data"]);
        let used = fixture.add::<Pod>(user()).reconcile("web-data").writes.remove(0).body;
        assert_eq!(used["status"]["conditions"][0]["status"], "False");
    }
}
