//! Models etcd and the replicas' I/O around the real decisions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Ack, Assignment, Beat, Call, Farewell, Order, Registered, usable};
use tokio::time::Instant;

use super::{Event, Input, LEASE, Pid, REPLICAS, SECOND, Simulation};
use crate::attendance::Attendance;
use crate::leader::{Fenced, Knowledge, Leader};
use crate::lease::Examinee;
use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::planner::{Inputs, plan};
use crate::table::{Predecessor, Table};

struct Record {
    id: MemberId,
    pid: Pid,
    revision: i64,
    expires: Instant,
    orders: Vec<(Shard, Order)>,
}

pub struct Control {
    pub table: Arc<Table>,
    pub members: Members,
    records: BTreeMap<IncarnationId, Record>,
    revision: i64,
    pub attendance: [Attendance; REPLICAS],
    pub replica_down_until: [Instant; REPLICAS],
    pub leader: Leader,
    pub leaderless_until: Instant,
    pub apiserver_down_until: Instant,
    /// As by a webhook.
    pub fence_stuck_until: Instant,
    may_grant: bool,
    fenced: Fenced,
    /// The planner has something to look at.
    pub news: bool,
    wake_at: Option<Instant>,
    is_committing: bool,
    registrations: u64,
    pub commits: u64,
}

impl Control {
    pub fn new(now: Instant) -> Self {
        Self {
            table: Arc::new(Table::found(None)),
            members: Members::default(),
            records: BTreeMap::new(),
            revision: 0,
            attendance: Default::default(),
            replica_down_until: [now; REPLICAS],
            leader: Leader::new(LEASE),
            leaderless_until: now,
            apiserver_down_until: now,
            fence_stuck_until: now,
            may_grant: false,
            fenced: Fenced::default(),
            news: true,
            wake_at: None,
            is_committing: false,
            registrations: 0,
            commits: 0,
        }
    }

    /// Versions start again, which is worse than what happens in earnest.
    pub fn wipe(&mut self) {
        self.table = Arc::new(Table::found(Some(Predecessor { longest_lease: LEASE, next_version: 1 })));
        (self.members, self.records, self.revision, self.fenced) = Default::default();
        (self.leader, self.news) = (Leader::new(LEASE), true);
    }

    pub fn revoke(&mut self, id: MemberId) {
        self.news |= self.members.0.get_mut(&id).and_then(|member| member.report.take()).is_some();
    }

    fn end(&mut self, incarnation: &IncarnationId, revision: Option<i64>, farewell: Farewell) {
        let Some(record) = self.records.get(incarnation) else { return };
        if revision.is_none_or(|revision| revision == record.revision) {
            self.members.0.get_mut(&record.id).unwrap().farewell.get_or_insert(farewell);
            self.news = true;
        }
    }

    /// What the planner would do now, if it were in a hurry.
    pub fn plan_again(&self) -> Option<Table> {
        plan(&self.table, &Inputs { embargo_over: false, ..Inputs::untroubled(&self.members) }).table
    }
}

impl Simulation {
    pub(super) fn serve(&mut self, from: Pid, replica: usize, sent: Instant, call: Call) {
        let now = self.now;
        let reply = match call {
            _ if self.control.replica_down_until[replica] > now => Input::Failed(sent),
            Call::Register => Input::Registered(sent, self.register(from, replica)),
            Call::Beat(beat) => self.acknowledge(replica, sent, beat),
            Call::Leave(incarnation, farewell) => {
                self.control.end(&incarnation, None, farewell);
                Input::Left(incarnation)
            }
            Call::Release(..) => unreachable!("a release is not sent anywhere"),
        };
        self.tell(from, reply);
    }

    fn register(&mut self, pid: Pid, replica: usize) -> Registered {
        let (profile, control) = (Arc::new(self.profile(pid)), &mut self.control);
        control.registrations += 1;
        control.revision += 1;
        let (incarnation, revision) =
            (IncarnationId::from(control.registrations.to_string()), control.revision);
        let (id, report) = (MemberId(revision), Some(Arc::default()));
        let member =
            Member { incarnation: incarnation.clone(), profile, lease: LEASE, report, farewell: None };
        control.members.0.insert(id, member);
        let record = Record { id, pid, revision, expires: self.now + LEASE, orders: Vec::new() };
        control.records.insert(incarnation.clone(), record);
        control.attendance[replica].adopt(&incarnation, revision, LEASE, self.now);
        control.news = true;
        Registered { incarnation, lease: LEASE }
    }

    fn acknowledge(&mut self, replica: usize, sent: Instant, beat: Beat) -> Input {
        let (now, control) = (self.now, &mut self.control);
        let Beat { incarnation, seen_version, report } = beat;
        let Some(record) = control.records.get_mut(&incarnation).filter(|it| control.members.is_live(it.id))
        else {
            return Input::Ended(incarnation);
        };
        record.expires = now + LEASE;
        let needs_admission = report.fence.is_none() && control.fenced.admitted.contains(&record.id);
        let member = control.members.0.get_mut(&record.id).unwrap();
        if member.report.as_ref().is_some_and(|stored| stored.sequence < report.sequence) {
            (member.report, control.news) = (Some(Arc::new(report)), true);
        }
        if !control.attendance[replica].extend(&incarnation, record.revision, LEASE, now) {
            control.revision += 1;
            record.revision = control.revision;
            control.attendance[replica].adopt(&incarnation, record.revision, LEASE, now);
        }
        let (version, lease_status) = (control.table.version, &self.election.keepers[replica].status);
        let ack = Ack {
            write_for: usable(LEASE).min(lease_status.safe_for(now)),
            late_writes: lease_status.late_writes(now),
            try_elsewhere: lease_status.is_left_out(now),
            assignment: (version > seen_version).then(|| Assignment {
                version,
                orders: record.orders.clone(),
                ..Assignment::default()
            }),
            ..Ack::default()
        };
        if needs_admission {
            let pid = record.pid;
            self.schedule(now, Event::Worker(pid, Input::Admitted(incarnation.clone())));
        }
        Input::Acked(incarnation, sent, ack)
    }

    pub(super) fn take_turns_at_the_lease(&mut self) {
        let (now, control, election) = (self.now, &mut self.control, &mut self.election);
        let is_reachable = control.apiserver_down_until <= now;
        let running = (0..REPLICAS).filter(|replica| control.replica_down_until[*replica] <= now);
        let is_fence_stuck = control.fence_stuck_until > now;
        let fleet = Examinee { table: &control.table, members: &control.members, is_fence_stuck };
        for replica in running.clone() {
            election.replicas_turn(replica, fleet, is_reachable, now);
        }
        let may_grant = running.into_iter().any(|replica| election.keepers[replica].status.may_grant(now));
        control.news |= std::mem::replace(&mut control.may_grant, may_grant) != may_grant;
        // The replicas ask more often, and mostly win the race when the apiserver is back.
        if control.apiserver_down_until + SECOND <= now {
            election.spares_turn(now);
        }
        assert!(!(election.spare_works(now) && self.world.lock().has_writer()), "there are two managers");
    }

    pub(super) fn look_around(&mut self) {
        let (now, control) = (self.now, &mut self.control);
        for replica in 0..REPLICAS {
            while let Some((incarnation, revision)) = control.attendance[replica].pop_overdue(now) {
                control.end(&incarnation, Some(revision), Farewell::UNSAID);
            }
        }
        let expired: Vec<_> =
            control.records.values().filter(|it| it.expires <= now).map(|it| it.id).collect();
        expired.into_iter().for_each(|id| control.revoke(id));

        control.news |= control.wake_at.is_some_and(|wake_at| wake_at <= now);
        if !control.news || control.is_committing || control.leaderless_until > now {
            return;
        }
        let world = self.world.lock();
        let knowledge = Knowledge {
            fenced: &control.fenced,
            may_grant: control.may_grant,
            namespaces: Some(&world.namespaces),
        };
        let decision = control.leader.decide(&control.table, &control.members, knowledge, now);
        drop(world);
        control.wake_at = decision.wake_at;
        for id in decision.forget {
            control.records.remove(&control.members.0.remove(&id).unwrap().incarnation);
        }
        // The fence follows one step behind.
        let admitted: BTreeSet<_> = control.members.live().map(|(id, _)| id).collect();
        control.news = admitted != control.fenced.admitted || control.fenced.up_to.0 != control.revision;
        if control.fence_stuck_until.max(control.apiserver_down_until) <= now {
            control.fenced = Fenced { up_to: MemberId(control.revision), admitted };
        }

        if let Some(table) = decision.table {
            control.is_committing = true;
            let commit = Event::Commit { parent: control.table.clone(), table: Arc::new(table) };
            let at = self.within(if self.stormy { 700 } else { 5 });
            self.schedule(at, commit);
        }
    }

    pub(super) fn commit(&mut self, parent: &Arc<Table>, table: Arc<Table>) {
        let control = &mut self.control;
        (control.is_committing, control.news) = (false, true);
        if !Arc::ptr_eq(parent, &control.table) {
            return;
        }
        assert!(table.covers_everything() && table.version > parent.version);
        for row in table.rows.iter().filter(|row| row.owner.is_some()) {
            let kept = |before: &crate::table::Row| {
                before.owner == row.owner && (row.releasing || !before.releasing)
            };
            let is_new_tenure = row.tenure.epoch.0 > parent.version;
            assert!(is_new_tenure || parent.row(&row.shard).is_none_or(kept), "{row:?} needs a new epoch");
            assert!(row.standby != row.owner);
        }
        let mut orders = table.orders();
        let mut news = Vec::new();
        for (incarnation, record) in &mut control.records {
            let orders = orders.remove(&record.id).unwrap_or_default();
            if orders != record.orders {
                record.orders.clone_from(&orders);
                news.push((
                    record.pid,
                    Input::Assigned(
                        incarnation.clone(),
                        Assignment { version: table.version, orders, ..Assignment::default() },
                    ),
                ));
            }
        }
        control.table = table;
        control.commits += 1;
        news.into_iter().for_each(|(pid, input)| self.tell(pid, input));
    }
}
