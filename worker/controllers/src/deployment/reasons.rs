//! What holds a rollout up.

use bulkhead_runtime::{Reason, World};

use super::Deployment;
use super::recreate::has_stopped;
use super::sets::Sets;
use crate::replicas::ReplicaSet;

pub fn explain(deployment: &Deployment, world: &World<'_>) {
    let (spec, sets) = (&deployment.spec, Sets::new(deployment, world.owned_by(&deployment.meta.uid)));
    let (available, updated) =
        (sets.total(|set| set.status.available_replicas), sets.new.map_or(0, |new| new.status.replicas));
    let is_rolled_out = sets.new.is_some() && sets.old.iter().all(|set| set.status.replicas == 0);
    let is_whole = is_rolled_out && updated == spec.replicas && available >= spec.replicas;
    if spec.paused {
        world.explain(|| match is_rolled_out {
            true => Reason::note(deployment, "Paused", "is paused, and would not roll a change out"),
            false => Reason::cause(
                deployment,
                "Paused",
                "is paused, and rolls on only after `kubectl rollout resume`",
            ),
        });
    }
    if is_whole || deployment.meta.is_deleting() {
        return;
    }
    let mut text = format!("has {available} of {} pods available", spec.replicas);
    if !is_rolled_out {
        text += &format!(" and {updated} up to date");
    }
    if deployment
        .status
        .conditions
        .get("Progressing")
        .is_some_and(|it| it.reason == "ProgressDeadlineExceeded")
    {
        text += ", past its progress deadline";
    }
    let is_off = |set: &&ReplicaSet| match set.spec.replicas {
        0 => !has_stopped(set, world),
        wanted => set.status.available_replicas != wanted,
    };
    let awaited = sets.new.into_iter().chain(sets.old.iter().rev().copied()).filter(is_off);
    world.explain(|| Reason::symptom(deployment, "Progressing", text).awaiting(awaited));
}
