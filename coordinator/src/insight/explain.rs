//! Follows an object to those that it waits for, from shard to shard.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use bulkhead_model::shard::{Space, hash_name};
use bulkhead_proto::Severity;
use bulkhead_proto::admin::ExplainRequest;
use bulkhead_proto::insight::{Explained, Explanation, ObjectRef};
use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;
use bulkhead_proto::worker::{InspectQuestion, ResolveQuestion};
use bulkhead_serve::http::Viewer;

use super::asking::{Insight, LookError};
use super::chain::{Chain, Link};
use crate::command::{Refusal, is_label};
use crate::lines::NoAnswer;
use crate::table::Row;

const WARM_UP_PATIENCE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_OBJECTS: usize = 12;

impl Insight {
    /// A `viewer` is told nothing of the objects that they may not read, not even whether those exist.
    pub async fn explain(
        &self,
        request: ExplainRequest,
        viewer: Option<&Viewer>,
    ) -> Result<Explanation, LookError> {
        let may_read = async |object: &ObjectRef| match viewer {
            Some(viewer) => {
                viewer.may_read(&object.group, &object.resource, &object.namespace, &object.name).await
            }
            None => true,
        };
        let root = self.resolve(request).await?;
        if !may_read(&root).await {
            return Err(LookError::Forbidden(root.to_string()));
        }
        let (mut chain, mut problems) = (Chain::default(), Vec::new());
        let (mut met, mut due) = (HashSet::from([root.clone()]), VecDeque::from([(root, None)]));
        while let Some((object, parent)) = due.pop_front().filter(|_| chain.0.len() < MOST_OBJECTS) {
            let entries = match self.inspect(&object, &mut problems).await {
                Err(LookError::NoAnswer(NoAnswer::Missing(_))) if parent.is_some() => {
                    vec![plain(&object, Severity::Cause, "Missing", "does not exist")]
                }
                entries => entries?,
            };
            for next in entries.iter().flat_map(|entry| &entry.waits_for) {
                if met.insert(next.clone()) && may_read(next).await {
                    due.push_back((next.clone(), Some(chain.0.len())));
                }
            }
            chain.0.push(Link { object, parent, entries });
        }
        problems.sort();
        problems.dedup();
        Ok(Explanation { summary: chain.summary(problems.is_empty()), objects: chain.flatten(), problems })
    }

    pub async fn exists(&self, request: ExplainRequest, viewer: &Viewer) -> Result<(), LookError> {
        let object = self.resolve(request).await?;
        if !viewer.may_read(&object.group, &object.resource, &object.namespace, &object.name).await {
            return Err(LookError::Forbidden(object.to_string()));
        }
        let worker =
            self.speakers(Duration::ZERO, |_| true).await?.shards.into_keys().next().unwrap_or_default();
        let question = About::Inspect(InspectQuestion { object: Some(object), leads: true });
        Ok(self.lines.ask(&worker, Vec::new(), question, PATIENCE).await.map(drop)?)
    }

    async fn resolve(
        &self,
        ExplainRequest { kind, name, namespace }: ExplainRequest,
    ) -> Result<ObjectRef, LookError> {
        let namespace = if namespace.is_empty() { "default".to_owned() } else { namespace };
        let is_segment = |text: &str| {
            (1..=253).contains(&text.len()) && !text.contains(['/', '%']) && text != "." && text != ".."
        };
        if !is_segment(&kind) || !is_segment(&name) {
            return Err(LookError::BadRequest(
                "expected KIND/NAME, such as deploy/web, with up to 253 bytes in each".into(),
            ));
        }
        if !is_label(&namespace) {
            return Err(LookError::BadRequest(Refusal::bad_namespace(&namespace).to_string()));
        }
        let speakers = self.speakers(WARM_UP_PATIENCE, |row| concerns(row, &namespace, &name)).await?;
        let (question, mut failure) = (ResolveQuestion { kind, name, namespace }, LookError::NoWorkers);
        for worker in speakers.shards.keys() {
            match self.lines.ask(worker, Vec::new(), About::Resolve(question.clone()), PATIENCE).await {
                Ok(Finding::Object(object)) => return Ok(object),
                Ok(_) => {}
                Err(missing @ NoAnswer::Missing(_)) => return Err(missing.into()),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }

    async fn inspect(
        &self,
        object: &ObjectRef,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Explained>, LookError> {
        let speakers =
            self.speakers(WARM_UP_PATIENCE, |row| concerns(row, &object.namespace, &object.name)).await?;
        problems.extend(speakers.problem());
        let about =
            |place| About::Inspect(InspectQuestion { object: Some(object.clone()), leads: place == 0 });
        let mut entries = Vec::new();
        for answer in self.ask_all(&speakers, PATIENCE, about).await {
            match answer {
                Ok(Finding::Inspection(found)) => entries.extend(found.objects),
                Err(missing @ NoAnswer::Missing(_)) => return Err(missing.into()),
                other => problems.extend(other.err().map(|error| error.to_string())),
            }
        }
        for entry in &mut entries {
            entry.trace_url =
                self.jaeger.as_ref().zip(entry.trace_id.as_ref()).map(|(jaeger, id)| jaeger.trace(id));
        }
        if entries.is_empty() {
            entries.push(plain(object, Severity::Note, "Settled", "has nothing to do"));
        }
        entries.sort_by_key(|entry| std::cmp::Reverse((entry.weight(), entry.code != "Settled")));
        Ok(entries)
    }
}

/// A cluster-scoped object may matter in any namespace.
fn concerns(row: &Row, namespace: &str, name: &str) -> bool {
    match row.shard.space() {
        Space::Namespace => namespace.is_empty() || row.shard.range().contains(hash_name(namespace)),
        Space::Node => namespace.is_empty() && row.shard.range().contains(hash_name(name)),
        Space::Cluster => true,
    }
}

fn plain(object: &ObjectRef, severity: Severity, code: &str, reason: &str) -> Explained {
    let ObjectRef { kind, namespace, name, .. } = object.clone();
    let [severity, code, reason] = [severity.name(), code, reason].map(Into::into);
    Explained { kind, namespace, name, severity, code, reason, ..Explained::default() }
}
