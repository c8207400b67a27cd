//! The member that a StatefulSet waits for.

use bulkhead_runtime::{Reason, View, World};
use bulkhead_views::Pod;

use super::claims::Claims;
use super::members::Members;
use super::view::StatefulSet;
use crate::common::waiting;

pub fn explain(set: &StatefulSet, world: &World<'_>) {
    let members = Members::new(set, &world.owned_by(&set.meta.uid), world.now());
    let pod_at = |ordinal| members.pods.get(&ordinal).copied();
    let wanted = set.ordinals().find(|ordinal| !pod_at(*ordinal).is_some_and(|pod| members.is_healthy(pod)));
    let Some(ordinal) = wanted.or(members.surplus().last().map(|(ordinal, _)| *ordinal)) else {
        let outdated = set.status.replicas - set.status.updated_replicas;
        let text = format!("leaves {outdated} pods outdated, by its update strategy or its partition");
        let is_meant = !set.rolls() || set.partition().is_some_and(|partition| partition > 0);
        return world.explain(|| (outdated > 0 && is_meant).then(|| Reason::note(set, "Outdated", text)));
    };
    let name = set.pod_name(ordinal);
    let state = |what: &str| format!("waits for its member {name} to {what}");
    let symptom = |what| Reason::symptom(set, "Member", state(what));
    world.explain(|| match pod_at(ordinal) {
        Some(pod) if wanted.is_none() || !pod.is_active() => symptom("go").awaiting([pod]),
        Some(pod) if pod.is_ready() => {
            waiting::proving(set, &state("be available"), set.spec.min_ready_seconds)
                .until(pod.available_at(set.spec.min_ready_seconds))
        }
        Some(pod) => symptom("be ready").awaiting([pod]),
        None => {
            let claims = Claims::of(set, ordinal, world).found.into_iter();
            let going = claims.filter(|claim| claim.meta().is_deleting());
            symptom("be made").awaiting(world.readable::<Pod>(&name)).awaiting(going)
        }
    });
}
