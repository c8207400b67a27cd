//! The coordinator's rights, the fence, and the priority of both identities.

use serde_json::{Value, json};

use crate::fence;

const RBAC: &str = "rbac.authorization.k8s.io";
const COORDINATOR: &str = "bulkhead:coordinator";
/// Stock's Lease, and those of the programs whose controllers are optional.
const LEASES: [&str; 3] = ["kube-controller-manager", "kube-scheduler", "cloud-controller-manager"];

pub fn manifests(worker_user: &str, coordinator_user: &str) -> Vec<Value> {
    let cluster_wide = |name: &str| json!({"name": name});
    let in_kube_system = json!({"name": COORDINATOR, "namespace": "kube-system"});
    let api_version = format!("{RBAC}/v1");
    let binding = |role_kind: &str, metadata: Value, user: &str| {
        json!({
            "apiVersion": api_version, "kind": format!("{role_kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": metadata["name"]},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
        })
    };
    vec![
        // No `rules` key, so that applying this again keeps the live incarnations.
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": cluster_wide(fence::ROLE)}),
        binding("ClusterRole", cluster_wide(fence::ROLE), worker_user),
        json!({
            "apiVersion": api_version, "kind": "ClusterRole", "metadata": cluster_wide(COORDINATOR),
            "rules": [
                {"apiGroups": [RBAC], "resources": ["clusterroles"], "resourceNames": [fence::ROLE],
                 "verbs": ["get", "watch", "create", "update"]},
                // RBAC lets nobody grant a right that they lack.
                fence::rule(Vec::new()),
                {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
            ],
        }),
        binding("ClusterRole", cluster_wide(COORDINATOR), coordinator_user),
        json!({
            "apiVersion": api_version, "kind": "Role", "metadata": in_kube_system,
            "rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": LEASES,
                       "verbs": ["get", "create", "update"]}],
        }),
        binding("Role", in_kube_system, coordinator_user),
        // The Lease and the fence must not queue behind the very writes that they permit.
        flow_schema(
            "bulkhead-coordinator",
            coordinator_user,
            "leader-election",
            100,
            "ByUser",
            &["get", "create", "update"],
        ),
        // Where the apiserver puts kube-controller-manager's own requests.
        flow_schema("bulkhead-workers", worker_user, "workload-high", 800, "ByNamespace", &["*"]),
    ]
}

fn flow_schema(name: &str, user: &str, level: &str, precedence: u32, flows: &str, verbs: &[&str]) -> Value {
    json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": {"name": name},
        "spec": {
            "priorityLevelConfiguration": {"name": level},
            "matchingPrecedence": precedence,
            "distinguisherMethod": {"type": flows},
            "rules": [{
                "subjects": [{"kind": "User", "user": {"name": user}}],
                "resourceRules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs,
                                   "namespaces": ["*"], "clusterScope": true}],
            }],
        },
    })
}
