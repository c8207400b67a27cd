//! How many pods may have writes under way, and whose, when one tenant's writes hang in a webhook.

use std::collections::HashMap;

use bulkhead_runtime::Name;
use jiff::{SignedDuration, Timestamp};

/// Enough to keep the write slots busy, and few enough that an urgent pod waits behind little.
pub const MOST_ERRANDS: usize = 128;
/// A namespace with an errand of this age has stalled, and its errands no longer count against the others.
pub const PATIENCE: SignedDuration = SignedDuration::from_millis(400);
/// What a namespace may have of the places that stalled ones have given up.
const SHARE: usize = 16;

#[derive(Default)]
struct Tenant {
    errands: usize,
    has_stalled: bool,
}

/// The places for new errands in one pass. While nothing stalls, pods take them strictly in the queue's order.
#[derive(Default)]
pub struct Room {
    tenants: HashMap<Name, Tenant>,
    errands: usize,
    /// Those of the namespaces that have not stalled.
    moving: usize,
}

impl Room {
    /// From the namespace and the start of each open errand.
    pub fn new<'a>(errands: impl Iterator<Item = (&'a str, Timestamp)>, now: Timestamp) -> Self {
        let mut room = Self::default();
        for (namespace, sent) in errands {
            let tenant = room.tenants.entry(namespace.into()).or_default();
            tenant.errands += 1;
            tenant.has_stalled |= now.duration_since(sent) >= PATIENCE;
            room.errands += 1;
        }
        room.moving = room.tenants.values().filter(|it| !it.has_stalled).map(|it| it.errands).sum();
        room
    }

    pub fn is_full(&self) -> bool {
        self.moving >= MOST_ERRANDS
    }

    pub fn admits(&self, namespace: &str) -> bool {
        let has_its_share = || self.tenants.get(namespace).is_some_and(|tenant| tenant.errands >= SHARE);
        !self.is_full() && (self.errands < MOST_ERRANDS || !has_its_share())
    }

    pub fn take(&mut self, namespace: &str) {
        let tenant = self.tenants.entry(namespace.into()).or_default();
        tenant.errands += 1;
        self.errands += 1;
        self.moving += usize::from(!tenant.has_stalled);
    }
}

/// Of a pod's key.
pub fn namespace_of(key: &str) -> &str {
    key.split_once('/').map_or("", |(namespace, _)| namespace)
}
