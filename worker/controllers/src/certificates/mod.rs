//! CertificateSigningRequests: approving those of kubelets, signing for the built-in signers, and removing old ones.

mod alternative_names;
mod ambiguity;
mod approval;
mod authority;
mod cleaning;
mod flags;
mod pem_text;
mod pod_requests;
mod request;
#[cfg(test)]
mod request_tests;
mod rules;
mod signing;
#[cfg(test)]
mod tests;
mod trust_bundle;
mod view;

use bulkhead_runtime::Kind;

pub use approval::approver;
pub use cleaning::cleaner;
pub use flags::{BadSigningFlags, SigningFlags};
pub use pod_requests::pod_request_cleaner;
pub use signing::signer;
pub use trust_bundle::bundle_publisher;

pub const DUTY: &str = "certificates";
const ACCOUNT: &str = "certificate-controller";

/// Not a stored kind. The apiserver asks RBAC about it, by the signer's name, before it takes an approval or a
/// certificate.
const SIGNERS: Kind = Kind::cluster_scoped("certificates.k8s.io", "v1", "Signer", "signers");
