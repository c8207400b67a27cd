//! The annotations in which a Deployment's history and scale are stored.

use bulkhead_runtime::{Labels, Meta};
use compact_str::ToCompactString;

use super::Deployment;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
/// The revisions that a set had before rollbacks brought it back.
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
/// The Deployment's replicas when the set was last scaled.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// The same, with the surge.
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// On a set whose template admission has altered: the fingerprint of the template that it was made from.
pub const MADE_FROM: &str = "bulkhead.internal/made-from-template";

const LONGEST_HISTORY: usize = 2000;

/// Whether an annotation passes between a Deployment and its sets.
pub fn is_shared(key: &str) -> bool {
    ![REVISION, REVISION_HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, ROLLBACK_TO, MADE_FROM].contains(&key)
}

pub fn copy_shared(from: &Meta, to: &mut Labels) {
    *to = to.iter().chain(from.annotations.iter().filter(|(key, _)| is_shared(key))).collect();
}

pub fn number<N: std::str::FromStr>(meta: &Meta, key: &str) -> Option<N> {
    meta.annotations.get(key)?.parse().ok()
}

pub fn revision(meta: &Meta) -> i64 {
    number(meta, REVISION).unwrap_or(0)
}

/// Sets the revision, and adds the former one to the history, whose oldest entries make room.
pub fn set_revision(annotations: &mut Labels, revision: i64) {
    if let Some(former) = annotations.get(REVISION) {
        let history = match annotations.get(REVISION_HISTORY) {
            None | Some("") => former.to_owned(),
            Some(earlier) => format!("{earlier},{former}"),
        };
        let mut kept = history.as_str();
        while kept.len() > LONGEST_HISTORY {
            kept = kept.split_once(',').map_or("", |(_, later)| later);
        }
        annotations.insert(REVISION_HISTORY, kept);
    }
    annotations.insert(REVISION, revision.to_compact_string());
}

pub fn scale_of(deployment: &Deployment) -> Labels {
    [(DESIRED_REPLICAS, deployment.spec.replicas), (MAX_REPLICAS, deployment.spec.most_pods())]
        .into_iter()
        .map(|(key, pods)| (key, pods.to_compact_string()))
        .collect()
}
