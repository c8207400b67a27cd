//! Where the apiserver is, and who we are to it.

use std::path::{Path, PathBuf};

use axum::http::{HeaderValue, Uri, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bulkhead_support::error::one_line;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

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

/// A kubeconfig, or else the pod's service account. `master` overrides the apiserver's address.
pub(super) struct Settings {
    pub kubeconfig: Option<PathBuf>,
    pub master: Option<Uri>,
}

impl Settings {
    pub async fn read(&self) -> Result<Config, ConnectError> {
        let mut config = match (&self.kubeconfig, &self.master) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).map_err(|error| self.unusable(&error))?;
                let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
                config.map_err(|error| self.unusable(&error))?
            }
            (None, Some(master)) => Config::new(master.clone()),
            (None, None) => Config::incluster().map_err(|error| self.unusable(&error))?,
        };
        if let Some(master) = &self.master {
            config.cluster_url = master.clone();
        }
        if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
            return Err(ConnectError::Address(config.cluster_url));
        }
        // A blind resend could create an object twice, or land after its shard has moved.
        config.default_retry = false;
        config.headers.push((header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
        Ok(config)
    }

    /// The files that `config` was made from, or takes its credentials from.
    pub fn files(&self, config: &Config) -> Vec<PathBuf> {
        let user = &config.auth_info;
        let credentials = [&user.client_certificate, &user.client_key, &user.token_file];
        credentials.into_iter().flatten().map(PathBuf::from).chain(self.kubeconfig.clone()).collect()
    }

    pub fn unusable(&self, error: &dyn std::error::Error) -> ConnectError {
        match &self.kubeconfig {
            Some(path) => ConnectError::Kubeconfig { path: path.clone(), cause: one_line(error) },
            None => ConnectError::NotInCluster(one_line(error)),
        }
    }
}

/// The CA bundle by which [`connect`](super::connect) knows the apiserver, or nothing if there is none. `kube` keeps only the parsed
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
