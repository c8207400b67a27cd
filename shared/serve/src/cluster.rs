//! The connection to the apiserver.

use std::path::{Path, PathBuf};

use axum::http::{HeaderValue, Uri, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_support::error::one_line;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

/// The apiserver takes the field manager from the part before the slash, and GitOps tools match on it.
const USER_AGENT: &str = concat!("kube-controller-manager/bulkhead-", env!("CARGO_PKG_VERSION"));

/// Causes are kept as one line of text, because a YAML error goes on to quote the file, keys included.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error("no --kubeconfig was given, and this is not a pod with a service account: {0}")]
    NotInCluster(String),
    #[error("the apiserver's address {0} does not start with https:// or http://")]
    Address(Uri),
}

/// Builds a client from a kubeconfig, or else from the pod's service account. `master` overrides the
/// apiserver's address. Nothing is sent yet.
pub async fn connect(kubeconfig: Option<&Path>, master: Option<&Uri>) -> Result<Client, ConnectError> {
    let unusable = |error: &dyn std::error::Error| match kubeconfig {
        Some(path) => ConnectError::Kubeconfig { path: path.to_owned(), cause: one_line(error) },
        None => ConnectError::NotInCluster(one_line(error)),
    };
    let mut config = match (kubeconfig, master) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
            let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            config.map_err(|error| unusable(&error))?
        }
        (None, Some(master)) => Config::new(master.clone()),
        (None, None) => Config::incluster().map_err(|error| unusable(&error))?,
    };
    if let Some(master) = master {
        config.cluster_url = master.clone();
    }
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err(ConnectError::Address(config.cluster_url));
    }
    // A blind resend could create an object twice, or land after its shard has moved.
    config.default_retry = false;
    config.headers.push((header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
    Client::try_from(config).map_err(|error| unusable(&error))
}

/// The CA bundle by which [`connect`] knows the apiserver, or nothing if there is none. `kube` keeps only the parsed
/// certificates, and the bundle must be published byte for byte.
pub fn root_ca(kubeconfig: Option<&Path>) -> String {
    let read = || {
        let Some(path) = kubeconfig else {
            return std::fs::read(Config::incluster().ok()?.root_cert_file?).ok();
        };
        let Kubeconfig { contexts, clusters, current_context, .. } = Kubeconfig::read_from(path).ok()?;
        let context =
            contexts.into_iter().find(|named| Some(&named.name) == current_context.as_ref())?.context?;
        let cluster = clusters.into_iter().find(|named| named.name == context.cluster)?.cluster?;
        match cluster.certificate_authority_data {
            Some(data) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok(),
            None => std::fs::read(cluster.certificate_authority?).ok(),
        }
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}
