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

    pub fn check(self, request: &Request, usages: &[Name]) -> Result<(), String> {
        match self {
            Self::Client => check_client(usages),
            Self::KubeletClient => {
                check_node(request, &["DNS", "Email", "IP", "URI"])?;
                check_usages(usages, [CLIENT, SIGNATURE, ENCIPHERMENT])
            }
            Self::KubeletServing => {
                check_node(request, &["Email", "URI"])?;
                if request.names.is_empty() {
                    return Err("DNS or IP subjectAltName is required".to_owned());
                }
                check_usages(usages, [SIGNATURE, ENCIPHERMENT, SERVER])
            }
            Self::Legacy => Ok(()),
        }
    }
}

fn check_client(usages: &[Name]) -> Result<(), String> {
    match usages.iter().find(|usage| ![SIGNATURE, ENCIPHERMENT, CLIENT].contains(&usage.as_str())) {
        Some(usage) => Err(format!("invalid usage for client certificate: {usage}")),
        None if usages.iter().any(|usage| usage == CLIENT) => Ok(()),
        None => Err(format!("missing required usage for client certificate: {CLIENT}")),
    }
}

fn check_node(request: &Request, forbidden_names: &[&str]) -> Result<(), String> {
    let is_asked = |kind: &&&str| request.names.iter().any(|name| name_type(name) == Some(kind));
    if request.groups() != ["system:nodes"] {
        Err("subject organization is not system:nodes".to_owned())
    } else if let Some(kind) = forbidden_names.iter().find(is_asked) {
        Err(format!("{kind} subjectAltNames are not allowed"))
    } else if !request.user().starts_with("system:node:") {
        Err("subject common name does not begin with system:node:".to_owned())
    } else {
        Ok(())
    }
}

fn check_usages(usages: &[Name], wanted: [&str; 3]) -> Result<(), String> {
    let asked: BTreeSet<_> = usages.iter().map(Name::as_str).chain([ENCIPHERMENT]).collect();
    if asked == wanted.into() { Ok(()) } else { Err(format!("usages did not match [{}]", wanted.join(" "))) }
}
