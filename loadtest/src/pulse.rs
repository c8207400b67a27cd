//! A steady need for writes in some namespaces, and the apiserver's record of how it was met.
//!
//! Each namespace's root CA ConfigMap is deleted over and over. Either engine puts it back with one write,
//! and no scheduler or kubelet adds to the time.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::audit::{AuditLog, Entry};
use bulkhead_testbed::engine::canary;
use bulkhead_testbed::wait::{PATIENCE, until_within};
use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

pub fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps/{}", canary::NAME)
}

pub fn is_answer(write: &Entry) -> bool {
    write.is_from_engine() && write.object.resource == "configmaps" && write.was_accepted()
}

/// Stops when it is dropped.
pub struct Pulse {
    _tasks: JoinSet<()>,
}

impl Pulse {
    pub fn start(cluster: &Cluster, namespaces: &[String], every: Duration) -> Self {
        let tasks = namespaces.iter().enumerate().map(|(index, namespace)| {
            let (client, path) = (cluster.client().clone(), path(namespace));
            let offset = every.mul_f64(index as f64 / namespaces.len() as f64);
            async move {
                let mut pace = interval_at(Instant::now() + offset, every);
                pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
                loop {
                    pace.tick().await;
                    // It is missing for as long as the namespace has no writer.
                    let _ = api::write(&client, &path, Action::Delete(&json!({}))).await;
                }
            }
        });
        Self { _tasks: tasks.collect() }
    }
}

/// The time between two writes that answered the pulse of one namespace.
#[derive(Debug, PartialEq)]
pub struct Gap {
    pub length: Duration,
    pub is_handover: bool,
}

/// The engine's answers to a pulse, by namespace.
pub struct Answers {
    log: AuditLog,
    by_namespace: BTreeMap<String, Vec<Entry>>,
}

impl Answers {
    pub fn new(cluster: &Cluster, namespaces: &[String]) -> Result<Self> {
        let by_namespace = namespaces.iter().map(|name| (name.clone(), Vec::new())).collect();
        Ok(Self { log: cluster.audit_log()?, by_namespace })
    }

    /// Waits until every namespace has had an answer that was sent after `since`, and returns when the last did.
    pub async fn all_after(&mut self, since: Timestamp) -> Result<Timestamp> {
        self.all_after_within(since, PATIENCE).await
    }

    pub async fn all_after_within(&mut self, since: Timestamp, limit: Duration) -> Result<Timestamp> {
        let attempt = || std::future::ready(self.last_to_answer(since));
        until_within(limit, "every namespace is written", attempt).await
    }

    /// Catches up with the log.
    pub fn read(&mut self) -> Result<()> {
        for entry in self.log.read_new()?.into_iter().filter(is_answer) {
            self.by_namespace.entry(entry.object.namespace.clone()).and_modify(|all| all.push(entry));
        }
        Ok(())
    }

    fn last_to_answer(&mut self, since: Timestamp) -> Result<Timestamp> {
        self.read()?;
        self.by_namespace.iter().try_fold(since, |last, (namespace, answers)| {
            let first = answers.iter().find(|answer| answer.received > since);
            Ok(last.max(first.ok_or_else(|| anyhow::anyhow!("{namespace} is not"))?.finished))
        })
    }

    /// The gaps that ended after `since`, including those that are still open now.
    pub async fn gaps_since(&mut self, since: Timestamp) -> Result<Vec<Gap>> {
        self.all_after(Timestamp::now()).await?;
        Ok(self.by_namespace.values().flat_map(|answers| gaps(answers, since)).collect())
    }
}

fn gaps(answers: &[Entry], since: Timestamp) -> impl Iterator<Item = Gap> {
    answers.windows(2).filter(move |pair| pair[1].finished > since).map(|pair| Gap {
        length: pair[1].finished.duration_since(pair[0].finished).unsigned_abs(),
        is_handover: pair[0].incarnation() != pair[1].incarnation(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chaos::made_up::{at, write};

    #[test]
    fn a_gap_that_began_earlier_counts_whole_and_a_new_writer_marks_a_handover() {
        let answers = [write("a", 0, 10), write("a", 40, 50), write("b", 290, 300), write("b", 330, 340)];
        let gap = |millis, is_handover| Gap { length: Duration::from_millis(millis), is_handover };
        assert_eq!(gaps(&answers, at(200)).collect::<Vec<_>>(), [gap(250, true), gap(40, false)]);
    }
}
