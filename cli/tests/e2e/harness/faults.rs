//! Faults, and the record of the engine's writes.

use anyhow::Result;
use bulkhead_testbed::engine::canary;
use bulkhead_testbed::proxy::{Calls, Effect, Fault, Verb, Write};
use bulkhead_testbed::{Engine, Mock};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Action, Cx, eventually, refused_with};

pub struct Mark {
    writes: usize,
    time: Timestamp,
}

impl Cx {
    /// Every write that the engine has attempted in the namespace, Events included, oldest first.
    /// Repairs of the root CA are left out, since `settle` provokes them.
    pub fn writes(&self) -> Vec<Write> {
        let proxy = self.cluster().proxy().expect("writes are only recorded on a cluster with `faults`");
        let is_canary = |write: &Write| write.resource == "configmaps" && write.name == canary::NAME;
        proxy.writes(|write| write.namespace == self.namespace() && !is_canary(write))
    }

    /// The present point in [`Cx::writes`].
    pub fn mark(&self) -> Mark {
        Mark { writes: self.writes().len(), time: Timestamp::now() }
    }

    /// The writes after `mark`, without Events that tell of the time before it. Under load Bulkhead stores those
    /// seconds late, which `settle` cannot see.
    pub fn writes_since(&self, mark: &Mark) -> Vec<Write> {
        let occurred = |event: &Write| event.body()["lastTimestamp"].as_str()?.parse::<Timestamp>().ok();
        let mut news = self.writes().split_off(mark.writes);
        news.retain(|write| {
            write.resource != "events" || occurred(write).is_none_or(|time| time >= mark.time)
        });
        news
    }

    /// How many writes with this verb to this resource have succeeded in the namespace.
    pub fn count(&self, verb: Verb, resource: &str) -> usize {
        self.writes().iter().filter(|write| write.did(verb, resource)).count()
    }

    /// A fault on the engine's requests in this namespace only, so it is safe beside other scenarios.
    pub fn inject(&self, calls: Calls, effect: Effect) -> Result<Fault> {
        Ok(self.cluster().proxy()?.inject(calls.in_namespace(self.namespace()), effect))
    }

    /// Holds the engine's watches of a resource, as a lagging apiserver would. Needs `exclusive`.
    pub fn hold_watch(&self, resource: &str) -> Result<Fault> {
        self.needs_exclusive("holding a whole watch")?;
        Ok(self.cluster().proxy()?.inject(Calls::watches(resource), Effect::HoldEvents))
    }

    /// Hands the namespace to controllers that remember nothing: Bulkhead moves its shard, and stock
    /// restarts, which needs `exclusive`.
    pub async fn move_shard(&self) -> Result<()> {
        if let Engine::Stock(_) = self.engine()? {
            self.needs_exclusive("restarting stock")?;
        }
        self.engine()?.move_namespace(self.namespace()).await
    }

    /// SIGKILLs the worker that owns the namespace, or kills and restarts stock. Needs `exclusive`.
    pub async fn crash_owner(&self) -> Result<()> {
        self.needs_exclusive("killing a process")?;
        self.engine()?.crash_owner_of(self.namespace()).await
    }

    /// Sends this namespace's creates and updates of `resource` through a mutating webhook, and returns
    /// once it is in force. `review` is as for [`Mock::admission`]. Keep the mock until the scenario ends.
    pub async fn webhook(
        &self,
        resource: &str,
        review: impl Fn(&Value) -> Result<Vec<Value>, String> + Send + Sync + 'static,
    ) -> Result<Mock> {
        // The apiserver learns of webhooks by watching. It has learnt once it refuses the probe.
        let probe = format!("webhook-probe-{}", resource.replace('/', "-"));
        let (probe_name, wanted) = (probe.clone(), resource.to_owned());
        let mock = Mock::admission(self.cluster(), move |request| match &request["resource"]["resource"] {
            _ if request["name"] == probe_name => Err("probe".into()),
            resource if resource == "podtemplates" && wanted != "podtemplates" => Ok(Vec::new()),
            _ => review(request),
        })?;
        self.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.unique(&mock.link.address().port().to_string())},
            "webhooks": [{
                "name": "mock.e2e.bulkhead.internal",
                "clientConfig": mock.client_config(),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
                "rules": [{
                    "operations": ["CREATE", "UPDATE"], "scope": "Namespaced",
                    "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource, "podtemplates"],
                }],
            }],
        }))
        .await?;
        let path = format!("/api/v1/namespaces/{}/podtemplates?dryRun=All", self.namespace());
        let probe = json!({"metadata": {"name": probe}, "template": super::template("probe")});
        eventually("the webhook is in force", async || {
            let result = self.call(&path, Action::Create(&probe)).await;
            anyhow::ensure!(refused_with(&result) == Some(403), "the probe got {:?}", result.map(drop));
            Ok(())
        })
        .await?;
        Ok(mock)
    }
}
