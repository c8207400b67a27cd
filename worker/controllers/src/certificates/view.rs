//! CertificateSigningRequests.

use std::collections::BTreeMap;

use bulkhead_runtime::{Kind, Meta, Name, Reach, View, Write};
use bulkhead_views::conditions::{Condition, Conditions};
use serde::Deserialize;
use serde_json::json;

use super::DUTY;

#[derive(Debug, Deserialize)]
pub struct Csr {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// PEM, in base64.
    pub request: String,
    pub signer_name: Name,
    pub expiration_seconds: Option<i64>,
    pub usages: Vec<Name>,
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Option<Vec<String>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Conditions,
    /// PEM, in base64. Empty until it is issued.
    pub certificate: String,
}

impl View for Csr {
    const KIND: Kind = Kind::cluster_scoped(
        "certificates.k8s.io",
        "v1",
        "CertificateSigningRequest",
        "certificatesigningrequests",
    );
    const REACH: Reach = Reach::Duty(DUTY);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Csr {
    pub fn has(&self, condition: &str) -> bool {
        self.status.conditions.get(condition).is_some()
    }

    pub fn is_approved(&self) -> bool {
        self.status.conditions.is_true("Approved")
    }

    /// It has been issued, denied or failed.
    pub fn is_closed(&self) -> bool {
        !self.status.certificate.is_empty() || self.has("Denied") || self.has("Failed")
    }

    pub fn add_condition(&self, subresource: &'static str, condition: Condition) -> Write {
        let mut conditions = self.status.conditions.clone();
        conditions.set(Condition { last_update_time: condition.last_transition_time, ..condition });
        Write::patch(self, json!({"status": {"conditions": conditions}})).subresource(subresource)
    }
}
