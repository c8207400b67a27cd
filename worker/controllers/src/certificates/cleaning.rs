//! Removes requests that have served their purpose, or never will.

use bulkhead_runtime::{Controller, Outcome, Plan, Scope, View, World, Write};
use der::Decode;
use jiff::{SignedDuration, Timestamp};
use x509_cert::Certificate;

use super::request::first_block;
use super::view::Csr;
use super::{ACCOUNT, DUTY, authority};
use crate::common::expiry::when_due;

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
    Ok(when_due(due(csr), Write::delete_if_unchanged(csr), world))
}

fn due(csr: &Csr) -> Option<Timestamp> {
    let after =
        |condition, time| csr.status.conditions.get(condition)?.last_update_time?.checked_add(time).ok();
    let certificate =
        first_block(&csr.status.certificate).and_then(|block| Certificate::from_der(block.contents()).ok());
    let times = [
        after("Denied", KEPT_CLOSED),
        after("Failed", KEPT_CLOSED),
        after("Approved", if csr.status.certificate.is_empty() { KEPT_OPEN } else { KEPT_CLOSED }),
        csr.status.conditions.0.is_empty().then(|| csr.meta.created + KEPT_OPEN),
        certificate.as_ref().map(authority::expiry),
    ];
    times.into_iter().flatten().min()
}
