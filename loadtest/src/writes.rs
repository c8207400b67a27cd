//! What an engine asked of the apiserver, by the apiserver's own account.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bulkhead_testbed::audit::{AuditLog, Entry};
use serde::Serialize;

use crate::report::{Row, row};

const QUIET: Duration = Duration::from_secs(2);

/// Attempts, so refused writes count too.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Writes {
    pub total: usize,
    pub conflicts: usize,
    pub by_resource: BTreeMap<String, usize>,
}

impl Writes {
    /// Counts the engine's new writes that `counts` accepts, until it has made none for two seconds.
    pub async fn until_quiet(
        log: &mut AuditLog,
        limit: Duration,
        counts: impl Fn(&Entry) -> bool,
    ) -> Result<Self> {
        Self::until_quiet_for(QUIET, log, limit, counts).await
    }

    pub async fn until_quiet_for(
        quiet: Duration,
        log: &mut AuditLog,
        limit: Duration,
        counts: impl Fn(&Entry) -> bool,
    ) -> Result<Self> {
        let (mut writes, began) = (Self::default(), Instant::now());
        let mut last_write = began;
        while last_write.elapsed() < quiet {
            ensure!(began.elapsed() < limit + quiet, "the engine keeps writing: {:?}", writes.by_resource);
            tokio::time::sleep(Duration::from_millis(200)).await;
            for entry in log.read_new()?.iter().filter(|entry| entry.is_from_engine() && counts(entry)) {
                writes.add(entry);
                // Renewals never end.
                if entry.object.resource != "leases" {
                    last_write = Instant::now();
                }
            }
        }
        Ok(writes)
    }

    /// A row of detail for each resource.
    pub fn rows(&self, what: &str) -> impl Iterator<Item = Row> {
        self.by_resource.iter().map(move |(name, &count)| row(format!("  {what}: {name}"), count as f64, 0))
    }

    pub fn add(&mut self, entry: &Entry) {
        self.total += 1;
        self.conflicts += usize::from(entry.code() == 409);
        let resource = format!("{}/{}", entry.object.resource, entry.object.subresource);
        *self.by_resource.entry(resource.trim_end_matches('/').into()).or_default() += 1;
    }
}
