//! The busiest namespaces of the whole fleet.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_proto::insight::{Tenant, Top};
use bulkhead_proto::worker::Nothing;
use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;

use super::asking::{Insight, LookError};

const MOST_SHOWN: usize = 100;

impl Insight {
    pub async fn top(&self, patience: Duration) -> Result<Top, LookError> {
        let speakers = self.speakers(Duration::ZERO, |_| true).await?;
        let (mut top, mut tenants) = (Top::default(), BTreeMap::<String, Tenant>::new());
        for answer in self.ask_all(&speakers, patience, |_| About::Top(Nothing {})).await {
            match answer {
                Ok(Finding::Top(Top { namespaces, .. })) => namespaces
                    .into_iter()
                    .for_each(|part| add(tenants.entry(part.name.clone()).or_default(), part)),
                other => top.problems.extend(other.err().map(|error| error.to_string())),
            }
        }
        top.namespaces = tenants.into_values().collect();
        top.rank(MOST_SHOWN);
        Ok(top)
    }
}

/// Beside its owner, a namespace keeps the holders of duties busy, and lately perhaps its last owner.
fn add(sum: &mut Tenant, part: Tenant) {
    let waited = |it: &Tenant| it.queue_wait_seconds * it.reconciles_per_second;
    let reconciles = sum.reconciles_per_second + part.reconciles_per_second;
    sum.queue_wait_seconds = if reconciles > 0.0 { (waited(sum) + waited(&part)) / reconciles } else { 0.0 };
    sum.reconciles_per_second = reconciles;
    sum.writes_per_second += part.writes_per_second;
    sum.errors_per_second += part.errors_per_second;
    sum.cached_objects += part.cached_objects;
    sum.history.resize(sum.history.len().max(part.history.len()), 0.0);
    sum.history.iter_mut().zip(&part.history).for_each(|(sum, part)| *sum += part);
    let culprits = sum.busiest.take().into_iter().chain(part.busiest);
    sum.busiest = culprits.max_by(|a, b| a.writes_per_second.total_cmp(&b.writes_per_second));
    sum.name = part.name;
}
