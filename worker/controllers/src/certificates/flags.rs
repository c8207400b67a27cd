//! Which authority signs for which signer.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_support::flags;

use super::authority::{Authority, BadAuthority};
use super::rules::Signer;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct SigningFlags {
    /// The CA certificate (PEM) of every built-in signer
    #[arg(long, value_name = "FILE")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    cluster_signing_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kube-apiserver-client
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kube-apiserver-client-kubelet
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/kubelet-serving
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_key_file: Option<PathBuf>,
    /// The CA certificate (PEM) of kubernetes.io/legacy-unknown
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_key_file: Option<PathBuf>,
    /// The longest that a certificate lasts
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "8760h")]
    pub(super) cluster_signing_duration: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum BadSigningFlags {
    #[error("each --cluster-signing-*cert-file needs its --cluster-signing-*key-file, and the reverse")]
    Unpaired,
    #[error("--cluster-signing-cert-file is for every signer, and excludes the files of a single one")]
    CommonAndOwn,
    #[error(transparent)]
    Authority(#[from] BadAuthority),
}

impl SigningFlags {
    /// The files are read for each certificate, so that a new CA is used without a restart.
    pub(super) fn authority(&self, signer: Signer) -> Option<Result<Authority, BadAuthority>> {
        self.files(signer).map(|(certificate, key)| Authority::read(certificate, key))
    }

    /// The pair for all signers, and then one for each of [`Signer::ALL`].
    fn pairs(&self) -> [[&Option<PathBuf>; 2]; 5] {
        [
            [&self.cluster_signing_cert_file, &self.cluster_signing_key_file],
            [
                &self.cluster_signing_kube_apiserver_client_cert_file,
                &self.cluster_signing_kube_apiserver_client_key_file,
            ],
            [&self.cluster_signing_kubelet_client_cert_file, &self.cluster_signing_kubelet_client_key_file],
            [&self.cluster_signing_kubelet_serving_cert_file, &self.cluster_signing_kubelet_serving_key_file],
            [&self.cluster_signing_legacy_unknown_cert_file, &self.cluster_signing_legacy_unknown_key_file],
        ]
    }

    fn files(&self, signer: Signer) -> Option<(&PathBuf, &PathBuf)> {
        let [common, own @ ..] =
            self.pairs().map(|[certificate, key]| certificate.as_ref().zip(key.as_ref()));
        common.or(own[signer as usize])
    }

    pub fn check(&self) -> Result<(), BadSigningFlags> {
        let [common, own @ ..] = self.pairs();
        if self.pairs().iter().any(|[certificate, key]| certificate.is_some() != key.is_some()) {
            return Err(BadSigningFlags::Unpaired);
        }
        if common[0].is_some() && own.iter().any(|[certificate, _]| certificate.is_some()) {
            return Err(BadSigningFlags::CommonAndOwn);
        }
        Signer::ALL
            .into_iter()
            .filter_map(|signer| self.authority(signer))
            .try_for_each(|authority| Ok(authority.map(drop)?))
    }

    pub fn missing_authority(&self) -> Option<&'static str> {
        Signer::ALL
            .iter()
            .all(|signer| self.files(*signer).is_none())
            .then_some("--cluster-signing-cert-file")
    }
}
