//! The finalizer that keeps a pod from vanishing before its Job has counted it.

use bulkhead_runtime::{Halt, OwnerRef, Plan, View, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::pod::JOB_TRACKING;
use serde_json::json;

use crate::batch::view::Job;
use crate::common::adoption::{Claim, other_owners};
use crate::common::finalizers;
use crate::common::pod_writes::MOST_PER_PASS;

pub fn is_tracked(pod: &Pod) -> bool {
    pod.meta.has_finalizer(JOB_TRACKING)
}

pub fn track(pod: &Pod) -> Option<Write> {
    finalizers::add(Pod::KIND, &pod.meta, JOB_TRACKING)
}

pub fn untrack(pod: &Pod) -> Option<Write> {
    finalizers::remove(Pod::KIND, &pod.meta, JOB_TRACKING)
}

/// Adoptions and releases. The finalizer comes and goes in the same write as the owner, since an owned pod without
/// it passes for one that has been counted.
pub fn settle(claim: &Claim<'_, Pod>, job: &Job, plan: &mut Plan) {
    let hand_over = |pod: &Pod, is_ours: bool| {
        let mut owners = other_owners(&pod.meta, &job.meta);
        owners.extend(is_ours.then(|| OwnerRef::controller(job)));
        let others =
            pod.meta.finalizers.iter().map(|held| held.as_str()).filter(|held| *held != JOB_TRACKING);
        let finalizers: Vec<_> = others.chain(is_ours.then_some(JOB_TRACKING)).collect();
        Write::patch(pod, json!({"metadata": {"ownerReferences": owners, "finalizers": finalizers}}))
    };
    let adoptions = claim.orphans.iter().map(|pod| hand_over(pod, true));
    plan.in_parallel(adoptions.chain(claim.strays.iter().map(|pod| hand_over(pod, false))));
}

/// Frees the pods that wait for a Job of this name that will never count them, because it is gone or finished.
/// The empty name stands for the pods without any controller.
pub fn free_leftovers(name: &str, world: &World<'_>) -> Result<Vec<Write>, Halt> {
    let is_awaited = |pod: &Pod, job: Option<&Job>| {
        job.is_some_and(|job| {
            pod.meta.is_controlled_by(&job.meta) && (!job.is_finished() || job.is_managed_elsewhere())
        })
    };
    // A reference that is spelt in any other way is not known to mean one of our Jobs, so its absence proves nothing.
    let is_to_a_job =
        |owner: &OwnerRef| owner.kind == Job::KIND.name && *owner.api_version == *Job::KIND.api_version();
    let cached = world.get::<Job>(name);
    let mut pods = world.indexed::<Pod>(Pod::tracked_for(name));
    pods.retain(|pod| !is_awaited(pod, cached) && pod.meta.controller().is_none_or(is_to_a_job));
    if !pods.is_empty() {
        // The pods may have reached the cache before their Job.
        let live = world.live::<Job>(name)?;
        pods.retain(|pod| !is_awaited(pod, live.as_ref()));
    }
    Ok(pods.into_iter().take(MOST_PER_PASS).filter_map(untrack).collect())
}
