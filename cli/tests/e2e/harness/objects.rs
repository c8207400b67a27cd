//! Reading and writing objects, as the admin and past the proxy.

use std::any::TypeId;

use anyhow::{Context, Result};
use bulkhead_testbed::api::{self, Action};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::{Cx, eventually};

/// A built-in kind, namespaced or not.
pub trait Kind: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned {}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned> Kind for K {}

pub(super) fn kind_of<K: Kind>(_: &K) -> String {
    K::kind(&()).into_owned()
}

/// The HTTP status, if `result` is a refusal by the apiserver.
pub fn refused_with<T>(result: &Result<T>) -> Option<u16> {
    api::refusal(result.as_ref().err()?.downcast_ref()?)
}

impl Cx {
    /// Any request, for what the methods below lack: subresources, custom resources, evictions.
    pub async fn call(&self, path: &str, action: Action<'_>) -> Result<Value> {
        api::call(self.cluster().client(), path, action).await.with_context(|| path.to_owned())
    }

    pub fn path<K: Kind>(&self, name: &str) -> String {
        format!("{}/{name}", self.collection::<K>())
    }

    pub fn collection<K: Kind>(&self) -> String {
        let namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
        K::url_path(&(), namespaced.then_some(self.namespace()))
    }

    /// The path of an object of any kind, custom ones included.
    pub async fn path_of(&self, object: &Value) -> Result<String> {
        let name = object["metadata"]["name"].as_str().context("the object has no name")?;
        Ok(format!("{}/{name}", self.collection_of(object).await?))
    }

    async fn collection_of(&self, object: &Value) -> Result<String> {
        let version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
        let base = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let find = |discovery: &Value| {
            let is_it = |it: &&Value| {
                it["kind"] == object["kind"] && it["name"].as_str().is_some_and(|name| !name.contains('/'))
            };
            discovery["resources"].as_array()?.iter().find(is_it).cloned()
        };
        let known = self.memory.lock().resources.get(version).and_then(find);
        let resource = match known {
            Some(resource) => resource,
            // A custom kind appears a moment after its definition.
            None => {
                eventually(&format!("{version} serves {}", object["kind"]), async || {
                    let discovery = self.call(&base, Action::Get).await?;
                    let resource = find(&discovery).context("discovery lacks it")?;
                    self.memory.lock().resources.insert(version.into(), discovery);
                    Ok(resource)
                })
                .await?
            }
        };
        let plural = resource["name"].as_str().unwrap_or_default();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.namespace());
        Ok(match resource["namespaced"] == true {
            true => format!("{base}/namespaces/{namespace}/{plural}"),
            false => format!("{base}/{plural}"),
        })
    }

    /// Creates a typed object or a `json!` manifest and returns it as stored. It is deleted after the scenario.
    pub async fn create<T: Serialize + DeserializeOwned>(&self, object: T) -> Result<T> {
        Ok(from_value(self.create_json(serde_json::to_value(object)?).await?)?)
    }

    /// Like [`Cx::create`], and the object is not cleaned up.
    pub async fn create_lasting<K: Kind>(&self, object: K) -> Result<()> {
        self.create_in(&self.collection::<K>(), &json!(object)).await.map(drop)
    }

    /// Strictly, so that a misspelt field fails the scenario instead of vanishing.
    async fn create_in(&self, collection: &str, manifest: &Value) -> Result<Value> {
        self.call(&format!("{collection}?fieldValidation=Strict"), Action::Create(manifest)).await
    }

    async fn create_json(&self, manifest: Value) -> Result<Value> {
        let collection = self.collection_of(&manifest).await?;
        let created = self.create_in(&collection, &manifest).await?;
        if let Some(name) = created["metadata"]["name"].as_str() {
            self.memory.lock().created.push(format!("{collection}/{name}"));
        }
        Ok(created)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<K> {
        Ok(from_value(self.call(&self.path::<K>(name), Action::Get).await?)?)
    }

    /// None if there is no such object.
    pub async fn find<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        let result = self.get(name).await;
        if refused_with(&result) == Some(404) { Ok(None) } else { result.map(Some) }
    }

    /// By label selector, such as `app=web`; empty for all. Sorted by name.
    pub async fn list<K: Kind>(&self, selector: &str) -> Result<Vec<K>> {
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!("{}?labelSelector={selector}", self.collection::<K>());
        Ok(from_value(self.call(&path, Action::Get).await?["items"].take())?)
    }

    /// A strategic merge patch, as `kubectl patch` sends: containers merge by name, and null removes.
    pub async fn patch<K: Kind>(&self, name: &str, patch: Value) -> Result<K> {
        self.write(self.path::<K>(name), Action::StrategicPatch(&patch)).await
    }

    /// A JSON merge patch, which replaces lists whole, such as finalizers and owner references.
    pub async fn merge<K: Kind>(&self, name: &str, patch: Value) -> Result<K> {
        self.write(self.path::<K>(name), Action::MergePatch(&patch)).await
    }

    /// A strategic merge patch of the status, given without its `status` key.
    pub async fn patch_status<K: Kind>(&self, name: &str, status: Value) -> Result<K> {
        self.write(self.path::<K>(name) + "/status", Action::StrategicPatch(&json!({"status": status}))).await
    }

    async fn write<K: Kind>(&self, path: String, action: Action<'_>) -> Result<K> {
        Ok(from_value(self.call(&format!("{path}?fieldValidation=Strict"), action).await?)?)
    }

    pub async fn scale<K: Kind>(&self, name: &str, replicas: i32) -> Result<K> {
        self.patch(name, json!({"spec": {"replicas": replicas}})).await
    }

    /// Makes a CronJob that has missed exactly one start, and is not due again for months.
    pub async fn start_cron_job_once(&self, name: &str) -> Result<()> {
        let now = jiff::Timestamp::now();
        let month = (now.to_zoned(jiff::tz::TimeZone::UTC).month() + 5) % 12 + 1;
        self.create(super::cron_job(name, &format!("0 0 1 {month} *"))).await?;
        let status = json!({"lastScheduleTime": now - jiff::SignedDuration::from_hours(365 * 24)});
        self.patch_status::<k8s_openapi::api::batch::v1::CronJob>(name, status).await.map(drop)
    }

    /// Sets the image of the container that the builders make.
    pub async fn set_image<K: Kind>(&self, name: &str, image: &str) -> Result<K> {
        let containers = json!([{"name": super::CONTAINER, "image": image}]);
        self.patch(name, json!({"spec": {"template": {"spec": {"containers": containers}}}})).await
    }

    /// Gives the namespace a quota of pods, and returns once it has been counted.
    pub async fn limit_pods(&self, most: usize) -> Result<()> {
        let hard = json!({"hard": {"pods": most.to_string()}});
        let quota = super::object::<ResourceQuota>("pods", json!({"spec": hard}));
        // It outlasts the scenario: a plan that is under way when its workload is deleted would make all its pods.
        self.create_lasting(quota).await?;
        self.wait_for_status::<ResourceQuota>("pods", hard).await.map(drop)
    }

    /// In the background, as kubectl does.
    pub async fn delete<K: Kind>(&self, name: &str) -> Result<()> {
        self.delete_with::<K>(name, json!({"propagationPolicy": "Background"})).await
    }

    /// `options` is a `DeleteOptions`, such as `{"propagationPolicy": "Orphan"}`.
    pub async fn delete_with<K: Kind>(&self, name: &str, options: Value) -> Result<()> {
        self.call(&self.path::<K>(name), Action::Delete(&options)).await.map(drop)
    }
}
