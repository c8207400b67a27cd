//! Accounts, and the few ConfigMaps and Secrets that belong to them.

use bulkhead_runtime::{IndexKey, Kind, Labels, Meta, Name, View};
use serde::{Deserialize, Deserializer};

pub const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
pub const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

#[derive(Debug, Deserialize)]
pub struct ServiceAccount {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub secrets: Box<[SecretReference]>,
}

#[derive(Debug, Deserialize)]
pub struct SecretReference {
    #[serde(default)]
    pub name: Name,
}

impl ServiceAccount {
    /// A Secret that states no UID means whichever account has the name.
    pub fn has_uid(&self, uid: &str) -> bool {
        uid.is_empty() || self.meta.uid.as_str() == uid
    }
}

impl View for ServiceAccount {
    const KIND: Kind = Kind::namespaced("", "v1", "ServiceAccount", "serviceaccounts");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}

#[derive(Debug, Deserialize)]
pub struct RootCaMap {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub data: Labels,
}

impl RootCaMap {
    pub const NAME: &str = "kube-root-ca.crt";
}

impl View for RootCaMap {
    const KIND: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.name=kube-root-ca.crt");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.meta.name == Self::NAME
    }
}

#[derive(Debug, Deserialize)]
pub struct TokenSecret {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default, rename = "type")]
    secret_type: Name,
    #[serde(default)]
    pub data: TokenData,
}

/// The token itself is never kept.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TokenData {
    #[serde(rename = "token", deserialize_with = "is_filled")]
    pub has_token: bool,
    #[serde(rename = "namespace", deserialize_with = "is_filled")]
    pub has_namespace: bool,
    /// In base64.
    #[serde(rename = "ca.crt")]
    pub root_ca: Option<Box<str>>,
}

fn is_filled<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.is_some_and(|value| !value.is_empty()))
}

impl TokenSecret {
    /// The index of the Secrets that name an account.
    pub fn of_account(name: &str) -> IndexKey {
        IndexKey::new("account", name)
    }

    pub fn account_name(&self) -> &str {
        self.meta.annotations.get(ACCOUNT_NAME).unwrap_or_default()
    }

    /// Empty until the token is issued.
    pub fn account_uid(&self) -> &str {
        self.meta.annotations.get(ACCOUNT_UID).unwrap_or_default()
    }
}

impl View for TokenSecret {
    const KIND: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
    const FIELD_SELECTOR: Option<&'static str> = Some("type=kubernetes.io/service-account-token");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.secret_type == "kubernetes.io/service-account-token"
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| [ACCOUNT_NAME, ACCOUNT_UID].contains(&key));
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![Self::of_account(self.account_name())]
    }
}
