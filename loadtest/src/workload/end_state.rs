//! The check that apps ended up right. Every engine is held to the same one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Meta, Slim, Unread};
use kube::Client;
use serde::Deserialize;

use super::{App, SELECTOR};

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(rename = "podIP")]
    ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoints {
    metadata: Meta,
    subsets: Vec<Subset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subset {
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    ip: String,
}

#[derive(Deserialize)]
struct Slice {
    metadata: Meta,
    endpoints: Option<Vec<Endpoint>>,
}

impl Slice {
    fn ready_addresses(&self) -> impl Iterator<Item = &String> {
        let ready = self.endpoints.iter().flatten().filter(|it| it.conditions.get("ready") == Some(&true));
        ready.flat_map(|endpoint| &endpoint.addresses)
    }
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Vec<String>,
    conditions: BTreeMap<String, bool>,
}

/// Strings by namespace and app.
#[derive(Default)]
struct ByApp(BTreeMap<(String, String), Vec<String>>);

impl ByApp {
    fn add(&mut self, of: &Meta, items: impl IntoIterator<Item = String>) {
        let app = of.labels.get("app").cloned().unwrap_or_default();
        let all = self.0.entry((of.namespace.clone(), app)).or_default();
        all.extend(items);
        all.sort();
    }

    fn of(&self, app: &App) -> &[String] {
        self.0.get(&(app.namespace.clone(), app.name.clone())).map_or(&[], Vec::as_slice)
    }
}

/// Stock may be sitting out a back-off for a slice, long after its last write.
pub async fn check_end_state(cluster: &Cluster, apps: &[App]) -> Result<()> {
    let limit = std::time::Duration::from_secs(120);
    bulkhead_testbed::wait::until_within(limit, "the apps have settled", || {
        check_apps(cluster.client(), apps)
    })
    .await
}

/// Requires of each app one ReplicaSet, exactly its pods, and exactly those ready in Endpoints and slices.
pub async fn check_apps(client: &Client, apps: &[App]) -> Result<()> {
    let (mut sets, mut pods, mut endpoints, mut slices) = <(ByApp, ByApp, ByApp, ByApp)>::default();
    for set in api::list::<Slim<Unread, Unread>>(client, &format!("/apis/apps/v1/replicasets?{SELECTOR}"))
        .await?
        .items
    {
        sets.add(&set.metadata, [set.metadata.name.clone()]);
    }
    for pod in api::list::<Slim<Unread, PodStatus>>(client, &format!("/api/v1/pods?{SELECTOR}")).await?.items
    {
        pods.add(&pod.metadata, [pod.status.ip]);
    }
    for one in api::list::<Endpoints>(client, &format!("/api/v1/endpoints?{SELECTOR}")).await?.items {
        endpoints
            .add(&one.metadata, one.subsets.into_iter().flat_map(|subset| subset.addresses).map(|it| it.ip));
    }
    for slice in api::list::<Slice>(client, &format!("/apis/discovery.k8s.io/v1/endpointslices?{SELECTOR}"))
        .await?
        .items
    {
        slices.add(&slice.metadata, slice.ready_addresses().cloned());
    }
    for app in apps {
        let (name, ips) = (format!("{}/{}", app.namespace, app.name), pods.of(app));
        ensure!(sets.of(app).len() == 1, "{name} has the ReplicaSets {:?}", sets.of(app));
        let distinct = ips.iter().collect::<BTreeSet<_>>().len();
        ensure!(ips.len() == app.replicas && distinct == app.replicas, "{name} has pods at {ips:?}");
        ensure!(endpoints.of(app) == ips, "{name} has pods at {ips:?} but Endpoints {:?}", endpoints.of(app));
        ensure!(slices.of(app) == ips, "{name} has pods at {ips:?} but slices with {:?}", slices.of(app));
    }
    Ok(())
}

/// Counts distinct addresses.
pub async fn ready_in_slices(client: &Client, App { namespace, name, .. }: &App) -> Result<usize> {
    let path =
        format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?labelSelector=app%3D{name}");
    let slices = api::list::<Slice>(client, &path).await?.items;
    Ok(slices.iter().flat_map(Slice::ready_addresses).collect::<BTreeSet<_>>().len())
}
