//! The CA bundle and the signing key, read and checked at start-up.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_support::files::{FileError, read_pem};
use bulkhead_support::flags;

use super::signing_key::SigningKey;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AccountFlags {
    /// The CA bundle (PEM) for kube-root-ca.crt and token Secrets. Needed in a pod [default: the kubeconfig's]
    #[arg(long = "root-ca-file", value_name = "FILE", value_parser = certificates)]
    pub(super) given_root_ca: Option<String>,

    /// The RSA or ECDSA key (PEM) that signs the tokens in Secrets. Without it none are issued
    #[arg(long = "service-account-private-key-file", value_name = "FILE", value_parser = signing_key)]
    pub(super) signing_key: Option<Arc<SigningKey>>,

    /// How long an automatically made token Secret may go unused before it is invalidated, and then deleted
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "8760h")]
    pub(super) legacy_service_account_token_clean_up_period: Duration,
    /// The CA bundle by which this worker knows the apiserver.
    #[arg(skip)]
    pub own_root_ca: String,
    #[arg(skip)]
    pub is_in_pod: bool,
}

impl AccountFlags {
    pub fn root_ca(&self) -> &str {
        self.given_root_ca.as_deref().unwrap_or(&self.own_root_ca)
    }

    /// A pod's own bundle is the one that was last published, so a new CA would never get out.
    pub fn missing_root_ca(&self) -> Option<&'static str> {
        (self.is_in_pod && self.given_root_ca.is_none()).then_some("--root-ca-file")
    }

    pub fn missing_key(&self) -> Option<&'static str> {
        self.signing_key.is_none().then_some("--service-account-private-key-file")
    }
}

#[derive(Debug, thiserror::Error)]
enum BadPem {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error("it holds no PEM certificate")]
    NoCertificate,
    #[error("it holds a private key, which would be published in every namespace")]
    HasKey,
    #[error(
        "it holds no unencrypted PEM private key: RSA of 2048 to 8192 bits, or ECDSA on P-256, P-384 or P-521"
    )]
    NoKey,
}

fn certificates(path: &str) -> Result<String, BadPem> {
    let (text, blocks) = read_pem(path)?;
    if !blocks.iter().any(|block| block.tag() == "CERTIFICATE") {
        return Err(BadPem::NoCertificate);
    }
    if blocks.iter().any(|block| block.tag().ends_with("PRIVATE KEY")) {
        return Err(BadPem::HasKey);
    }
    Ok(text)
}

fn signing_key(path: &str) -> Result<Arc<SigningKey>, BadPem> {
    let key = read_pem(path)?.1.iter().find_map(SigningKey::from_pem).map(Arc::new);
    key.ok_or(BadPem::NoKey)
}
