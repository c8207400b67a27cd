//! Garbage collection, namespace deletion and quotas.

mod broken_apis;
mod custom_kinds;
mod garbage;
mod namespaces;
mod quota;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;

use crate::harness::*;

const HOLD: &str = "e2e.bulkhead.internal/hold";

pub fn scenarios() -> Vec<Scenario> {
    [
        custom_kinds::scenarios(),
        namespaces::scenarios(),
        garbage::scenarios(),
        quota::scenarios(),
        broken_apis::scenarios(),
    ]
    .concat()
}

/// A reference that blocks its owner's foreground deletion.
fn reference(owner: &impl Serialize) -> OwnerReference {
    let text = |pointer| field(owner, pointer).as_str().unwrap().to_owned();
    OwnerReference {
        api_version: text("/apiVersion"),
        kind: text("/kind"),
        name: text("/metadata/name"),
        uid: text("/metadata/uid"),
        block_owner_deletion: Some(true),
        controller: None,
    }
}

fn policy(propagation: &str) -> Value {
    json!({"propagationPolicy": propagation})
}

fn held() -> Value {
    json!({"metadata": {"finalizers": [HOLD]}})
}

async fn let_go<K: Kind>(cx: &Cx, name: &str) -> Result<()> {
    cx.merge::<K>(name, json!({"metadata": {"finalizers": null}})).await.map(drop)
}

fn is_deleting<K: Kind>(object: &K) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// The namespaced kind `Cat`, in a group of the scenario's own.
struct Cats {
    group: String,
}

impl Cats {
    async fn define(cx: &Cx) -> Result<Self> {
        let cats = Self { group: format!("{}.example.com", cx.namespace()) };
        cx.create(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("cats.{}", cats.group)},
            "spec": {
                "group": cats.group, "scope": "Namespaced", "names": {"plural": "cats", "kind": "Cat"},
                "versions": [Self::version("v1", true)],
            },
        }))
        .await?;
        Ok(cats)
    }

    fn version(name: &str, is_stored: bool) -> Value {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({"name": name, "served": true, "storage": is_stored, "schema": {"openAPIV3Schema": anything}})
    }

    fn definition_path(&self) -> String {
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cats.{}", self.group)
    }

    fn named(&self, name: &str) -> Value {
        json!({"apiVersion": format!("{}/v1", self.group), "kind": "Cat", "metadata": {"name": name}})
    }

    fn count_name(&self) -> String {
        format!("count/cats.{}", self.group)
    }
}
