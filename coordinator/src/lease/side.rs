//! Holds the Leases of the other programs that the workers stand in for, such as kube-scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_protocol::SideLease;
use bulkhead_support::health::Readiness;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Mode;
use super::flags::LeaderElection;
use super::keeper::Keeper;
use crate::lease_status::{LeaseStatus, Stance};
use crate::replica::Replica;
use crate::store::{State, Store};

/// They are few, and each is named in the coordinator's RBAC.
pub const MOST_SIDE_LEASES: usize = 8;

pub struct SideLeases {
    client: Client,
    flags: LeaderElection,
    mode: Mode,
    lease_statuses: Mutex<BTreeMap<String, watch::Receiver<LeaseStatus>>>,
}

impl SideLeases {
    pub fn new(client: Client, flags: LeaderElection, mode: Mode) -> Self {
        Self { client, flags, mode, lease_statuses: Mutex::default() }
    }

    /// Starts a keeper for each Lease that a worker asks for. It never returns.
    pub async fn run(&self, replica: &Replica) {
        let (mut keepers, mut kept) = (FuturesUnordered::new(), BTreeSet::new());
        loop {
            let unkept = |state: &State| {
                state
                    .members
                    .live()
                    .flat_map(|(_, member)| &member.profile.side_leases)
                    .find(|name| !kept.contains(*name))
                    .cloned()
            };
            let wanted = tokio::select! {
                state = replica.state_where(|state| unkept(state).is_some()) => unkept(&state),
                Some(()) = keepers.next() => None,
            };
            keepers.extend(wanted.clone().map(|name| self.keep(name, replica)));
            kept.extend(wanted);
        }
    }

    async fn keep(&self, name: String, replica: &Replica) {
        let lease_status = watch::Sender::new(LeaseStatus::new(!self.flags.enabled));
        self.lease_statuses.lock().insert(name.clone(), lease_status.subscribe());
        if self.flags.enabled {
            // Trouble with it shows in `status`, and must not make the coordinator unready.
            self.keeper(name).run(replica, &lease_status, Readiness::default().check("lease")).await;
        }
    }

    fn keeper(&self, name: String) -> Keeper {
        let flags = LeaderElection {
            resource_name: name,
            resource_namespace: "kube-system".to_owned(),
            ..self.flags.clone()
        };
        Keeper::of_side_lease(self.client.clone(), flags, self.mode)
    }

    /// Those that are safe now, for no longer than `longest`.
    pub fn held(&self, longest: Duration, now: Instant) -> Vec<SideLease> {
        let lease_statuses = self.lease_statuses.lock();
        let leases = lease_statuses.iter().map(|(name, lease_status)| {
            let lease_status = lease_status.borrow();
            SideLease {
                name: name.clone(),
                write_for: lease_status.safe_for(now).min(longest),
                late_writes: lease_status.late_writes(now),
            }
        });
        leases.filter(|lease| !lease.write_for.is_zero()).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let lease_statuses = self.lease_statuses.lock();
        let warnings = lease_statuses.iter().filter_map(|(name, lease_status)| match &*lease_status.borrow() {
            LeaseStatus { stance: Stance::Waiting, holder_name: Some(holder), .. } => Some(format!("the controllers behind the Lease {name} wait, since {holder:?} holds it")),
            LeaseStatus { stance: Stance::Unreachable, .. } => Some(format!("the controllers behind the Lease {name} wait, since it cannot be renewed; see this coordinator's log")),
            _ => None,
        });
        warnings.collect()
    }

    /// Call it only once no worker can write.
    pub async fn give_back(&self, fleet_id: u64, store: &Store) {
        let names: Vec<_> = self.lease_statuses.lock().keys().cloned().collect();
        for name in names {
            let mut keeper = self.keeper(name);
            keeper.set_fleet_id(fleet_id);
            // One that cannot be given back lapses.
            let _ = keeper.give_back(store).await;
        }
    }
}
