//! The rights of the worker's own identity and of the accounts that it writes as. They are derived from the
//! controllers' declarations, so they cannot drift from the code.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_controllers::Settings;
use bulkhead_runtime::{Controller, Right};
use serde_json::{Value, json};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const ACCOUNT_NAMESPACE: &str = "kube-system";

/// Covers every controller, also those that are off. An account need not exist to be impersonated.
pub fn manifests(worker_user: &str) -> Vec<Value> {
    let controllers =
        Settings::parse([]).map(|settings| settings.all_controllers()).expect("no flag is required");
    manifests_for(worker_user, &controllers)
}

fn manifests_for(worker_user: &str, controllers: &[Controller]) -> Vec<Value> {
    let mut accounts: BTreeMap<&str, BTreeSet<&Right>> = BTreeMap::new();
    for controller in controllers {
        accounts.entry(controller.account_name()).or_default().extend(controller.rights());
    }
    let worker = json!({"kind": "User", "apiGroup": RBAC_GROUP, "name": worker_user});
    let reads = json!([
        // The garbage collector and quota must see every kind, as stock's do.
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch", "get"]},
        {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
    ]);
    let names: Vec<_> = accounts.keys().collect();
    let impersonation = json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": names, "verbs": ["impersonate"]}]);

    let mut manifests = Vec::new();
    manifests.extend(grant("bulkhead:worker", None, reads, &worker));
    manifests.extend(grant("bulkhead:worker", Some(ACCOUNT_NAMESPACE), impersonation, &worker));
    for (account, rights) in accounts {
        let subject = json!({"kind": "ServiceAccount", "namespace": ACCOUNT_NAMESPACE, "name": account});
        for namespace in rights.iter().map(|right| right.namespace).collect::<BTreeSet<_>>() {
            let there = rights.iter().copied().filter(|right| right.namespace == namespace);
            manifests.extend(grant(
                &format!("bulkhead:controller:{account}"),
                namespace,
                rules(there),
                &subject,
            ));
        }
    }
    manifests
}

fn rules<'a>(rights: impl Iterator<Item = &'a Right>) -> Value {
    let mut verbs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Right { group, resource, verb, name, .. } in rights {
        verbs.entry((group, resource, name)).or_default().push(verb);
    }
    let rules = verbs.into_iter().map(|((group, resource, name), verbs)| {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    });
    rules.collect()
}

/// A role and its binding.
fn grant(name: &str, namespace: Option<&str>, rules: Value, subject: &Value) -> [Value; 2] {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let api_version = format!("{RBAC_GROUP}/v1");
    let mut metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": "bulkhead"}});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    let role_ref = json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name});
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({"apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": role_ref, "subjects": [subject]}),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workers_own_identity_cannot_write() {
        let own_roles =
            manifests("w").into_iter().filter(|manifest| manifest["metadata"]["name"] == "bulkhead:worker");
        let rules: Vec<Value> =
            own_roles.filter_map(|role| role["rules"].as_array().cloned()).flatten().collect();
        assert_eq!(rules.len(), 4);
        for rule in rules {
            match rule["verbs"][0].as_str().unwrap() {
                "create" => assert!(rule["resources"][0].as_str().unwrap().ends_with("reviews")),
                // An empty list would allow every account.
                "impersonate" => assert!(
                    rule["resourceNames"].as_array().unwrap().contains(&json!("replicaset-controller"))
                ),
                _ => assert_eq!(rule["verbs"], json!(["list", "watch", "get"])),
            }
        }
    }
}
