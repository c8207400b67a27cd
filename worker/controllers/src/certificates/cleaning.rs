//! Removes requests that have served their purpose, or never will.

use bulkhead_runtime::{Controller, Halt, Outcome, Plan, Scope, View, World, Write};
use der::Decode;
use jiff::{SignedDuration, Timestamp};
use x509_cert::Certificate;

use super::pem_text::first_block;
use super::signing::BACKDATING;
use super::view::Csr;
use super::{ACCOUNT, DUTY, authority};
use crate::common::expiry::when_due;
use crate::common::managed_fields;

const KEPT_CLOSED: SignedDuration = SignedDuration::from_hours(1);
const KEPT_OPEN: SignedDuration = SignedDuration::from_hours(24);

pub fn cleaner() -> Controller {
    Controller::new("certificatesigningrequest-cleaner-controller", Scope::Duty(DUTY), reconcile)
        .account(ACCOUNT)
        .reconciles::<Csr>()
        .may(&["delete"], Csr::KIND)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(csr) = world.get::<Csr>(name).filter(|csr| !csr.meta.is_deleting()) else {
        return Ok(Plan::new());
    };
    Ok(when_due(due(csr, world)?, Write::delete_if_unchanged(csr), world))
}

fn due(csr: &Csr, world: &World<'_>) -> Result<Option<Timestamp>, Halt> {
    let after =
        |condition, time| csr.status.conditions.get(condition)?.last_update_time?.checked_add(time).ok();
    let certificate = first_block(&csr.status.certificate, "CERTIFICATE")
        .ok()
        .and_then(|der| Certificate::from_der(&der).ok());
    let approval_lapses = match after("Approved", KEPT_CLOSED) {
        _ if csr.status.certificate.is_empty() => after("Approved", KEPT_OPEN),
        // The signer may have come long after the approval, and the requester has yet to fetch the certificate.
        Some(time) if time <= world.now() => {
            let issued = issue_time(csr, certificate.as_ref(), world)?;
            issued.map_or(Some(time), |issued| issued.checked_add(KEPT_CLOSED).ok())
        }
        later => later,
    };
    let times = [
        after("Denied", KEPT_CLOSED),
        after("Failed", KEPT_CLOSED),
        approval_lapses,
        csr.status.conditions.0.is_empty().then(|| csr.meta.created + KEPT_OPEN),
        certificate.as_ref().map(authority::expiry),
    ];
    Ok(times.into_iter().flatten().min())
}

/// The apiserver's record comes first, since other signers backdate their certificates by any amount.
fn issue_time(
    csr: &Csr,
    certificate: Option<&Certificate>,
    world: &World<'_>,
) -> Result<Option<Timestamp>, Halt> {
    let writers = managed_fields::read(csr, world)?;
    let recorded =
        writers.iter().filter(|writer| writer.subresource == "status").filter_map(|it| it.time).max();
    Ok(recorded.or_else(|| {
        let start = certificate?.tbs_certificate().validity().not_before.to_system_time();
        Timestamp::try_from(start).ok()?.checked_add(BACKDATING).ok()
    }))
}
