//! Which authority signs for which signer.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_shared::flags;

use super::authority::Authority;
use super::rules::Signer;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct SigningFlags {
    /// The CA certificate (PEM) of every built-in signer
    #[arg(long, value_name = "FILE", requires = "cluster_signing_key_file")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_cert_file")]
    cluster_signing_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kube-apiserver-client
    #[arg(
        long,
        value_name = "FILE",
        requires = "cluster_signing_kube_apiserver_client_key_file",
        conflicts_with = "cluster_signing_cert_file"
    )]
    cluster_signing_kube_apiserver_client_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_kube_apiserver_client_cert_file")]
    cluster_signing_kube_apiserver_client_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kube-apiserver-client-kubelet
    #[arg(
        long,
        value_name = "FILE",
        requires = "cluster_signing_kubelet_client_key_file",
        conflicts_with = "cluster_signing_cert_file"
    )]
    cluster_signing_kubelet_client_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_kubelet_client_cert_file")]
    cluster_signing_kubelet_client_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kubelet-serving
    #[arg(
        long,
        value_name = "FILE",
        requires = "cluster_signing_kubelet_serving_key_file",
        conflicts_with = "cluster_signing_cert_file"
    )]
    cluster_signing_kubelet_serving_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_kubelet_serving_cert_file")]
    cluster_signing_kubelet_serving_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/legacy-unknown
    #[arg(
        long,
        value_name = "FILE",
        requires = "cluster_signing_legacy_unknown_key_file",
        conflicts_with = "cluster_signing_cert_file"
    )]
    cluster_signing_legacy_unknown_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_legacy_unknown_cert_file")]
    cluster_signing_legacy_unknown_key_file: Option<PathBuf>,
    /// The longest that a certificate lasts
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "8760h")]
    pub(super) cluster_signing_duration: Duration,
}

impl SigningFlags {
    /// The files are read for each certificate, so that a new CA is used without a restart.
    pub(super) fn authority(&self, signer: Signer) -> Option<Result<Authority, String>> {
        self.files(signer).map(|(certificate, key)| Authority::read(certificate, key))
    }

    fn files(&self, signer: Signer) -> Option<(&PathBuf, &PathBuf)> {
        let (certificate, key) = match signer {
            _ if self.cluster_signing_cert_file.is_some() => {
                (&self.cluster_signing_cert_file, &self.cluster_signing_key_file)
            }
            Signer::Client => (
                &self.cluster_signing_kube_apiserver_client_cert_file,
                &self.cluster_signing_kube_apiserver_client_key_file,
            ),
            Signer::KubeletClient => (
                &self.cluster_signing_kubelet_client_cert_file,
                &self.cluster_signing_kubelet_client_key_file,
            ),
            Signer::KubeletServing => (
                &self.cluster_signing_kubelet_serving_cert_file,
                &self.cluster_signing_kubelet_serving_key_file,
            ),
            Signer::Legacy => (
                &self.cluster_signing_legacy_unknown_cert_file,
                &self.cluster_signing_legacy_unknown_key_file,
            ),
        };
        certificate.as_ref().zip(key.as_ref())
    }

    pub fn check(&self) -> Result<(), String> {
        Signer::ALL
            .into_iter()
            .filter_map(|signer| self.authority(signer))
            .try_for_each(|authority| authority.map(drop))
    }

    pub fn missing_authority(&self) -> Option<&'static str> {
        Signer::ALL
            .iter()
            .all(|signer| self.files(*signer).is_none())
            .then_some("--cluster-signing-cert-file")
    }
}
