//! Keeps the usage in each ResourceQuota's status true.
//!
//! Admission charges for an object before it is stored, and so before any cache has it. Usage that the cache cannot
//! account for is therefore not simply removed. A quota has two keys: one is woken when something is given back,
//! and writes what it counts; the other is woken by all else, and lowers a figure only once it is sure.

mod devices;
mod meter;
mod pods;
#[cfg(test)]
mod tests;
mod usage;
mod views;
mod waking;

use std::time::Duration;

use bulkhead_runtime::{Controller, Memory, Outcome, Plan, Reason, Scope, Version, View, World, Write};
use bulkhead_support::flags;
use bulkhead_views::{Claim, Pod, Service};
use jiff::{SignedDuration, Timestamp};

use self::waking::RELEASED;
use crate::common::waiting::some_of;
use usage::Usage;
use views::{Quota, Status};

/// How long a charge may take to become an object.
const ADMISSION_TIME: SignedDuration = SignedDuration::from_millis(500);

/// A count visits every object, so the rest after it grows with their number. A burst of changes then costs a
/// fixed share of the time, however large the namespace.
const REST_PER_OBJECT: Duration = Duration::from_micros(100);

#[derive(Clone, Debug, clap::Args)]
pub struct QuotaFlags {
    /// How often each quota is counted anew, which undoes charges for objects that were never stored; 0 for never
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "5m")]
    resource_quota_sync_period: Duration,
}

struct LastCount {
    rests_until: Timestamp,
    /// The version of the quota that showed more usage than was counted, and since when.
    excess: Option<(Version, Timestamp)>,
}

pub fn quotas(flags: &QuotaFlags) -> Controller {
    let period = Some(flags.resource_quota_sync_period).filter(|period| !period.is_zero());
    Controller::with_memory("resourcequota-controller", Scope::Namespace, move |key, world, memory| {
        reconcile(key, period, world, memory)
    })
    .seeded_by::<Quota>(waking::on_quota)
    .explains(|quota: &Quota, world| {
        let spent =
            quota.status.used.iter().filter(|(name, used)| {
                quota.spec.hard.get(*name).is_some_and(|hard| hard.is_reached_by(used))
            });
        let spent = some_of(spent.map(|(name, used)| format!("{name} ({used})")));
        world.explain(|| {
            (!spent.is_empty()).then(|| Reason::note(quota, "UsedUp", format!("admits no more {spent}")))
        });
    })
    .watches::<Pod>(waking::on_pod)
    .watches::<Service>(waking::on_service)
    .watches::<Claim>(waking::on_claim)
    .watches_every_kind(|kind, change| kind.namespaced && change.alters(|meta| &meta.uid), waking::on_any)
    .may_on(&["patch"], Quota::KIND, "status")
}

fn reconcile(
    key: &str,
    period: Option<Duration>,
    world: &World<'_>,
    memory: &mut Memory<LastCount>,
) -> Outcome {
    let (released, now, mut plan) = (key.strip_suffix(RELEASED), world.now(), Plan::new());
    let Some(quota) = world.get::<Quota>(released.unwrap_or(key)) else { return Ok(plan) };
    let last = memory.last();
    if let Some(last) = last.clone().filter(|last| now < last.rests_until) {
        plan.wake_at(last.rests_until);
        memory.keep(last);
        return Ok(plan);
    }

    let Usage { mut used, visited, changes_at, failure } = Usage::of(quota, world)?;
    let stored = &quota.status.used;
    let mut excess = None;
    if released.is_none() {
        plan.wake_at(period.and_then(|period| now.checked_add(period).ok()));
        if used.iter().any(|(name, counted)| stored.get(name).is_some_and(|charged| charged > counted)) {
            let earlier =
                last.and_then(|last| last.excess).filter(|(version, _)| *version == quota.meta.version);
            let (_, since) = *excess.insert(earlier.unwrap_or((quota.meta.version, now)));
            if now >= since + ADMISSION_TIME {
                world.insist_on_fresh_lists();
            } else {
                plan.wake_at(since + ADMISSION_TIME);
                used.iter_mut().for_each(|(name, counted)| {
                    *counted = stored.get(name).map_or(*counted, |it| *it.max(counted))
                });
            }
        }
    }
    // An amount that is the same keeps its notation, so that it is not written.
    used.iter_mut().for_each(|(name, counted)| {
        *counted = stored.get(name).copied().filter(|it| it == counted).unwrap_or(*counted)
    });
    plan.write(Write::status(quota, &quota.status, &Status { hard: quota.spec.hard.clone(), used }));
    plan.wake_at(changes_at);
    failure.into_iter().for_each(|failure| plan.fail_afterwards(failure));
    memory.keep(LastCount {
        rests_until: now + REST_PER_OBJECT * visited.try_into().unwrap_or(u32::MAX),
        excess,
    });
    Ok(plan)
}
