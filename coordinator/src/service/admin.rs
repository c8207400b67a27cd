//! Serves operators.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::Shard;
use bulkhead_proto::admin as pb;
use bulkhead_proto::admin::locate_request::Key;
use bulkhead_proto::insight::{Diff, Explanation, Top};
use bulkhead_proto::worker::DiffQuestion;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Request, Response, Status};
use tracing::info;

use super::audit::logged;
use super::steering::Steering;
use crate::command::{Command, Refusal, Scene, check_namespace};
use crate::insight::LookError;
use crate::lines::NoAnswer;
use crate::members::Members;
use crate::planner::{self, Balancing, Inputs, Roster, Tolerance};
use crate::replica::Replica;
use crate::status::{self, Outlook};
use crate::store::State;
use crate::table::{Ranges, Row, Table};
use bulkhead_serve::grpc::{Outbox, Replies, stream};

/// How long a call waits for this replica's mirror to catch up with etcd.
const CATCH_UP: Duration = Duration::from_secs(3);
/// The least time between two messages of a status watch.
const WATCH_PACE: Duration = Duration::from_millis(100);
const TOP_PATIENCE: Duration = Duration::from_secs(3);
/// A status must not wait long for an apiserver that is in trouble.
const BRAKES_PATIENCE: Duration = Duration::from_millis(500);

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let with_code = match refusal {
            Refusal::UnknownShard(_) | Refusal::UnknownWorker(_) | Refusal::UnknownController(_) => {
                Self::not_found
            }
            Refusal::BadNamespace(_) => Self::invalid_argument,
            Refusal::Overtaken => Self::aborted,
            _ => Self::failed_precondition,
        };
        with_code(refusal.to_string())
    }
}

impl From<LookError> for Status {
    fn from(error: LookError) -> Self {
        let with_code = match error {
            LookError::BadRequest(_) => Self::invalid_argument,
            LookError::Forbidden(_) => Self::permission_denied,
            LookError::NoAnswer(NoAnswer::Missing(_)) => Self::not_found,
            LookError::NoWorkers => Self::failed_precondition,
            LookError::NoAnswer(_) => Self::unavailable,
        };
        with_code(error.to_string())
    }
}

#[derive(Clone)]
pub struct AdminService {
    replica: Arc<Replica>,
    outlook: Outlook,
    steering: Steering,
}

/// A state that has a table.
struct View {
    state: Arc<State>,
    table: Arc<Table>,
    working: bool,
}

impl View {
    fn scene(&self) -> Scene<'_> {
        Scene { table: &self.table, members: &self.state.members, working: self.working }
    }
}

fn progress(message: String, moves_left: usize) -> pb::Progress {
    pb::Progress { message, moves_left: moves_left.try_into().unwrap_or(u32::MAX), warning: false }
}

impl AdminService {
    pub fn new(outlook: Outlook, steering: Steering) -> Self {
        Self { replica: outlook.replica.clone(), outlook, steering }
    }

    /// No older than what any replica has answered before.
    async fn fresh(&self) -> Result<View, Status> {
        let version = self.replica.store.version().await?;
        let is_fresh = |state: &State| state.table.as_ref().is_some_and(|table| table.version >= version);
        let no_table = || Status::unavailable("it has no table yet; its /readyz says what it is waiting for");
        let state = timeout(CATCH_UP, self.replica.state_where(is_fresh)).await.map_err(|_| no_table())?;
        let table = state.table.clone().ok_or_else(no_table)?;
        Ok(View { state, table, working: self.replica.lease_status.borrow().is_working(Instant::now()) })
    }

    /// Waits for something to change after `seen`.
    async fn next(&self, seen: &View) -> Result<View, Status> {
        let (mut mirror, mut lease_status) = (self.replica.mirror.clone(), self.replica.lease_status.clone());
        lease_status.mark_unchanged();
        let is_other =
            |state: &Option<Arc<State>>| state.as_ref().is_none_or(|state| !Arc::ptr_eq(state, &seen.state));
        let other_state = async { drop(mirror.wait_for(is_other).await) };
        let (mut brakes, mut diffs) =
            (self.outlook.brakes.known.subscribe(), self.outlook.last_diff.subscribe());
        tokio::select! {
            () = other_state => {}
            _ = brakes.changed() => {}
            _ = diffs.changed() => {}
            _ = lease_status.changed() => {}
        }
        self.fresh().await
    }

    /// Returns whether `view`'s table was still current.
    async fn commit(&self, view: &View, table: &Table) -> Result<bool, Status> {
        let seat = self.replica.seat_id().ok_or_else(|| Status::unavailable("it has no seat in etcd"))?;
        Ok(self.replica.store.commit(&view.state, table, seat).await?)
    }

    /// Tells the caller how many moves are left, until there are none.
    async fn follow(
        &self,
        outbox: &Outbox<pb::Progress>,
        moves_left: impl Fn(Scene) -> Result<usize, Refusal>,
    ) -> Result<(), Status> {
        let mut view = self.fresh().await?;
        let mut told = 0;
        loop {
            let left = moves_left(view.scene())?;
            if left == 0 {
                return Ok(());
            }
            if std::mem::replace(&mut told, left) != left {
                outbox.send(progress(format!("waiting for {}", shards(left)), left)).await;
            }
            view = self.next(&view).await?;
        }
    }

    fn carry_out(&self, command: Command) -> Response<Replies<pb::Progress>> {
        let this = self.clone();
        stream(async move |outbox| {
            let mut view = this.fresh().await?;
            while let Some(table) = command.apply(&view.table, &view.state.members)? {
                if this.commit(&view, &table).await? {
                    info!(?command, "an operator changed the table");
                    break;
                }
                view = this.next(&view).await?;
            }
            if let Command::Pin { namespace, .. } = &command {
                this.steering.warn_unless_it_exists(namespace, &outbox).await;
            }
            let concerns = command.concerns(view.scene());
            this.follow(&outbox, |scene| command.moves_left(scene, &concerns)).await?;
            outbox.send(progress(command.outcome(), 0)).await;
            Ok(())
        })
    }

    async fn even_out(self, dry_run: bool, outbox: Outbox<pb::Progress>) -> Result<(), Status> {
        let mut view = self.fresh().await?;
        let mut moved = Vec::new();
        loop {
            let members = &view.state.members;
            if Roster::new(members, &view.table).workers().is_empty() {
                return Err(Status::failed_precondition("there is no worker to balance"));
            }
            let plan = planner::rebalance(&view.table, members, Tolerance::TIGHT);
            let table = plan.table.as_ref().unwrap_or(&view.table);
            if !dry_run && plan.table.is_some() && !self.commit(&view, table).await? {
                view = self.next(&view).await?;
                continue;
            }
            for (row, before) in rehomed(&view.table, table) {
                moved.push(row.shard.clone());
                let verb = if dry_run { "would move" } else { "moving" };
                outbox.send(progress(describe_move(verb, row, before, members), moved.len())).await;
            }
            if dry_run {
                let message = match moved.len() {
                    _ if plan.unfinished => {
                        "shards have to be split or handed over before moves can be planned".to_owned()
                    }
                    0 => "the load is even; nothing would move".to_owned(),
                    count => format!("{} would move", shards(count)),
                };
                outbox.send(progress(message, moved.len())).await;
                return Ok(());
            }
            if !plan.unfinished {
                break;
            }
            view = self.next(&view).await?;
        }
        self.follow(&outbox, |scene| Ok(scene.in_transit(&moved))).await?;
        outbox.send(progress(format!("the load is even; moved {}", shards(moved.len())), 0)).await;
        Ok(())
    }

    async fn preview(self, worker: String, outbox: Outbox<pb::Progress>) -> Result<(), Status> {
        let view = self.fresh().await?;
        let (members, drain) = (&view.state.members, Command::Drain { worker: worker.clone() });
        let cordoned = drain.apply(&view.table, members)?.unwrap_or_else(|| Table::clone(&view.table));
        let inputs = Inputs {
            balancing: Balancing::None,
            sidelined: cordoned.trouble.sidelined.clone(),
            awaits_first_loads: planner::lacks_first_loads(&cordoned, members),
            ..Inputs::untroubled(members)
        };
        let table = planner::plan(&cordoned, &inputs).table.unwrap_or(cordoned);
        let mut moves = rehomed(&view.table, &table);
        moves.retain(|(_, before)| members.name(before.home) == Some(&worker));
        for (row, before) in &moves {
            outbox.send(progress(describe_move("would move", row, before, members), moves.len())).await;
        }
        outbox.send(progress(format!("{} would move", shards(moves.len())), moves.len())).await;
        Ok(())
    }

    fn status(&self, view: &View) -> pb::FleetStatus {
        self.outlook.status(&view.state, &view.table)
    }
}

fn shards(count: usize) -> String {
    status::counted(count, "shard")
}

fn describe_move(verb: &str, row: &Row, before: &Row, members: &Members) -> String {
    let [from, to] = [before, row].map(|row| members.name(row.home).unwrap_or("nobody"));
    format!("{verb} {} (load {:.1}) from {from} to {to}", row.shard, status::units(row.load))
}

/// The rows of `table` that have another home than they had in `parent`, each with what it was.
fn rehomed<'a>(parent: &'a Table, table: &'a Table) -> Vec<(&'a Row, &'a Row)> {
    let before = |row: &Row| match Ranges::ALL.into_iter().find(|ranges| ranges.space == row.shard.space()) {
        Some(ranges) => parent.rows.get(parent.position_of(ranges, row.shard.range().first())),
        None => parent.row(&row.shard),
    };
    table
        .rows
        .iter()
        .filter_map(|row| Some((row, before(row).filter(|before| before.home != row.home)?)))
        .collect()
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl pb::admin_server::Admin for AdminService {
    type WatchStatusStream = Replies<pb::FleetStatus>;
    type RebalanceStream = Replies<pb::Progress>;
    type MoveStream = Replies<pb::Progress>;
    type PinStream = Replies<pb::Progress>;
    type UnpinStream = Replies<pb::Progress>;
    type DrainStream = Replies<pb::Progress>;
    type PreviewDrainStream = Replies<pb::Progress>;
    type UncordonStream = Replies<pb::Progress>;
    type PauseStream = Replies<pb::Progress>;
    type ResumeStream = Replies<pb::Progress>;
    type LimitStream = Replies<pb::Progress>;

    async fn get_status(&self, _: Request<pb::GetStatusRequest>) -> Reply<pb::FleetStatus> {
        // They may just have been changed through another replica. Failing that, the last known ones are shown.
        let (view, _) = tokio::join!(self.fresh(), timeout(BRAKES_PATIENCE, self.outlook.brakes.read()));
        Ok(Response::new(self.status(&view?)))
    }

    async fn watch_status(&self, _: Request<pb::GetStatusRequest>) -> Reply<Self::WatchStatusStream> {
        let this = self.clone();
        let mut view = self.fresh().await?;
        Ok(stream(async move |outbox| {
            let mut sent = None;
            loop {
                let status = this.status(&view);
                if sent.as_ref() != Some(&status) {
                    outbox.send(sent.insert(status).clone()).await;
                }
                sleep(WATCH_PACE).await;
                view = this.next(&view).await?;
            }
        }))
    }

    async fn locate(&self, request: Request<pb::LocateRequest>) -> Reply<pb::ShardStatus> {
        let (ranges, name) = match request.into_inner().key {
            Some(Key::Namespace(name)) => (Ranges::NAMESPACES, name),
            Some(Key::Node(name)) => (Ranges::NODES, name),
            None => return Err(Status::invalid_argument("name a namespace or a node")),
        };
        if !(1..=253).contains(&name.len()) {
            return Err(Status::invalid_argument(format!(
                "the name of a {} has 1 to 253 characters",
                ranges.space
            )));
        }
        let view = self.fresh().await?;
        Ok(Response::new(status::shard(view.table.locate(ranges, &name), &view.table, &view.state.members)))
    }

    async fn rebalance(&self, request: Request<pb::RebalanceRequest>) -> Reply<Self::RebalanceStream> {
        Ok(stream(|outbox| self.clone().even_out(logged(request).dry_run, outbox)))
    }

    async fn r#move(&self, request: Request<pb::MoveRequest>) -> Reply<Self::MoveStream> {
        let pb::MoveRequest { shard, to } = logged(request);
        let shard: String = shard.chars().take(100).collect();
        let shard =
            shard.parse::<Shard>().map_err(|error| Status::not_found(format!("unknown shard: {error}")))?;
        Ok(self.carry_out(Command::Move { shard, to }))
    }

    async fn pin(&self, request: Request<pb::PinRequest>) -> Reply<Self::PinStream> {
        let pb::PinRequest { namespace, to } = logged(request);
        Ok(self.carry_out(Command::Pin { namespace, to }))
    }

    async fn unpin(&self, request: Request<pb::UnpinRequest>) -> Reply<Self::UnpinStream> {
        Ok(self.carry_out(Command::Unpin { namespace: logged(request).namespace }))
    }

    async fn drain(&self, request: Request<pb::DrainRequest>) -> Reply<Self::DrainStream> {
        Ok(self.carry_out(Command::Drain { worker: logged(request).worker }))
    }

    async fn preview_drain(&self, request: Request<pb::DrainRequest>) -> Reply<Self::PreviewDrainStream> {
        Ok(stream(|outbox| self.clone().preview(request.into_inner().worker, outbox)))
    }

    async fn diff(&self, request: Request<pb::DiffRequest>) -> Reply<Diff> {
        let pb::DiffRequest { namespace, controller } = request.into_inner();
        self.fresh().await?;
        namespace.as_deref().map(check_namespace).transpose()?;
        let controller = controller.map(|name| self.steering.controller(name, &[])).transpose()?;
        let (insight, question) = (&self.steering.insight, DiffQuestion { namespace, controller });
        let diff = insight.diff(question.clone()).await?;
        if question == DiffQuestion::default() {
            insight.remember(&diff, &self.outlook.last_diff);
        }
        Ok(Response::new(diff))
    }

    async fn explain(&self, request: Request<pb::ExplainRequest>) -> Reply<Explanation> {
        self.fresh().await?;
        Ok(Response::new(self.steering.insight.explain(request.into_inner(), None).await?))
    }

    async fn top(&self, _: Request<pb::TopRequest>) -> Reply<Top> {
        self.fresh().await?;
        Ok(Response::new(self.steering.insight.top(TOP_PATIENCE).await?))
    }

    async fn pause(&self, request: Request<pb::PauseRequest>) -> Reply<Self::PauseStream> {
        Ok(stream(|outbox| self.steering.clone().pause(logged(request), outbox)))
    }

    async fn resume(&self, request: Request<pb::ResumeRequest>) -> Reply<Self::ResumeStream> {
        Ok(stream(|outbox| self.steering.clone().resume(logged(request), outbox)))
    }

    async fn limit(&self, request: Request<pb::LimitRequest>) -> Reply<Self::LimitStream> {
        Ok(stream(|outbox| self.steering.clone().limit(logged(request), outbox)))
    }

    async fn uncordon(&self, request: Request<pb::UncordonRequest>) -> Reply<Self::UncordonStream> {
        Ok(self.carry_out(Command::Uncordon { worker: logged(request).worker }))
    }
}
