//! Marks each generation of a ValidatingAdmissionPolicy as seen, which clients wait for.
//!
//! Stock also type-checks the expressions against the kinds' schemas, and lists what it finds as warnings. No Rust
//! crate has Kubernetes' CEL types, so there are none here. The apiserver enforces the policy either way.

use bulkhead_runtime::{Controller, Kind, Meta, Outcome, Reach, Scope, View, World, Write};
use serde::Deserialize;
use serde_json::json;

use super::DUTY;

#[derive(Deserialize)]
struct Policy {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
}

impl View for Policy {
    const KIND: Kind = Kind::cluster_scoped(
        "admissionregistration.k8s.io",
        "v1",
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    );
    const REACH: Reach = Reach::Duty(DUTY);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn controller() -> Controller {
    Controller::new("validatingadmissionpolicy-status-controller", Scope::Duty(DUTY), reconcile)
        .reconciles::<Policy>()
        .may_on(&["patch"], Policy::KIND, "status")
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let unseen =
        world.get::<Policy>(name).filter(|policy| policy.status.observed_generation < policy.meta.generation);
    let report = |policy: &Policy| {
        let status = json!({"observedGeneration": policy.meta.generation, "typeChecking": {"expressionWarnings": null}});
        Write::patch(policy, json!({"status": status})).subresource("status")
    };
    Ok(unseen.map(report).into())
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::Fixture;

    use super::*;

    #[test]
    fn each_generation_is_reported_once() {
        let plan = |seen: i64| {
            let policy =
                json!({"metadata": {"name": "p", "generation": 2}, "status": {"observedGeneration": seen}});
            Fixture::new(controller()).add::<Policy>(policy).reconcile("p")
        };
        assert_eq!(
            plan(1).body("patch validatingadmissionpolicies/status p")["status"]["observedGeneration"],
            2
        );
        plan(2).assert_does_nothing();
    }
}
