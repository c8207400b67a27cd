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

use super::{Hold, Keeper, Mode, Stance};
use crate::args::LeaderElection;
use crate::replica::Replica;
use crate::store::{State, Store};

/// They are few, and each is named in the coordinator's RBAC.
pub const MOST_SIDE_LEASES: usize = 8;

pub struct SideLeases {
    client: Client,
    flags: LeaderElection,
    mode: Mode,
    holds: Mutex<BTreeMap<String, watch::Receiver<Hold>>>,
}

impl SideLeases {
    pub fn new(client: Client, flags: LeaderElection, mode: Mode) -> Self {
        Self { client, flags, mode, holds: Mutex::default() }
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
        let hold = watch::Sender::new(Hold::new(!self.flags.enabled));
        self.holds.lock().insert(name.clone(), hold.subscribe());
        if self.flags.enabled {
            // Trouble with it shows in `status`, and must not make the coordinator unready.
            self.keeper(name).run(replica, &hold, Readiness::default().check("lease")).await;
        }
    }

    fn keeper(&self, name: String) -> Keeper {
        let flags = LeaderElection {
            resource_name: name,
            resource_namespace: "kube-system".to_owned(),
            ..self.flags.clone()
        };
        Keeper { is_side: true, ..Keeper::new(self.client.clone(), flags, self.mode) }
    }

    /// Those that are safe now, for no longer than `longest`.
    pub fn held(&self, longest: Duration, now: Instant) -> Vec<SideLease> {
        let holds = self.holds.lock();
        let leases = holds.iter().map(|(name, hold)| {
            let hold = hold.borrow();
            SideLease {
                name: name.clone(),
                write_for: hold.safe_for(now).min(longest),
                late_writes: hold.late_writes(now),
            }
        });
        leases.filter(|lease| !lease.write_for.is_zero()).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let holds = self.holds.lock();
        let warnings = holds.iter().filter_map(|(name, hold)| match &*hold.borrow() {
            Hold { stance: Stance::Waiting, holder_name: Some(holder), .. } => Some(format!("the controllers behind the Lease {name} wait, since {holder:?} holds it")),
            Hold { stance: Stance::Unreachable, .. } => Some(format!("the controllers behind the Lease {name} wait, since it cannot be renewed; see this coordinator's log")),
            _ => None,
        });
        warnings.collect()
    }

    /// Call it only once no worker can write.
    pub async fn give_back(&self, fleet_id: u64, store: &Store) {
        let names: Vec<_> = self.holds.lock().keys().cloned().collect();
        for name in names {
            let mut keeper = self.keeper(name);
            keeper.claimant.set_fleet_id(fleet_id);
            // One that cannot be given back lapses.
            let _ = keeper.give_back(store).await;
        }
    }
}
