//! Tidies a DaemonSet's revisions.

use bulkhead_runtime::{Labels, Plan, Target, World, Write};
use bulkhead_views::Pod;
use jiff::SignedDuration;
use serde_json::json;

use super::daemon::hash_of;
use super::ledger::{Fact, Ledger};
use super::view::DaemonSet;
use crate::common::revisions::{History, REVISION_LABEL, Revision, prune};

/// Stock notices a copy of the latest revision only when something else wakes it, and those who make one by hand,
/// as the conformance tests do, count on finding both for a moment.
const COPIES_STAY: SignedDuration = SignedDuration::from_secs(10);

pub fn tidy(set: &DaemonSet, history: &History<'_>, ledger: &Ledger, world: &World<'_>, plan: &mut Plan) {
    let own = history
        .older
        .iter()
        .chain([&history.latest])
        .filter(|revision| revision.meta.is_controlled_by(&set.meta));
    let unlabelled = own.filter(|revision| !revision.meta.labels.has(REVISION_LABEL));
    plan.regardless();
    plan.in_parallel(unlabelled.map(|revision| label(*revision, &hash_of(revision))));
    merge_copies(set, history, world, plan);

    let mut earlier = history.older.clone();
    earlier.retain(|revision| !revision.is_copy_of(history.latest));
    let limit = set.spec.revision_history_limit.and_then(|limit| usize::try_from(limit).ok());
    let excess = limit.map_or(0, |limit| earlier.len().saturating_sub(limit));
    earlier.retain(|revision| ledger.count(&Fact::Runs(hash_of(revision))) == 0);
    plan.regardless();
    prune(earlier.into_iter().take(excess), plan);
}

/// Hands the pods of the latest revision's copies over to it, and deletes the copies.
fn merge_copies(set: &DaemonSet, history: &History<'_>, world: &World<'_>, plan: &mut Plan) {
    let copies: Vec<&Revision> = history.copies().collect();
    let Some(newest) = copies.iter().map(|copy| copy.meta.created.max(history.latest.meta.created)).max()
    else {
        return;
    };
    if world.now().duration_since(newest) < COPIES_STAY {
        return plan.wake_at(newest.checked_add(COPIES_STAY).ok());
    }
    let kept = hash_of(history.latest);
    for hash in copies.iter().map(|copy| hash_of(copy)).filter(|hash| *hash != kept) {
        let mut pods = world.selected::<Pod>(&Labels::from_iter([(REVISION_LABEL, hash)]).into());
        pods.retain(|pod| pod.meta.is_controlled_by(&set.meta));
        plan.in_parallel(pods.into_iter().map(|pod| label(pod, &kept)));
    }
    prune(copies, plan);
}

fn label(object: impl Into<Target>, hash: &str) -> Write {
    Write::patch(object, json!({"metadata": {"labels": {REVISION_LABEL: hash}}}))
}
