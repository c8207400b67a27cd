//! The kinds that admission consults. A change to one may lift a refusal, so the refused write is tried again then.

use bulkhead_runtime::{ApiError, Gate, Kind};

const ADMISSION: &str = "admissionregistration.k8s.io";

pub const GATES: &[Gate] = &[
    // These three change often, so only the refusals that name them count.
    gate(Kind::namespaced("", "v1", "ResourceQuota", "resourcequotas"), |error| {
        error.message.contains("quota")
    }),
    gate(Kind::namespaced("", "v1", "ServiceAccount", "serviceaccounts"), |error| {
        error.message.contains("service account") || error.message.contains("serviceaccount")
    }),
    gate(Kind::namespaced("", "v1", "ConfigMap", "configmaps"), is_from_policy),
    Gate { decides_in: |namespace| &namespace.name, ..any(Kind::NAMESPACE) },
    any(Kind::namespaced("", "v1", "LimitRange", "limitranges")),
    any(Kind::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses")),
    any(Kind::cluster_scoped("node.k8s.io", "v1", "RuntimeClass", "runtimeclasses")),
    any(Kind::cluster_scoped(
        ADMISSION,
        "v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    )),
    any(Kind::cluster_scoped(
        ADMISSION,
        "v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    )),
    any(Kind::cluster_scoped(ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies")),
    any(Kind::cluster_scoped(
        ADMISSION,
        "v1",
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
    )),
];

const fn gate(kind: Kind, may_have_caused: fn(&ApiError) -> bool) -> Gate {
    Gate { kind, decides_in: |object| &object.namespace, may_have_caused }
}

const fn any(kind: Kind) -> Gate {
    gate(kind, |_| true)
}

/// Policies mostly take their parameters from ConfigMaps.
fn is_from_policy(error: &ApiError) -> bool {
    error.message.contains("ValidatingAdmissionPolicy")
}
