//! Whether the fleet may stand in for the manager of this Kubernetes. No I/O.

use std::sync::Arc;

use bulkhead_model::features::{Features, NEWEST_MINOR, UNBUILT};
use bulkhead_proto::admin::KubernetesStatus;
use tokio::sync::watch;

use super::sightings::Server;
use crate::members::{Member, Members};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Acceptance {
    /// Take charge also of this release, such as 1.38, which is newer than Bulkhead knows
    #[arg(long, value_name = "VERSION,..", value_delimiter = ',', value_parser = release)]
    accept_kubernetes_version: Vec<String>,
    /// Take charge although these gates are on, which change controllers in ways that Bulkhead does not have
    #[arg(long, value_name = "GATE,..", value_delimiter = ',')]
    accept_feature_gates: Vec<String>,
}

fn release(text: &str) -> Result<String, &'static str> {
    let minor = text.trim_start_matches('v').strip_prefix("1.").and_then(|minor| minor.parse::<u16>().ok());
    minor.map(|minor| format!("1.{minor}")).ok_or("expected a release without its patch, such as 1.38")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Support {
    #[default]
    Full,
    /// No apiserver has answered yet.
    Unknown,
    /// With the reason.
    Lacking(String),
}

#[derive(Clone)]
pub struct Kubernetes {
    pub server: watch::Receiver<Option<Server>>,
    pub acceptance: Arc<Acceptance>,
}

impl Kubernetes {
    pub fn support(&self, members: &Members) -> Support {
        let Some(server) = &*self.server.borrow() else { return Support::Unknown };
        let (version, gates) = self.acceptance.unsupported(server, members);
        let too_new = version.map(|version| {
            format!(
                "Kubernetes {version} is newer than 1.{NEWEST_MINOR}, the last that this Bulkhead knows (to go ahead, give \
                 the coordinators --accept-kubernetes-version={version})"
            )
        });
        let unbuilt = Some(gates.join(",")).filter(|gates| !gates.is_empty()).map(|gates| {
            format!(
                "Bulkhead does not have what the feature gates {gates} add to controllers (to go without, give the \
                 coordinators --accept-feature-gates={gates})"
            )
        });
        match Vec::from_iter(too_new.into_iter().chain(unbuilt)) {
            reasons if reasons.is_empty() => Support::Full,
            reasons => Support::Lacking(reasons.join("; ")),
        }
    }

    pub fn status(&self, members: &Members) -> Option<KubernetesStatus> {
        let server = self.server.borrow().clone()?;
        let (version, gates) = self.acceptance.unsupported(&server, members);
        Some(KubernetesStatus {
            version: format!("1.{}", server.minor),
            feature_gates: Features::of(server.minor, &server.gates).gates().map(Into::into).collect(),
            unsupported: version.into_iter().chain(gates.into_iter().map(Into::into)).collect(),
        })
    }

    pub fn warning(&self) -> Option<String> {
        let problem = self.server.borrow().as_ref()?.problem.clone()?;
        Some(format!(
            "the apiserver's feature gates cannot be read, so its release's defaults are assumed: {problem}"
        ))
    }
}

impl Acceptance {
    fn unsupported(&self, server: &Server, members: &Members) -> (Option<String>, Vec<&'static str>) {
        let version = Some(format!("1.{}", server.minor)).filter(|version| {
            server.minor > NEWEST_MINOR && !self.accept_kubernetes_version.contains(version)
        });
        let is_on = |gate: &&str| {
            let on_server = server.gates.get(*gate).copied().unwrap_or(false);
            let on_worker = |(_, member): (_, &Member)| {
                member.profile.feature_gates.get(*gate).copied().unwrap_or(on_server)
            };
            members.live().map(on_worker).max().unwrap_or(on_server)
        };
        let is_accepted = |gate: &&str| self.accept_feature_gates.iter().any(|accepted| accepted == gate);
        (version, UNBUILT.into_iter().filter(|gate| is_on(gate) && !is_accepted(gate)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_that_very_version_and_gate_can_be_accepted() {
        let gates = [("GenericWorkload".into(), true), ("StorageVersionAPI".into(), false)].into();
        let server = Server { minor: NEWEST_MINOR + 2, gates, problem: None };
        let unsupported = |minor: u16, gate: &str| {
            let (version, gate) = (release(&format!("v1.{minor}")).unwrap(), gate.to_owned());
            let acceptance =
                Acceptance { accept_kubernetes_version: vec![version], accept_feature_gates: vec![gate] };
            acceptance.unsupported(&server, &Members::default())
        };
        assert_eq!(unsupported(server.minor, "GenericWorkload"), (None, vec![]));
        let refused = (Some(format!("1.{}", server.minor)), vec!["GenericWorkload"]);
        assert_eq!(unsupported(server.minor - 1, "StorageVersionAPI"), refused);
    }
}
