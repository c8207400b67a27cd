//! The whole status: the table's, and what this replica knows beside it.

use std::sync::Arc;

use bulkhead_proto::admin as pb;
use bulkhead_support::brakes::{Brakes, Pause, describe_limit};
use jiff::Timestamp;
use tokio::sync::watch;

use super::headline::headline;
use super::tables::fleet;
use crate::brakes::BrakeStore;
use crate::insight::LastDiff;
use crate::kubernetes::{Kubernetes, Support};
use crate::lease::SideLeases;
use crate::lease_status::Stance;
use crate::replica::Replica;
use crate::store::State;
use crate::table::Table;

#[derive(Clone)]
pub struct Outlook {
    pub replica: Arc<Replica>,
    pub side_leases: Arc<SideLeases>,
    pub brakes: Arc<BrakeStore>,
    pub kubernetes: Option<Kubernetes>,
    pub last_diff: watch::Sender<LastDiff>,
}

impl Outlook {
    pub fn status(&self, state: &State, table: &Table) -> pb::FleetStatus {
        let lease_status = self.replica.lease_status.borrow().clone();
        let mut status = fleet(state, table, &lease_status);
        status.warnings.extend(self.side_leases.warnings());
        if let Some(kubernetes) = &self.kubernetes {
            status.kubernetes = kubernetes.status(&state.members);
            status.warnings.extend(kubernetes.warning());
            // A refusal has a warning of its own.
            if let Support::Lacking(why) = kubernetes.support(&state.members)
                && lease_status.stance != Stance::Refused
            {
                status.warnings.push(why);
            }
        }
        let Brakes { pauses, limits } = self.brakes().unwrap_or_else(|| {
            status.warnings.push("the pauses and limits have not been read, and are not shown".to_owned());
            Brakes::default()
        });
        status.pauses = pauses.into_iter().map(pause).collect();
        for (namespace, writes_per_second) in limits {
            status.limits.push(describe_limit(&namespace, writes_per_second));
            status.write_limits.push(pb::WriteLimit { namespace, writes_per_second });
        }
        status.diff_writes = self.last_diff.borrow().as_ref().map(|(_, diff)| diff.count());
        status.summary = headline(&status, lease_status.stance);
        status
    }

    pub fn brakes(&self) -> Option<Brakes> {
        let mut brakes = Brakes::clone(self.brakes.known.borrow().as_ref()?);
        brakes.expire(Timestamp::now());
        Some(brakes)
    }
}

fn pause(pause: Pause) -> pb::PauseStatus {
    let (description, Pause { scope, since, until, reason }) = (pause.to_string(), pause);
    let time = |time: Timestamp| format!("{time:.0}");
    let (namespace, controller, deletes) = (scope.namespace, scope.controller, scope.deletes);
    pb::PauseStatus {
        namespace,
        controller,
        deletes,
        reason,
        since: time(since),
        until: until.map(time),
        description,
    }
}
