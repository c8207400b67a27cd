//! What the model is made from: a real cluster with one node, and one namespace that stock has settled.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::{Cluster, ClusterOptions, Stock, StockOptions};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::stencil::{COPY, GROUP, Item, Stencil};
use super::store::{LEASES, NODES, PODS, Store};
use crate::holding::seed::realistic_pod;
use crate::meter::timed;
use crate::rollout::burst::Burst;
use crate::workload::{App, create_namespace};
use crate::writes::Writes;

/// The pods of a namespace. Each is on another node of one *group* of so many nodes.
pub const PODS_EACH: usize = APPS * REPLICAS;
const REPLICAS: usize = 25;
const APPS: usize = 2;

/// Is in the names of the namespace and of its Deployments.
const MARK: &str = "zzzzz";
const NAMESPACE: &str = "zzzzz-team";
const NODE: &str = "node-0001";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub struct Original {
    pub cluster: Arc<Cluster>,
    /// By path.
    pub documents: HashMap<String, Value>,
    lists: Vec<List>,
}

struct List {
    resource: String,
    kind: String,
    objects: Vec<Value>,
}

impl Original {
    pub async fn make(dir: &Path, engine_flags: Vec<String>, limit: Duration) -> Result<Self> {
        let options = ClusterOptions { nodes: 1, audit: true, engine_flags, ..ClusterOptions::default() };
        let cluster = Cluster::start(dir, options).await?;
        let (stock, client) = (Stock::start(&cluster, StockOptions::default()).await?, cluster.client());
        create_namespace(&cluster, NAMESPACE).await?;
        let app = |index| App {
            namespace: NAMESPACE.into(),
            name: format!("app{index}-{MARK}"),
            replicas: REPLICAS,
            role: "workload",
        };
        let apps: Vec<_> = (0..APPS).map(app).collect();
        for app in &apps {
            app.create_service(&cluster).await?;
        }
        timed(
            limit,
            Burst { client, apps: &apps, pod_spec: &realistic_pod() }.roll_out(&ProgressBar::hidden()),
        )
        .await?;
        Writes::until_quiet(&mut cluster.audit_log()?, limit, |_| true).await?;
        drop(stock);

        let (mut documents, mut lists) = (HashMap::new(), Vec::new());
        for path in ["/api", "/apis"] {
            let request = http::Request::get(path).header(http::header::ACCEPT, DISCOVERY).body(Vec::new())?;
            let document: Value = client.request(request).await?;
            for group in items(&document["items"]) {
                lists.extend(read_group(&cluster, path, group).await?);
            }
            documents.insert(path.to_owned(), document);
        }
        // They name no feature gate, so all are at their defaults.
        documents.extend(["/metrics", "/metrics/slis"].map(|path| (path.into(), Value::Null)));
        documents.insert("/version".into(), api::call(client, "/version", Action::Get).await?);
        Ok(Self { cluster, documents, lists })
    }

    /// The namespace and the node become many. All else is there once.
    pub fn multiply(&self, namespaces: u32, groups: u32) -> Result<Store> {
        let tenants = || self.lists.iter().flat_map(|list| &list.objects).filter(|object| is_tenants(object));
        let uids: Vec<_> = tenants().map(|object| text(&object["metadata"]["uid"])).collect();
        let pods: Vec<_> =
            tenants().filter(|it| it["kind"] == "Pod").map(|pod| &pod["metadata"]["name"]).collect();
        let node =
            self.lists.iter().find(|list| list.resource == NODES).and_then(|list| list.objects.first());
        let node_uid = text(&node.context("the cluster has no node")?["metadata"]["uid"]);
        anyhow::ensure!(pods.len() == PODS_EACH, "the namespace has {} {PODS}", pods.len());

        let mut store = Store::default();
        for List { resource, kind, objects } in &self.lists {
            let mut stencils = Vec::new();
            for object in objects {
                let (mut object, is_of_node) = (object.clone(), object["metadata"]["name"] == NODE);
                if is_tenants(&object) {
                    spread_over_nodes(&mut object, &pods);
                    let with_hole = |json: String, uid: &&str| {
                        json.replace(uid, &format!("{COPY}{}", &uid[COPY.len()..]))
                    };
                    let json = uids.iter().fold(object.to_string(), with_hole).replace(MARK, COPY);
                    stencils.push((serde_json::from_str(&json)?, namespaces));
                } else if is_of_node {
                    if resource == NODES {
                        fit_out(&mut object);
                    }
                    for slot in 0..PODS_EACH {
                        let uid = format!("{COPY}{slot:03}{}", &node_uid[8..]);
                        let json = object.to_string().replace(NODE, &node_name(slot)).replace(node_uid, &uid);
                        stencils.push((serde_json::from_str(&json)?, groups));
                    }
                // Stock's Lease would keep the fleet waiting, and the Services' addresses cannot be multiplied.
                } else if resource != LEASES && !object.to_string().contains(MARK) {
                    stencils.push((object, 1));
                }
            }
            let copies = |(object, count): (Value, u32)| {
                let stencil = Stencil::new(object, groups);
                (0..count).map(move |copy| -> Item { stencil.copy(copy) })
            };
            store.fill(resource, kind, stencils.into_iter().flat_map(copies));
        }
        Ok(store)
    }
}

async fn read_group(cluster: &Cluster, root: &str, group: &Value) -> Result<Vec<List>> {
    let (name, mut lists) = (text(&group["metadata"]["name"]), Vec::<List>::new());
    for version in items(&group["versions"]) {
        let api_version = [name, text(&version["version"])].join("/").trim_start_matches('/').to_owned();
        for served in
            items(&version["resources"]).filter(|it| items(&it["verbs"]).any(|verb| verb == "watch"))
        {
            let (plural, kind) = (text(&served["resource"]), text(&served["responseKind"]["kind"]));
            let resource = [plural, name].join(".").trim_end_matches('.').to_owned();
            if plural == "events" || lists.iter().any(|known| known.resource == resource) {
                continue;
            }
            let list =
                api::call(cluster.client(), &format!("{root}/{api_version}/{plural}"), Action::Get).await?;
            let mut objects: Vec<_> = items(&list["items"]).cloned().collect();
            for object in &mut objects {
                (object["apiVersion"], object["kind"]) = (api_version.as_str().into(), kind.into());
            }
            lists.push(List { resource, kind: kind.into(), objects });
        }
    }
    Ok(lists)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_tenants(object: &Value) -> bool {
    object["metadata"]["namespace"] == NAMESPACE || object["metadata"]["name"] == NAMESPACE
}

/// What varies comes early in it, or the hashes would lie close together.
fn node_name(slot: usize) -> String {
    format!("n{GROUP}-{slot:02}-node")
}

/// Gives each pod a node of its own, also where an endpoint names it.
fn spread_over_nodes(value: &mut Value, pods: &[&Value]) {
    let slot_of = |name: &Value| pods.iter().position(|pod| *pod == name);
    if let Some(slot) = slot_of(&value["targetRef"]["name"]) {
        value["nodeName"] = node_name(slot).into();
    } else if let Some(slot) = slot_of(&value["metadata"]["name"]) {
        value["spec"]["nodeName"] = node_name(slot).into();
    } else if let Value::Object(fields) = value {
        fields.values_mut().for_each(|inner| spread_over_nodes(inner, pods));
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(|inner| spread_over_nodes(inner, pods));
    }
}

/// With the images that a real node lists, and the cache time that a large cluster's nodes have.
fn fit_out(node: &mut Value) {
    let image = |index: u8| {
        let name = format!("registry.example.com/shop/service-{index}");
        json!({"names": [format!("{name}@sha256:{index:064}"), format!("{name}:v1.42.7")], "sizeBytes": 1 << 27})
    };
    node["status"]["images"] = (0..20).map(image).collect();
    node["metadata"]["annotations"][bulkhead_views::node::CACHE_TTL] = "300".into();
}
