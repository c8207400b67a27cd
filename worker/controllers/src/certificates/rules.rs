//! What each built-in signer accepts. The messages are stock's, since clients show them.

use std::collections::BTreeSet;

use bulkhead_runtime::Name;

use super::alternative_names::name_type;
use super::request::Request;

const SIGNATURE: &str = "digital signature";
/// Only RSA keys have a use for it, so it may be left out.
const ENCIPHERMENT: &str = "key encipherment";
const CLIENT: &str = "client auth";
const SERVER: &str = "server auth";

#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("invalid usage for client certificate: {0}")]
    ClientUsage(Name),
    #[error("missing required usage for client certificate: {CLIENT}")]
    NotForClients,
    #[error("usages did not match [{}]", .0.join(" "))]
    Usages([&'static str; 3]),
    #[error("subject organization is not system:nodes")]
    Organization,
    #[error("subject common name does not begin with system:node:")]
    CommonName,
    #[error("{0} subjectAltNames are not allowed")]
    ForbiddenNames(&'static str),
    #[error("DNS or IP subjectAltName is required")]
    NoAlternativeName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signer {
    Client,
    KubeletClient,
    KubeletServing,
    Legacy,
}

impl Signer {
    pub const ALL: [Self; 4] = [Self::Client, Self::KubeletClient, Self::KubeletServing, Self::Legacy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "kubernetes.io/kube-apiserver-client",
            Self::KubeletClient => "kubernetes.io/kube-apiserver-client-kubelet",
            Self::KubeletServing => "kubernetes.io/kubelet-serving",
            Self::Legacy => "kubernetes.io/legacy-unknown",
        }
    }

    pub fn check(self, request: &Request, usages: &[Name]) -> Result<(), Violation> {
        match self {
            Self::Client => check_client(usages),
            Self::KubeletClient => {
                check_node(request, &["DNS", "Email", "IP", "URI"])?;
                check_usages(usages, [CLIENT, SIGNATURE, ENCIPHERMENT])
            }
            Self::KubeletServing => {
                check_node(request, &["Email", "URI"])?;
                if request.names.is_empty() {
                    return Err(Violation::NoAlternativeName);
                }
                check_usages(usages, [SIGNATURE, ENCIPHERMENT, SERVER])
            }
            Self::Legacy => Ok(()),
        }
    }
}

fn check_client(usages: &[Name]) -> Result<(), Violation> {
    match usages.iter().find(|usage| ![SIGNATURE, ENCIPHERMENT, CLIENT].contains(&usage.as_str())) {
        Some(usage) => Err(Violation::ClientUsage(usage.clone())),
        None if usages.iter().any(|usage| usage == CLIENT) => Ok(()),
        None => Err(Violation::NotForClients),
    }
}

fn check_node(request: &Request, forbidden_names: &[&'static str]) -> Result<(), Violation> {
    let is_asked = |kind: &&&str| request.names.iter().any(|name| name_type(name) == Some(kind));
    if request.groups() != ["system:nodes"] {
        Err(Violation::Organization)
    } else if let Some(kind) = forbidden_names.iter().find(is_asked) {
        Err(Violation::ForbiddenNames(kind))
    } else if !request.user().starts_with("system:node:") {
        Err(Violation::CommonName)
    } else {
        Ok(())
    }
}

fn check_usages(usages: &[Name], wanted: [&'static str; 3]) -> Result<(), Violation> {
    let asked: BTreeSet<_> = usages.iter().map(Name::as_str).chain([ENCIPHERMENT]).collect();
    if asked == wanted.into() { Ok(()) } else { Err(Violation::Usages(wanted)) }
}
