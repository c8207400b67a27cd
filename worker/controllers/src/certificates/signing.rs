//! Issues the certificates of approved requests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_runtime::{Controller, Halt, Outcome, Plan, Reason, Scope, View, World, Write};
use bulkhead_views::conditions::Condition;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::request::Request;
use super::rules::Signer;
use super::view::Csr;
use super::{ACCOUNT, DUTY, SIGNERS, SigningFlags};

/// Allows for clocks that are behind ours.
pub const BACKDATING: SignedDuration = SignedDuration::from_mins(5);
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_mins(10);
/// Backdating takes nothing from a life that is shorter than this.
const SHORT_LIFE: SignedDuration = SignedDuration::from_hours(8);

pub fn signer(flags: &SigningFlags) -> Controller {
    let flags = flags.clone();
    let controller = Controller::new(
        "certificatesigningrequest-signing-controller",
        Scope::Duty(DUTY),
        move |name, world| reconcile(name, &flags, world),
    )
    .account(ACCOUNT)
    .reconciles::<Csr>()
    .explains(|csr: &Csr, world| {
        let waits = !csr.is_approved() && !csr.is_closed();
        world.explain(|| {
            waits.then(|| Reason::symptom(csr, "NotApproved", "waits for somebody to approve it"))
        });
    })
    .may_on(&["patch"], Csr::KIND, "status");
    Signer::ALL.iter().fold(controller, |controller, signer| {
        controller.may_only("sign", SIGNERS, None, Some(signer.name()))
    })
}

fn reconcile(name: &str, flags: &SigningFlags, world: &World<'_>) -> Outcome {
    let Some(csr) = world.get::<Csr>(name).filter(|csr| csr.is_approved() && !csr.is_closed()) else {
        return Ok(Plan::new());
    };
    let signer = Signer::ALL.into_iter().find(|signer| signer.name() == csr.spec.signer_name);
    let Some((signer, authority)) = signer.and_then(|signer| Some((signer, flags.authority(signer)?))) else {
        let text =
            format!("waits for the signer {}, whose key this fleet does not have", csr.spec.signer_name);
        world.explain(|| Reason::cause(csr, "OtherSigner", text));
        return Ok(Plan::new());
    };
    let checked =
        Request::parse(&csr.spec.request).map_err(|ambiguity| ambiguity.message()).and_then(|request| {
            match signer.check(&request, &csr.spec.usages) {
                Ok(()) => Ok(request),
                Err(violation) => Err(violation.to_string()),
            }
        });
    let request = match checked {
        Ok(request) => request,
        Err(message) => {
            let failure = Condition::new("Failed", true, "SignerValidationFailure", message, world.now());
            return Ok(csr.add_condition("status", failure).into());
        }
    };
    let authority = authority.map_err(|error| Halt::Failed(error.to_string()))?;
    if authority.expiry() <= world.now() {
        return Err(Halt::Failed(format!("the CA of {} expired at {}", signer.name(), authority.expiry())));
    }
    let validity = [world.now() - BACKDATING, end_of_life(csr, flags, world.now()).min(authority.expiry())];
    let issued = (!world.is_rehearsal()).then(|| authority.issue(&request, &csr.spec.usages, validity));
    let certificate = issued
        .transpose()
        .map_err(|error| Halt::Failed(format!("cannot sign: {error}")))?
        .unwrap_or_default();
    Ok(Write::patch(csr, json!({"status": {"certificate": BASE64_STANDARD.encode(certificate)}}))
        .subresource("status")
        .into())
}

fn end_of_life(csr: &Csr, flags: &SigningFlags, now: Timestamp) -> Timestamp {
    let longest = flags.cluster_signing_duration.try_into().unwrap_or(SignedDuration::MAX);
    let life = match csr.spec.expiration_seconds.map(SignedDuration::from_secs) {
        Some(asked) if asked <= longest => asked.max(SHORTEST_LIFE),
        _ => longest,
    };
    let start = if life < SHORT_LIFE { now } else { now - BACKDATING };
    start.checked_add(life).unwrap_or(Timestamp::MAX)
}
