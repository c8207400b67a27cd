use std::sync::Arc;

use bulkhead_runtime::testing::Fixture;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::ResourceExt;
use serde_json::json;

use super::cached::{Cached, kind_of};
use super::*;

fn fixture(controller: Controller) -> Fixture {
    Fixture::new(controller.build(Arc::new(())).unwrap())
}

#[test]
fn an_awaiting_reconciler_writes_what_its_future_returns() {
    let controller = Controller::awaiting("ours", Scope::Namespace, |map: &ConfigMap, context| {
        let (map, secrets) = (map.clone(), context.all::<Secret>().len());
        async move {
            let count = std::future::ready(secrets).await;
            Ok(if count == 0 {
                Plan::new()
            } else {
                Plan::new().patch(&map, json!({"data": {"secrets": count.to_string()}}))
            })
        }
    });
    let mut fixture =
        fixture(controller.watches(|_: &Secret| vec!["a".to_owned()]).may::<ConfigMap>(&["patch"]));
    fixture
        .add::<Cached<ConfigMap, false>>(json!({"metadata": {"name": "a"}}))
        .reconcile("a")
        .assert_does_nothing();
    let planned = fixture.add::<Cached<Secret, false>>(json!({"metadata": {"name": "key"}})).reconcile("a");
    assert_eq!(planned.body("patch configmaps a"), &json!({"data": {"secrets": "1"}}));
}

#[test]
fn a_cluster_controller_names_objects_with_their_namespace() {
    let reconcile = |map: &ConfigMap, _: &Context<'_>| Err(format!("saw {}", map.name_any()).into());
    let mut fixture = fixture(Controller::new("ours", Scope::Cluster, reconcile).owns::<Secret>());
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "a-uid"});
    let child = json!({"metadata": {"name": "key", "ownerReferences": [owner]}});
    assert_eq!(fixture.woken_by(kind_of::<Secret>(), Some(child), None), ["shop/a"]);
    let outcome =
        fixture.add::<Cached<ConfigMap, true>>(json!({"metadata": {"name": "a"}})).try_reconcile("shop/a");
    assert_eq!(outcome.err().unwrap().to_string(), "saw a");
}

#[test]
fn a_kind_that_does_not_fit_the_scope_is_refused() {
    let on_nodes = |scope| Controller::new("ours", scope, |_: &Node, _| Ok(Plan::new()));
    for controller in [on_nodes(Scope::Namespace), on_nodes(Scope::Node).owns::<Secret>()] {
        assert!(controller.build(Arc::new(())).err().unwrap().to_string().ends_with("use Scope::Cluster"));
    }
}
