//! Seeing and steering: `diff`, `explain`, `top`, `pause` and `limit`. Stock has none of them.

mod diff;
mod explain;
mod steering;

use bulkhead_proto::insight::{Diff, Explanation, PlannedWrite};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    [diff::scenarios(), explain::scenarios(), steering::scenarios()].concat()
}

/// Waits until the summary has all of these in it.
pub async fn is_explained(cx: &Cx, object: &str, words: &[&str]) -> Result<Explanation> {
    eventually(&format!("{object} is explained with {words:?}"), async || {
        let explanation = cx.fleet()?.admin.explain(cx.namespace(), object).await?;
        ensure!(words.iter().all(|word| explanation.summary.contains(word)), "{explanation:#?}");
        Ok(explanation)
    })
    .await
}

fn lines(diff: &Diff) -> Vec<String> {
    diff.groups().map(PlannedWrite::describe).collect()
}
