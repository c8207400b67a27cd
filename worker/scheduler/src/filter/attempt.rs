//! What a filter is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_runtime::{Name, World};

use crate::cluster::Cluster;
use crate::config::Profile;
use crate::devices::{DevicePromise, Ledger};
use crate::flights::Flight;
use crate::views::PodFacts;

/// One pod, and all that the decision about it may look at.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub pod: &'a PodFacts,
    pub profile: &'a Profile,
    pub cluster: &'a Cluster,
    pub flights: &'a BTreeMap<Name, Flight>,
    pub ledger: &'a Ledger,
    /// The pods that the last owner may have bound to any node.
    pub suspects: &'a [Arc<PodFacts>],
    pub world: &'a World<'a>,
}

impl<'a> Attempt<'a> {
    /// The allocations of devices that are being written.
    pub fn pending_allocations(self) -> impl Iterator<Item = &'a DevicePromise> {
        let flying = self.flights.values().flat_map(|flight| &flight.devices);
        flying.chain(self.ledger.abandoned()).filter(|it| it.allocation.is_some())
    }
}
