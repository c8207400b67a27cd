//! Approves kubelets' client certificates, if whoever asked has the right to one.

use bulkhead_runtime::{Controller, Event, Halt, Outcome, Plan, Query, Reason, Scope, View, World};
use bulkhead_views::conditions::Condition;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::json;

use super::request::Request;
use super::rules::Signer;
use super::view::{Csr, Spec};
use super::{ACCOUNT, DUTY, SIGNERS};

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_millis(500);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);

pub fn approver() -> Controller {
    Controller::new("certificatesigningrequest-approving-controller", Scope::Duty(DUTY), reconcile)
        .account(ACCOUNT)
        .reconciles::<Csr>()
        .may_on(&["patch"], Csr::KIND, "approval")
        .may_only("approve", SIGNERS, None, Some(Signer::KubeletClient.name()))
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let is_open = |csr: &&Csr| {
        csr.spec.signer_name == Signer::KubeletClient.name() && !csr.has("Approved") && !csr.is_closed()
    };
    let Some(csr) = world.get::<Csr>(name).filter(is_open) else { return Ok(plan) };
    let request = match Request::parse(&csr.spec.request) {
        Ok(request) => request,
        Err(ambiguity) => return Ok(Event::warning(csr, "NotApproved", ambiguity.message()).once().into()),
    };
    if Signer::KubeletClient.check(&request, &csr.spec.usages).is_err() {
        return Ok(plan);
    }

    let renewal = (csr.spec.username == request.user()).then_some(("selfnodeclient", "self kubelet"));
    for (right, what) in renewal.into_iter().chain([("nodeclient", "kubelet")]) {
        if has_right(&csr.spec, right, world)? {
            let message = format!("Auto approving {what} client certificate after SubjectAccessReview.");
            return Ok(csr
                .add_condition(
                    "approval",
                    Condition::new("Approved", true, "AutoApproved", message, world.now()),
                )
                .into());
        }
    }
    let text = || {
        format!(
            "is not approved, since {} may not create certificatesigningrequests/nodeclient",
            csr.spec.username
        )
    };
    world.explain(|| Reason::cause(csr, "NoRight", text()));
    // The right may be granted later, which changes nothing that is watched.
    let age = world.now().duration_since(csr.meta.created);
    plan.wake_at(world.now() + (age / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    Ok(plan)
}

fn has_right(asker: &Spec, subresource: &str, world: &World<'_>) -> Result<bool, Halt> {
    #[derive(Deserialize)]
    struct Review {
        status: Verdict,
    }
    #[derive(Deserialize)]
    struct Verdict {
        allowed: bool,
    }
    let review = json!({
        "user": asker.username, "uid": asker.uid, "groups": asker.groups, "extra": asker.extra,
        "resourceAttributes": {
            "verb": "create", "group": Csr::KIND.group, "version": "*",
            "resource": Csr::KIND.plural, "subresource": subresource,
        },
    });
    Ok(world.ask::<Review>(Query::access_review(&review))??.status.allowed)
}
