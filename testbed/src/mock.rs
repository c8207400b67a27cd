//! Loopback TLS servers for the apiserver to call: webhooks and aggregated APIs.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use crate::{Cluster, Link};

pub struct MockRequest {
    pub uri: http::Uri,
    pub headers: http::HeaderMap,
    /// Null if there is none.
    pub body: Value,
}

/// A JSON server that the cluster trusts. Dropping it stops it.
pub struct Mock {
    pub link: Link,
    ca_bundle: String,
}

impl Mock {
    /// Answers each request with the status and body that `answer` gives.
    pub fn serve<F: Future<Output = (u16, Value)> + Send + 'static>(
        cluster: &Cluster,
        answer: impl Fn(MockRequest) -> F + Send + Sync + 'static,
    ) -> Result<Self> {
        let answer = Arc::new(answer);
        let link = Link::https(cluster.pki.loopback_tls(), move |request| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
                let (code, reply) = answer(MockRequest { uri: head.uri, headers: head.headers, body }).await;
                let response =
                    http::Response::builder().status(code).header(CONTENT_TYPE, "application/json");
                Ok(response.body(Full::new(Bytes::from(reply.to_string())))?)
            }
        })?;
        Ok(Self { link, ca_bundle: BASE64_STANDARD.encode(cluster.pki.ca_pem()) })
    }

    /// An admission webhook. `review` gets the review's `request`, and returns a JSON patch (empty to
    /// admit the object as it is) or the reason to deny it.
    pub fn admission(
        cluster: &Cluster,
        review: impl Fn(&Value) -> Result<Vec<Value>, String> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::serve(cluster, move |MockRequest { body, .. }| {
            let mut response = match review(&body["request"]) {
                Ok(patch) if patch.is_empty() => json!({"allowed": true}),
                Ok(patch) => {
                    let patch = BASE64_STANDARD.encode(Value::from(patch).to_string());
                    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
                }
                Err(reason) => json!({"allowed": false, "status": {"code": 403, "message": reason}}),
            };
            response["uid"] = body["request"]["uid"].clone();
            let reply = json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "response": response});
            std::future::ready((200, reply))
        })
    }

    /// The `clientConfig` of an admission or conversion webhook that calls this server.
    pub fn client_config(&self) -> Value {
        json!({"url": format!("https://{}/", self.link.address()), "caBundle": self.ca_bundle})
    }

    /// A webhook configuration that sends every change of a ClusterRole here. `failure_policy` is `Fail` or `Ignore`.
    pub fn guarding_cluster_roles(&self, name: &str, failure_policy: &str) -> Value {
        let rule = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["clusterroles"]});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "roles.bulkhead.internal", "clientConfig": self.client_config(), "rules": [rule],
                "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": failure_policy,
            }],
        })
    }

    /// The Service and the APIService that make this server `group/version`. It must then answer
    /// `/apis/<group>/<version>` with an `APIResourceList`, and `/apis` with 404.
    pub fn api_service(&self, namespace: &str, group: &str, version: &str) -> [Value; 2] {
        let port = self.link.address().port();
        let name = format!("mock-{port}");
        [
            // Endpoints may not be on loopback, but an external name may.
            json!({
                "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace},
                "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
            }),
            json!({
                "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                "metadata": {"name": format!("{version}.{group}")},
                "spec": {
                    "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                    "service": {"namespace": namespace, "name": name, "port": port},
                    "insecureSkipTLSVerify": true,
                },
            }),
        ]
    }
}
