//! A custom resource, defined in `website.yaml`, that owns a Deployment.

use std::process::ExitCode;

use bulkhead_worker::{Context, Controller, Error, Plan, Scope, Worker};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
struct Website {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize)]
struct Spec {
    image: String,
    replicas: i32,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Status {
    ready: i32,
}

// `#[derive(kube::CustomResource)]` serves as well as these two.
impl k8s_openapi::Resource for Website {
    const API_VERSION: &str = "example.com/v1";
    const GROUP: &str = "example.com";
    const KIND: &str = "Website";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "websites";
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Website {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn deployment(site: &Website) -> serde_json::Result<Deployment> {
    let labels = json!({"example.com/website": site.uid()});
    serde_json::from_value(json!({
        "metadata": {"name": site.name_any(), "namespace": site.namespace(), "ownerReferences": [site.controller_owner_ref(&())]},
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": site.spec.image}]}},
        },
    }))
}

fn size_and_image(deployment: &Deployment) -> Option<(i32, &str)> {
    let spec = deployment.spec.as_ref()?;
    Some((spec.replicas?, spec.template.spec.as_ref()?.containers.first()?.image.as_deref()?))
}

fn reconcile(site: &Website, context: &Context<'_>) -> Result<Plan, Error> {
    let (mut plan, wanted) = (Plan::new(), deployment(site)?);
    let Some(found) = context.owned_by::<Deployment>(site).pop() else {
        return Ok(match context.get::<Deployment>(&site.name_any()) {
            _ if site.metadata.deletion_timestamp.is_some() => plan,
            Some(_) => plan.warning(site, "NameTaken", "a Deployment of this name belongs to something else"),
            None => plan.create(&wanted).event(site, "Created", "created the Deployment"),
        });
    };
    if size_and_image(found) != size_and_image(&wanted) {
        plan = plan.patch(found, json!({"spec": wanted.spec}));
    }
    let status =
        Status { ready: found.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0) };
    Ok(if site.status.as_ref() == Some(&status) { plan } else { plan.patch_status(site, json!(status)) })
}

fn main() -> ExitCode {
    let controller = Controller::new("website", Scope::Namespace, reconcile)
        .owns::<Deployment>()
        .may_patch_status::<Website>();
    Worker::for_fleet("websites").controller(controller).main()
}
