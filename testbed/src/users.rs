//! Who may talk to the apiserver.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

/// The name of the cluster and the context in every kubeconfig that the testbed writes.
pub const CONTEXT: &str = "bulkhead-testbed";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum User {
    Admin,
    /// All simulated kubelets together.
    Kubelet,
    Scheduler,
    Stock,
    Worker,
    Coordinator,
}

impl User {
    const ALL: [Self; 6] =
        [Self::Admin, Self::Kubelet, Self::Scheduler, Self::Stock, Self::Worker, Self::Coordinator];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Kubelet => "simulated-kubelet",
            Self::Scheduler => "system:kube-scheduler",
            Self::Stock => "system:kube-controller-manager",
            Self::Worker => "bulkhead-worker",
            Self::Coordinator => "bulkhead-coordinator",
        }
    }
}

/// Bearer tokens rather than client certificates, because they pass through the proxy.
#[derive(Clone)]
pub(crate) struct Tokens(HashMap<User, String>);

impl Tokens {
    pub fn generate() -> Self {
        Self(User::ALL.map(|user| (user, format!("{:032x}", rand::random::<u128>()))).into())
    }

    pub fn of(&self, user: User) -> &str {
        &self.0[&user]
    }

    /// The apiserver's `--token-auth-file`.
    pub fn csv(&self) -> String {
        let line = |user: User| {
            let groups = if matches!(user, User::Admin | User::Kubelet) { ",system:masters" } else { "" };
            format!("{},{name},{name}{groups}\n", self.of(user), name = user.name())
        };
        User::ALL.map(line).concat()
    }

    pub fn kubeconfig(&self, user: User, server: &str, ca_pem: &str) -> serde_json::Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": CONTEXT, "cluster": {
                "server": server,
                "certificate-authority-data": BASE64_STANDARD.encode(ca_pem),
            }}],
            "users": [{"name": user.name(), "user": {"token": self.of(user)}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": user.name()}}],
            "current-context": CONTEXT,
        })
    }
}
