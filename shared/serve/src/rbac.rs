//! The coordinator's rights, the fence, and the priority of both identities.

use bulkhead_model::fleet::FleetName;
use bulkhead_model::ids::INCARNATION_EXTRA;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Those of the programs whose controllers are optional.
const SIDE_LEASES: [&str; 2] = ["kube-scheduler", "cloud-controller-manager"];

/// The right to name `incarnations`, or any if there are none.
pub fn fence_rule(incarnations: Vec<String>) -> PolicyRule {
    PolicyRule {
        verbs: vec!["impersonate".to_owned()],
        api_groups: Some(vec!["authentication.k8s.io".to_owned()]),
        resources: Some(vec![format!("userextras/{INCARNATION_EXTRA}")]),
        resource_names: Some(incarnations).filter(|names| !names.is_empty()),
        non_resource_urls: None,
    }
}

pub fn manifests(fleet: &FleetName, worker_user: &str, coordinator_user: &str) -> Vec<Value> {
    let (fence, coordinator) = (&fleet.role("fence"), &fleet.role("coordinator"));
    let side_leases = SIDE_LEASES.into_iter().filter(|_| fleet.is_default()).map(str::to_owned);
    let leases: Vec<_> = [fleet.lease()].into_iter().chain(side_leases).collect();
    let cluster_wide = |name: &str| json!({"name": name});
    let in_kube_system = json!({"name": coordinator, "namespace": "kube-system"});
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
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": cluster_wide(fence)}),
        binding("ClusterRole", cluster_wide(fence), worker_user),
        json!({
            "apiVersion": api_version, "kind": "ClusterRole", "metadata": cluster_wide(coordinator),
            "rules": [
                {"apiGroups": [RBAC], "resources": ["clusterroles"], "resourceNames": [fence],
                 "verbs": ["get", "watch", "create", "update"]},
                // To find the one that workers keep dying of, and to check the names that operators give.
                {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]},
                // To tell a namespace that it is paused or limited.
                {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
                // To learn the apiservers' feature gates.
                {"nonResourceURLs": ["/metrics", "/metrics/slis"], "verbs": ["get"]},
                // RBAC lets nobody grant a right that they lack.
                fence_rule(Vec::new()),
                {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
                {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
            ],
        }),
        binding("ClusterRole", cluster_wide(coordinator), coordinator_user),
        json!({
            "apiVersion": api_version, "kind": "Role", "metadata": in_kube_system,
            "rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": leases,
                "verbs": ["get", "create", "update"]}, client_ca_rule(), brakes_rule(fleet, &["get", "create", "patch", "update"])],
        }),
        binding("Role", in_kube_system, coordinator_user),
        // The Lease and the fence must not queue behind the very writes that they permit.
        flow_schema(
            &format!("{}-coordinator", fleet.stem()),
            coordinator_user,
            "leader-election",
            100,
            "ByUser",
            &["get", "create", "update"],
        ),
        // Where the apiserver puts kube-controller-manager's own requests.
        flow_schema(
            &format!("{}-workers", fleet.stem()),
            worker_user,
            "workload-high",
            800,
            "ByNamespace",
            &["*"],
        ),
    ]
}

/// In kube-system: what the HTTP listener needs to check clients' certificates.
pub fn client_ca_rule() -> Value {
    json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["extension-apiserver-authentication"], "verbs": ["get"]})
}

/// In kube-system: rights to the ConfigMap that holds the pauses and limits.
pub fn brakes_rule(fleet: &FleetName, verbs: &[&str]) -> Value {
    let name = bulkhead_support::brakes::config_map_name(fleet);
    json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": verbs})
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
                // Discovery and the apiserver's version.
                "nonResourceRules": [{"nonResourceURLs": ["*"], "verbs": ["get"]}],
            }],
        },
    })
}
