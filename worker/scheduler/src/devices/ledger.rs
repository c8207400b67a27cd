//! The devices that are spoken for although no cached claim says so.

use bulkhead_runtime::{Name, Plan, View, World};

use super::promise::DevicePromise;
use super::selectors::Programs;
use crate::errands::Errands;
use crate::views::DeviceClaim;

/// An allocation whose pod has been given up on, and whose write may be under way.
struct Abandoned {
    pod: Name,
    promise: DevicePromise,
    was_in_doubt: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub programs: Programs,
    abandoned: Vec<Abandoned>,
    awaits_last_owner: bool,
    /// A write may have landed that the cache does not show.
    is_suspect: bool,
}

impl Ledger {
    pub fn abandoned(&self) -> impl Iterator<Item = &DevicePromise> {
        self.abandoned.iter().map(|it| &it.promise)
    }

    /// Takes over from a flight that has ended, well or not.
    pub fn take_over(&mut self, pod: &str, promises: Vec<DevicePromise>) {
        let abandoned = |promise| Abandoned { pod: pod.into(), promise, was_in_doubt: false };
        self.abandoned.extend(promises.into_iter().filter(|it| it.allocation.is_some()).map(abandoned));
    }

    /// Forgets what can no longer land. Returns whether that may help a waiting pod.
    pub fn review(&mut self, errands: &Errands, world: &World<'_>, plan: &mut Plan) -> bool {
        let before = self.abandoned.len();
        self.abandoned.retain_mut(|Abandoned { pod, promise, was_in_doubt }| {
            let (namespace, name) = promise.claim.split_once('/').unwrap_or_default();
            let doubt = world.late_writes_to(DeviceClaim::KIND, namespace, name);
            if !promise.is_open(world) {
                return false;
            }
            plan.wake_at(doubt);
            self.is_suspect |= *was_in_doubt && doubt.is_none();
            *was_in_doubt = doubt.is_some();
            doubt.is_some() || errands.has(pod)
        });
        let until = world.late_writes_until();
        plan.wake_at(until);
        let is_over = std::mem::replace(&mut self.awaits_last_owner, until.is_some()) && until.is_none();
        self.is_suspect |= is_over;
        is_over || self.abandoned.len() < before
    }

    /// To be called for a plan that gives out devices.
    pub fn confirm(&mut self, world: &World<'_>) {
        if std::mem::take(&mut self.is_suspect) {
            world.insist_on_fresh_lists();
        }
    }
}
