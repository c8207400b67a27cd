//! Takes a claim back from the pods that are done with it, and frees its devices after the last.

use bulkhead_runtime::{Event, Halt, Outcome, Plan, Reason, Uid, View, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::devices::FINALIZER;
use serde_json::{Value, json};

use super::view::{ResourceClaim, is_done};
use crate::common::{finalizers, waiting};

pub fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(claim) = world.get::<ResourceClaim>(name) else { return Ok(plan) };
    let pods = claim.pods();
    // All live reads are asked for before the first one halts the pass.
    let verdicts: Vec<_> = pods.map(|pod| (pod, has_left(&pod.name, &pod.uid, world))).collect();
    let mut leavers = Vec::new();
    for (pod, verdict) in verdicts {
        match verdict {
            Ok(true) => leavers.push(json!({"uid": pod.uid, "$patch": "delete"})),
            Ok(false) => {}
            Err(Halt::Asked) => return Err(Halt::Asked),
            Err(Halt::Failed(cause)) => {
                let message = format!("Still reserved for pod {}: {cause}", pod.name);
                plan.event(Event::warning(claim, "KeptInDoubt", &message).once());
                plan.fail_afterwards(message);
            }
        }
    }
    let is_free = leavers.len() == claim.status.reserved_for.len();
    let users = claim.status.reserved_for.iter().map(|consumer| &consumer.name);
    let text = || format!("is being deleted, and is still reserved for {}", waiting::some_of(users));
    world.explain(|| (claim.meta.is_deleting() && !is_free).then(|| Reason::cause(claim, "InUse", text())));
    // A claim that never had a consumer may be between the scheduler's two writes.
    let deallocates =
        is_free && claim.meta.has_finalizer(FINALIZER) && (!leavers.is_empty() || claim.meta.is_deleting());
    let mut status = serde_json::Map::new();
    if !leavers.is_empty() {
        status.insert("reservedFor".to_owned(), leavers.into());
    }
    if deallocates && claim.status.allocation.is_some() {
        status.insert("allocation".to_owned(), Value::Null);
    }
    plan.write((!status.is_empty()).then(|| claim.patch_status(status.into())));
    plan.write(finalizers::remove(ResourceClaim::KIND, &claim.meta, FINALIZER).filter(|_| deallocates));

    // The claims of a pod that is gone are the garbage collector's.
    let owner = claim.meta.controller().filter(|owner| owner.is::<Pod>());
    let owner =
        owner.and_then(|owner| world.readable::<Pod>(&owner.name).filter(|pod| pod.meta.uid == owner.uid));
    // The version makes sure that no other pod has reserved it meanwhile.
    let is_spent = is_free && !claim.meta.is_deleting() && owner.is_some_and(is_done);
    plan.write(is_spent.then(|| Write::delete_if_unchanged(claim)));
    Ok(plan)
}

fn has_left(name: &str, uid: &Uid, world: &World<'_>) -> Result<bool, Halt> {
    match world.readable::<Pod>(name).filter(|pod| pod.meta.uid == *uid) {
        Some(pod) => Ok(is_done(pod)),
        None => Ok(world.live::<Pod>(name)?.is_none_or(|pod| pod.meta.uid != *uid || is_done(&pod))),
    }
}
