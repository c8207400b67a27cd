//! Keeps the cluster's CA bundle in a ConfigMap in each namespace, from where pods mount it.

use bulkhead_runtime::{Controller, Labels, Plan, Scope, View, World, Write, merge_patch};
use bulkhead_views::Namespace;
use serde_json::json;

use super::views::RootCaMap;
use super::{AccountFlags, is_open};

const DESCRIPTION_KEY: &str = "kubernetes.io/description";

/// Word for word what stock stores, so that the objects of either manager are alike.
const DESCRIPTION: &str = "Contains a CA bundle that can be used to verify the kube-apiserver when using \
    internal endpoints such as the internal service IP or kubernetes.default.svc. No other usage is guaranteed \
    across distributions of Kubernetes clusters.";

pub fn root_ca_publisher(flags: &AccountFlags) -> Controller {
    let data = Labels::from_iter([("ca.crt", flags.root_ca())]);
    let reconcile =
        move |namespace: &str, world: &World<'_>| Ok(Plan::from(publish(&data, namespace, world)));
    Controller::new("root-ca-certificate-publisher-controller", Scope::Namespace, reconcile)
        .account("root-ca-cert-publisher")
        .reconciles::<Namespace>()
        .watches::<RootCaMap>(|_, world, keys| keys.add(world.namespace()))
        .may(&["create", "patch"], RootCaMap::KIND)
}

fn publish(data: &Labels, namespace: &str, world: &World<'_>) -> Option<Write> {
    let annotations = json!({DESCRIPTION_KEY: DESCRIPTION});
    let Some(map) = world.get::<RootCaMap>(RootCaMap::NAME) else {
        let map = json!({"metadata": {"name": RootCaMap::NAME, "annotations": annotations}, "data": data});
        return is_open(world).then(|| Write::create(RootCaMap::KIND, namespace, map));
    };
    let is_described = map.meta.annotations.get(DESCRIPTION_KEY).is_some_and(|text| !text.is_empty());
    (map.data != *data || !is_described).then(|| {
        let changes = merge_patch(&map.data, data).unwrap_or_else(|| json!({}));
        Write::patch(map, json!({"metadata": {"annotations": annotations}, "data": changes}))
    })
}
