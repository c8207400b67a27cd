//! What is to become of one ResourceClaim before its pod is bound.

use bulkhead_runtime::{Meta, Name, Uid, World, Write};
use bulkhead_views::devices::FINALIZER;
use serde_json::{Value, json};

use crate::views::DeviceClaim;
use crate::views::devices::DeviceId;

pub struct DevicePromise {
    /// `namespace/name`.
    pub claim: Name,
    pub uid: Uid,
    /// `None` if it has one.
    pub allocation: Option<Value>,
    /// Those of the new allocation.
    pub devices: Vec<DeviceId>,
}

impl DevicePromise {
    fn stored<'a>(&self, world: &World<'a>) -> Option<&'a DeviceClaim> {
        world.readable::<DeviceClaim>(&self.claim).filter(|claim| claim.meta.uid == self.uid)
    }

    /// Its allocation could still be written.
    pub(super) fn is_open(&self, world: &World<'_>) -> bool {
        self.allocation.is_some() && self.stored(world).is_some_and(|claim| claim.status.allocation.is_none())
    }

    /// `None` once the claim is reserved for the pod. An error if it no longer will be.
    pub fn next_write(
        &self,
        pod: &Meta,
        node: &Meta,
        world: &World<'_>,
    ) -> Result<Option<Write>, &'static str> {
        let claim = self.stored(world).filter(|it| !it.meta.is_deleting()).ok_or("a claim got deleted")?;
        let mut status = json!({"reservedFor": [{"resource": "pods", "name": pod.name, "uid": pod.uid}]});
        match (&claim.status.allocation, &self.allocation) {
            (Some(stored), _) if !stored.is_usable_on(node) => return Err("a claim got allocated elsewhere"),
            (Some(_), _) if claim.is_reserved_for(pod) => return Ok(None),
            (Some(_), _) => {}
            (None, None) => return Err("a claim got deallocated"),
            // The status subresource does not take it, and it must come first.
            (None, Some(_)) if !claim.meta.has_finalizer(FINALIZER) => {
                let finalizers: Vec<_> =
                    claim.meta.finalizers.iter().map(Name::as_str).chain([FINALIZER]).collect();
                return Ok(Some(Write::patch(claim, json!({"metadata": {"finalizers": finalizers}}))));
            }
            (None, Some(allocation)) => status["allocation"] = allocation.clone(),
        }
        // Consumers are merged by UID.
        Ok(Some(Write::strategic_patch(claim, json!({"status": status})).subresource("status")))
    }
}
