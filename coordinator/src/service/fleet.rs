//! Serves workers and relays.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::Shard;
use bulkhead_proto::worker as pb;
use bulkhead_proto::worker::watch_response::News;
use bulkhead_protocol::{self as protocol, Ack, Assignment, Beat, Farewell, Order, Profile, Registered};
use bulkhead_support::vitals::NewestVersions;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Request, Response, Status, Streaming};
use tracing::info;

use super::relays::RelayDesk;
use crate::attendance::Attendance;
use crate::lease::{MOST_SIDE_LEASES, SideLeases};
use crate::lease_status::Stance;
use crate::lines::Lines;
use crate::member_id::MemberId;
use crate::move_traces::MoveTraces;
use crate::replica::Replica;
use crate::store::{Standing, StoreError, format};
use crate::table::{MAX_DUTIES, MAX_ROWS, Table};
use bulkhead_serve::grpc::{Replies, stream};

const MAX_PROFILE_BYTES: usize = 64 * 1024;

/// The table, divided by member.
#[derive(Default)]
struct Assignments {
    /// As of the same revision as the table, since member ids start again when etcd is wiped.
    incarnations: HashMap<IncarnationId, MemberId>,
    version: u64,
    orders: HashMap<MemberId, Vec<(Shard, Order)>>,
    move_traces: BTreeMap<Shard, String>,
}

impl Assignments {
    fn of(&self, incarnation: &IncarnationId) -> Option<Assignment> {
        let orders = self.orders.get(self.incarnations.get(incarnation)?).cloned().unwrap_or_default();
        let move_traces = orders
            .iter()
            .filter_map(|(shard, _)| {
                self.move_traces.get(shard).map(|trace| (shard.to_string(), trace.clone()))
            })
            .collect();
        Some(Assignment { version: self.version, orders, move_traces })
    }
}

pub struct FleetService {
    replica: Arc<Replica>,
    side_leases: Arc<SideLeases>,
    relays: RelayDesk,
    lines: Arc<Lines>,
    attendance: Mutex<Attendance>,
    adopted: Notify,
    assignments: watch::Sender<Assignments>,
    newest: Mutex<NewestVersions>,
}

impl FleetService {
    pub fn new(
        replica: Arc<Replica>,
        side_leases: Arc<SideLeases>,
        lines: Arc<Lines>,
        client: kube::Client,
    ) -> Self {
        Self {
            replica,
            side_leases,
            relays: RelayDesk::new(client),
            lines,
            attendance: Mutex::default(),
            adopted: Notify::new(),
            assignments: watch::Sender::default(),
            newest: Mutex::default(),
        }
    }

    /// The service's background work. It never returns.
    pub async fn run(&self) {
        tokio::join!(self.divide_tables(), self.adopt_all(), self.declare_overdue(), self.gather_versions());
    }

    async fn gather_versions(&self) {
        loop {
            *self.newest.lock() =
                self.replica.state().map(|state| state.members.newest_versions()).unwrap_or_default();
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn divide_tables(&self) {
        let (mut divided, mut moves) = (None::<Arc<Table>>, MoveTraces::default());
        loop {
            let is_new =
                |table: &Arc<Table>| divided.as_ref().is_none_or(|divided| !Arc::ptr_eq(table, divided));
            let state = self.replica.state_where(|state| state.table.as_ref().is_some_and(is_new)).await;
            let Some(table) = &state.table else { continue };
            if let Some(parent) = divided.replace(table.clone()) {
                moves.observe(&parent, table, &state, self.replica.is_planner());
            }
            let incarnations =
                state.members.0.iter().map(|(id, member)| (member.incarnation.clone(), *id)).collect();
            self.assignments.send_replace(Assignments {
                incarnations,
                version: table.version,
                orders: table.orders(),
                move_traces: moves.traceparents(),
            });
        }
    }

    /// Members that died together with the replica that served them are found out one lease from now,
    /// rather than after two. The living just move on with their next heartbeat.
    async fn adopt_all(&self) {
        let state = self.replica.state_where(|_| true).await;
        for (_, member) in state.members.live() {
            if let Ok(Some(standing)) = self.replica.store.standing(&member.incarnation, None).await {
                let _ = self.answer_for(&member.incarnation, &standing).await;
            }
        }
    }

    async fn declare_overdue(&self) {
        loop {
            let overdue = self.attendance.lock().pop_overdue(Instant::now());
            if let Some((incarnation, revision)) = overdue {
                while self.replica.store.end(&incarnation, Some(revision), Farewell::UNSAID).await.is_err() {
                    sleep(Duration::from_millis(200)).await;
                }
                continue;
            }
            let due = self.attendance.lock().next_due();
            tokio::select! {
                () = self.adopted.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    fn adopt(&self, incarnation: &IncarnationId, revision: i64, lease: Duration) {
        self.attendance.lock().adopt(incarnation, revision, lease, Instant::now());
        self.adopted.notify_one();
    }

    /// Returns whether this replica now answers for the member. If not, its record has changed.
    async fn answer_for(&self, incarnation: &IncarnationId, standing: &Standing) -> Result<bool, StoreError> {
        let lease = standing.record.lease();
        if self.attendance.lock().extend(incarnation, standing.revision, lease, Instant::now()) {
            return Ok(true);
        }
        let revision = self.replica.store.touch(incarnation, standing).await?;
        Ok(revision.inspect(|revision| self.adopt(incarnation, *revision, lease)).is_some())
    }

    fn check_running(&self) -> Result<(), Status> {
        if self.replica.stopping.is_cancelled() { Err(Status::unavailable("it is stopping")) } else { Ok(()) }
    }

    async fn acknowledge(&self, beat: Beat) -> Result<Ack, Status> {
        let store = &self.replica.store;
        let ended = || Status::not_found("the incarnation has ended");
        // A worker that is ahead of the table has outlived it, as when etcd is restored from a snapshot.
        let is_live = |standing: &Standing| {
            standing.record.farewell.is_none()
                && standing.report_sequence.is_some()
                && standing.table_version >= beat.seen_version
        };
        loop {
            self.check_running()?;
            let lease_status = self.replica.lease_status.borrow().clone();
            let standing = store
                .standing(&beat.incarnation, lease_status.seat)
                .await?
                .filter(is_live)
                .ok_or_else(ended)?;
            let report = async {
                let is_news = standing.report_sequence < Some(beat.report.sequence);
                if is_news { store.put_report(&beat.incarnation, &beat.report).await } else { Ok(()) }
            };
            let (renewed, ()) = tokio::try_join!(store.renew(&standing), report)?;
            if !renewed {
                return Err(ended());
            }
            if !self.answer_for(&beat.incarnation, &standing).await? {
                continue;
            }
            self.check_running()?;
            let now = Instant::now();
            let counts = standing.seated || lease_status.stance == Stance::Ignored;
            let safe_for = if counts { lease_status.safe_for(now) } else { Duration::ZERO };
            let assignments = self.assignments.borrow();
            return Ok(Ack {
                write_for: protocol::usable(standing.record.lease()).min(safe_for),
                late_writes: lease_status.late_writes(now),
                try_elsewhere: lease_status.is_left_out(now),
                newest: self.newest.lock().clone(),
                side_leases: self.side_leases.held(safe_for.min(standing.record.lease()), now),
                assignment: assignments.of(&beat.incarnation).filter(|new| new.version > beat.seen_version),
            });
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum BadProfile {
    #[error(transparent)]
    Name(#[from] protocol::BadWorkerName),
    #[error("a worker may have {MAX_DUTIES} duties, named with up to 63 letters, digits and '-'")]
    Duties,
    #[error(
        "a worker may work behind {MOST_SIDE_LEASES} Leases, named with up to 63 letters, digits and '-'"
    )]
    SideLeases,
    #[error("the worker did not say who it is to the apiserver")]
    NoUser,
    #[error("the registration is larger than {MAX_PROFILE_BYTES} bytes")]
    TooLarge,
}

fn check_profile(profile: &Profile) -> Result<(), BadProfile> {
    protocol::check_worker_name(&profile.name)?;
    let is_duty = |duty: &String| duty.len() <= 63 && protocol::check_worker_name(duty).is_ok();
    if profile.duties.len() > MAX_DUTIES || !profile.duties.iter().all(is_duty) {
        return Err(BadProfile::Duties);
    }
    if profile.side_leases.len() > MOST_SIDE_LEASES || !profile.side_leases.iter().all(is_duty) {
        return Err(BadProfile::SideLeases);
    }
    if profile.user.is_empty() {
        return Err(BadProfile::NoUser);
    }
    if format::encode(profile).len() > MAX_PROFILE_BYTES {
        return Err(BadProfile::TooLarge);
    }
    Ok(())
}

fn parse_incarnation(text: &str) -> Result<IncarnationId, Status> {
    let is_id = text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_id
        .then(|| text.to_owned().into())
        .ok_or_else(|| Status::invalid_argument("an incarnation is 32 hex digits"))
}

#[tonic::async_trait]
impl pb::fleet_server::Fleet for FleetService {
    async fn register(
        &self,
        request: Request<pb::RegisterRequest>,
    ) -> Result<Response<pb::RegisterResponse>, Status> {
        self.check_running()?;
        let profile = Profile::from(request.into_inner());
        check_profile(&profile).map_err(|error| Status::invalid_argument(error.to_string()))?;
        if profile.fleet != self.replica.fleet.to_string() {
            return Err(Status::invalid_argument(format!(
                "it is for --fleet={:?}, and the coordinator for --fleet={:?}",
                profile.fleet,
                self.replica.fleet.to_string()
            )));
        }
        // Chosen here, so that a request which arrives late cannot bring an ended incarnation back.
        let incarnation = IncarnationId::random();
        let name = profile.name.clone();
        let registered = self.replica.store.register(&incarnation, profile, self.replica.shard_lease).await?;
        let (revision, lease) =
            registered.ok_or_else(|| Status::unavailable("no planner has started a table yet"))?;
        self.adopt(&incarnation, revision, lease);
        info!(worker = name, %incarnation, "registered");
        Ok(Response::new(Registered { incarnation, lease }.into()))
    }

    async fn heartbeat(
        &self,
        request: Request<pb::HeartbeatRequest>,
    ) -> Result<Response<pb::HeartbeatResponse>, Status> {
        parse_incarnation(&request.get_ref().incarnation)?;
        let beat = Beat::try_from(request.into_inner())
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        if beat.report.shards.len() > MAX_ROWS + MAX_DUTIES {
            return Err(Status::invalid_argument("the report has more shards than a table can"));
        }
        let ack = self.acknowledge(beat).await?.into();
        let relays =
            self.replica.state().map(|state| state.relays.keys().cloned().collect()).unwrap_or_default();
        Ok(Response::new(pb::HeartbeatResponse { relays, ..ack }))
    }

    async fn announce(
        &self,
        request: Request<pb::AnnounceRequest>,
    ) -> Result<Response<pb::AnnounceResponse>, Status> {
        let caller = request.remote_addr();
        self.relays.admit(&self.replica, request.into_inner(), caller).await.map(Response::new)
    }

    type AttendStream = Replies<pb::Question>;

    async fn attend(
        &self,
        request: Request<Streaming<pb::Answer>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let lines = self.lines.clone();
        Ok(stream(async move |outbox| lines.attend(request.into_inner(), outbox).await))
    }

    type WatchStream = Replies<pb::WatchResponse>;

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let incarnation = parse_incarnation(&request.get_ref().incarnation)?;
        let mut assignments = self.assignments.subscribe();
        assignments.mark_changed();
        let standing_down = self.replica.standing_down.clone();
        Ok(stream(async move |outbox| {
            let mut sent = Vec::new();
            while let Some(Ok(())) = standing_down.run_until_cancelled(assignments.changed()).await {
                let new = assignments.borrow_and_update().of(&incarnation).filter(|new| new.orders != sent);
                if let Some(new) = new {
                    sent.clone_from(&new.orders);
                    outbox.send(pb::WatchResponse { news: Some(News::Assignment(new.into())) }).await;
                }
            }
            if standing_down.is_cancelled() {
                outbox.send(pb::WatchResponse { news: Some(News::StandDown(pb::StandDown {})) }).await;
            }
            Ok(())
        }))
    }

    async fn leave(&self, request: Request<pb::LeaveRequest>) -> Result<Response<pb::LeaveResponse>, Status> {
        let incarnation = parse_incarnation(&request.get_ref().incarnation)?;
        self.replica.store.end(&incarnation, None, request.get_ref().into()).await?;
        Ok(Response::new(pb::LeaveResponse {}))
    }
}
