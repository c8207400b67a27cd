//! Waiting for something to happen, and making sure that nothing does.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_testbed::engine::canary;
use bulkhead_testbed::wait::{PATIENCE, until};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;

use super::{Cx, Kind, Mode, is_ready};

/// Retries `check` until it succeeds. After a minute, fails with its last error, so write the check
/// with `ensure!`, which shows both sides of a comparison.
pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Result<T>) -> Result<T> {
    until(what, || check()).await
}

impl Cx {
    /// Waits until an object exists and `is` as wanted. A failure shows the object as last seen.
    pub async fn wait_for<K: Kind>(&self, name: &str, what: &str, is: impl Fn(&K) -> bool) -> Result<K> {
        eventually(&format!("{} {name} {what}", K::kind(&())), async || {
            let object = self.get(name).await?;
            ensure!(is(&object), "last seen:\n{}", render(&object));
            Ok(object)
        })
        .await
    }

    /// Waits until the objects that match a label selector `are` as wanted.
    pub async fn wait_for_all<K: Kind>(
        &self,
        selector: &str,
        what: &str,
        are: impl Fn(&[K]) -> bool,
    ) -> Result<Vec<K>> {
        eventually(&format!("{} [{selector}] {what}", K::plural(&())), async || {
            let objects = self.list(selector).await?;
            let shown = &objects[..objects.len().min(5)];
            ensure!(are(&objects), "last seen {}, beginning with:\n{}", objects.len(), render(&shown));
            Ok(objects)
        })
        .await
    }

    /// Waits until an object's status has these fields. A zero, false or null also matches a missing
    /// field. If the status has an `observedGeneration`, it must be current.
    pub async fn wait_for_status<K: Kind>(&self, name: &str, fields: Value) -> Result<K> {
        self.wait_for(name, &format!("has status {fields}"), |object: &K| {
            let object = serde_json::to_value(object).unwrap_or_default();
            let observed = &object["status"]["observedGeneration"];
            let started = object["status"].as_object().is_some_and(|status| !status.is_empty());
            started
                && (observed.is_null() || *observed == object["metadata"]["generation"])
                && has(&object["status"], &fields)
        })
        .await
    }

    /// Waits until an object has a condition with this status, such as `"Available", "True"`.
    pub async fn wait_for_condition<K: Kind>(&self, name: &str, kind: &str, status: &str) -> Result<K> {
        let holds =
            |object: &K| super::condition(object, kind).is_some_and(|condition| condition.status == status);
        self.wait_for(name, &format!("has {kind}={status}"), holds).await
    }

    pub async fn wait_until_gone<K: Kind>(&self, name: &str) -> Result<()> {
        eventually(&format!("{} {name} is gone", K::kind(&())), async || match self.find::<K>(name).await? {
            Some(object) => bail!("last seen:\n{}", render(&object)),
            None => Ok(()),
        })
        .await
    }

    /// Waits until exactly `count` pods are labelled `app=<app>`, all of them ready and none terminating.
    pub async fn ready_pods(&self, app: &str, count: usize) -> Result<Vec<Pod>> {
        let is_up = |pod: &Pod| is_ready(pod) && pod.metadata.deletion_timestamp.is_none();
        let are_up = |pods: &[Pod]| pods.len() == count && pods.iter().all(is_up);
        self.wait_for_all(&format!("app={app}"), &format!("are {count}, all ready"), are_up).await
    }

    pub async fn wait_for_event(&self, object: &impl Kind, reason: &str) -> Result<Event> {
        eventually(&format!("{} has an Event {reason}", object.name_any()), async || {
            let events = self.events(object).await?;
            let reasons: Vec<_> = events.iter().filter_map(|event| event.reason.clone()).collect();
            let wanted = events.into_iter().find(|event| event.reason.as_deref() == Some(reason));
            wanted.with_context(|| format!("it has {reasons:?}"))
        })
        .await
    }

    /// Waits until the engine has had its say: it has proved to be at work on the namespace, before and
    /// after a spell in which it wrote nothing there. The proof stretches the spell on a slow machine.
    pub async fn settle(&self) -> Result<()> {
        self.stays("nothing", async || Ok(())).await
    }

    /// Requires `check` to hold from now until the namespace has settled.
    pub async fn stays(&self, what: &str, check: impl AsyncFn() -> Result<()>) -> Result<()> {
        // With moves, long enough for the namespace to have a fair chance of one.
        let spell = Duration::from_millis(if self.mode() == Mode::Moving { 1500 } else { 700 });
        let broken = || format!("it did not stay true that {what}");
        let began = Instant::now();
        loop {
            let before = self.writes().len();
            check().await.with_context(broken)?;
            canary::round_trip(self.cluster().client(), self.namespace()).await?;
            self.holds_for(spell, what, &check).await?;
            canary::round_trip(self.cluster().client(), self.namespace()).await?;
            check().await.with_context(broken)?;
            let news = self.writes().split_off(before);
            if news.is_empty() {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "the engine keeps writing: {news:#?}");
        }
    }

    /// Requires `check` to hold for a fixed time: for timers, and where the namespace cannot settle.
    pub async fn holds_for(
        &self,
        time: Duration,
        what: &str,
        check: impl AsyncFn() -> Result<()>,
    ) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < time {
            check()
                .await
                .with_context(|| format!("after {:.1?} it was not true that {what}", began.elapsed()))?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// Lets the namespace settle, runs `action`, and requires that the engine writes nothing there in answer.
    pub async fn causes_no_writes<T>(&self, action: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
        self.settle().await?;
        let before = self.mark();
        let result = action().await?;
        self.stays("the engine writes nothing", async || {
            let news = self.writes_since(&before);
            ensure!(news.is_empty(), "{news:#?}");
            Ok(())
        })
        .await?;
        Ok(result)
    }
}

fn has(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, value)| has(&actual[key], value)),
        _ => actual == wanted || (actual.is_null() && (*wanted == 0 || *wanted == false)),
    }
}

fn render(objects: &impl Serialize) -> String {
    let mut value = serde_json::to_value(objects).unwrap_or_default();
    let each = match &mut value {
        Value::Array(all) => &mut all[..],
        one => std::slice::from_mut(one),
    };
    for metadata in each.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
        metadata.remove("managedFields");
    }
    value.to_string()
}
