//! The rights of the worker's own identity and of the accounts that it writes as. They are derived from the
//! controllers' declarations, so they cannot drift from the code.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use bulkhead_controllers::Settings;
use bulkhead_model::fleet::FleetName;
use bulkhead_runtime::{Controller, Right};
use bulkhead_serve::rbac::{brakes_rule, client_ca_rule};
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const ACCOUNT_NAMESPACE: &str = "kube-system";

#[derive(clap::Args)]
pub struct Users {
    /// Who the workers are to the apiserver
    #[arg(long, value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    pub worker_user: String,
    /// Who the coordinators are to the apiserver
    #[arg(long, value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    pub coordinator_user: String,
}

impl Users {
    /// Prints all that a fleet needs, as YAML.
    pub fn print_rights(&self, fleet: &FleetName, controllers: &[Controller]) -> std::io::Result<()> {
        if self.worker_user == self.coordinator_user {
            eprintln!(
                "warning: the fence will be off, since it cannot restrain a worker with the coordinator's rights"
            );
        }
        let mut all = bulkhead_serve::rbac::manifests(fleet, &self.worker_user, &self.coordinator_user);
        all.extend(manifests(fleet, &self.worker_user, controllers));
        std::io::stdout()
            .write_all(serde_saphyr::to_string_multiple(&all).map_err(std::io::Error::other)?.as_bytes())
    }
}

/// Every controller, also those that are off.
pub fn built_in() -> Vec<Controller> {
    Settings::parse([]).map(|settings| settings.all_controllers()).expect("no flag is required")
}

/// An account need not exist to be impersonated.
pub fn manifests(fleet: &FleetName, worker_user: &str, controllers: &[Controller]) -> Vec<Value> {
    let mut accounts: BTreeMap<&str, BTreeSet<&Right>> = BTreeMap::new();
    for controller in controllers {
        accounts.entry(controller.account_name()).or_default().extend(controller.rights());
    }
    let worker = json!({"kind": "User", "apiGroup": RBAC_GROUP, "name": worker_user});
    let read = |(group, resource)| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch", "get"]});
    let kinds: BTreeSet<_> = match fleet.is_default() {
        // The garbage collector and quota must see every kind, as stock's do.
        true => [("*", "*")].into(),
        false => controllers
            .iter()
            .flat_map(Controller::kinds)
            .map(|kind| (kind.group, kind.plural))
            .chain([("", "events")])
            .collect(),
    };
    let reviews =
        [("authentication.k8s.io", "tokenreviews"), ("authorization.k8s.io", "subjectaccessreviews")];
    let reviews = reviews
        .map(|(group, resource)| json!({"apiGroups": [group], "resources": [resource], "verbs": ["create"]}));
    let reads = kinds.into_iter().map(read).chain(reviews).collect();
    let names: Vec<_> = accounts.keys().collect();
    let impersonation = json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": names, "verbs": ["impersonate"]}, client_ca_rule(), brakes_rule(fleet, &["get"])]);

    let mut manifests = Vec::new();
    manifests.extend(grant(&fleet.role("worker"), None, reads, &worker));
    manifests.extend(grant(&fleet.role("worker"), Some(ACCOUNT_NAMESPACE), impersonation, &worker));
    for (account, rights) in accounts {
        let subject = json!({"kind": "ServiceAccount", "namespace": ACCOUNT_NAMESPACE, "name": account});
        for namespace in rights.iter().map(|right| right.namespace).collect::<BTreeSet<_>>() {
            let there = rights.iter().copied().filter(|right| right.namespace == namespace);
            manifests.extend(grant(
                &fleet.role(&format!("controller:{account}")),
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
        let own_roles = manifests(&FleetName::default(), "w", &built_in())
            .into_iter()
            .filter(|manifest| manifest["metadata"]["name"] == "bulkhead:worker");
        let rules: Vec<Value> =
            own_roles.filter_map(|role| role["rules"].as_array().cloned()).flatten().collect();
        assert_eq!(rules.len(), 6);
        for rule in rules {
            match rule["verbs"][0].as_str().unwrap() {
                "create" => assert!(rule["resources"][0].as_str().unwrap().ends_with("reviews")),
                // An empty list would allow every account.
                "impersonate" => assert!(
                    rule["resourceNames"].as_array().unwrap().contains(&json!("replicaset-controller"))
                ),
                "get" => {
                    assert!([client_ca_rule(), brakes_rule(&FleetName::default(), &["get"])].contains(&rule))
                }
                _ => assert_eq!(rule["verbs"], json!(["list", "watch", "get"])),
            }
        }
    }
}
