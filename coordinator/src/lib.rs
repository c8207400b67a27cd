//! Assigns shards to workers.
//!
//! Decisions are made without I/O: by `planner` and `leader` (the table), `attendance` (heartbeats),
//! `command` (operators) and `lease::claim` with `lease::fitness` (stock's Lease). The other modules only carry them out.

mod apiserver;
mod args;
mod attendance;
#[doc(hidden)]
pub mod bench;
mod brakes;
mod command;
mod fence;
mod fence_keeper;
mod insight;
mod jaeger;
mod kubernetes;
mod leader;
mod lease;
mod lease_status;
mod lines;
mod member_id;
mod members;
mod metrics;
mod move_traces;
mod namespaces;
mod page;
mod planner;
mod planning;
mod published_ca;
mod replica;
mod service;
#[cfg(test)]
mod simulation;
mod status;
mod store;
mod streaks;
mod table;
mod territory;

use std::sync::Arc;

use bulkhead_model::fleet::FleetName;
use bulkhead_serve::tls::TlsError;
use bulkhead_serve::{cluster, http};
use bulkhead_support::health::Readiness;
use futures::future::LocalBoxFuture;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use self::args::Args;
use self::args::BadFlags;
use self::brakes::BrakeStore;
use self::fence::{Fence, FenceError};
use self::insight::Insight;
use self::kubernetes::Kubernetes;
use self::leader::Fenced;
use self::lease::{Keeper, SideLeases};
use self::lease_status::{Holder, LeaseStatus};
use self::lines::Lines;
use self::metrics::Metrics;
use self::page::Page;
use self::replica::Replica;
use self::service::{AdminService, FleetService, ServeError, Steering};
use self::status::Outlook;
use self::store::{State, Store, StoreError};

const HTTP_PORT: u16 = 7071;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Flags(#[from] BadFlags),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Connect(#[from] cluster::ConnectError),
    #[error(transparent)]
    Listen(#[from] http::ListenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Serve(#[from] ServeError),
}

/// Runs one replica until `shutdown`.
///
/// The box has the future compiled here, and not with the less optimised program that awaits it.
pub fn run(args: Args, shutdown: CancellationToken) -> LocalBoxFuture<'static, Result<(), Error>> {
    Box::pin(run_replica(args, shutdown))
}

async fn run_replica(mut args: Args, shutdown: CancellationToken) -> Result<(), Error> {
    let mode = args.mode()?;
    let (grpc_tls, etcd_dialer) = (args.grpc.server()?, args.etcd_dialer()?);
    if args.election.resource_name == FleetName::default().lease() {
        args.election.resource_name = args.fleet.lease();
    }
    let etcd_prefix = args.etcd_prefix.clone().unwrap_or_else(|| format!("/{}", args.fleet.stem()));
    let client = cluster::connect(args.kubeconfig.as_deref(), None).await?;
    let grpc_listener = http::listen(args.listen).await?;
    let http_server =
        http::Server::bind(&args.serving, HTTP_PORT, args.grpc.insecure, client.clone()).await?;
    let address = grpc_listener.local_addr().unwrap_or(args.listen);
    // Pods all listen on the same address, and differ in their host names.
    let name = match std::env::var("HOSTNAME") {
        Ok(host) if address.ip().is_unspecified() => format!("{host}:{}", address.port()),
        _ => address.to_string(),
    };

    let (readiness, mut registry) = (Readiness::default(), Registry::default());
    registry.register_collector(Box::new(args.expiry()));
    let (mirror, seat, replicas) =
        (watch::Sender::new(None), watch::Sender::new(None), watch::Sender::new(0));
    let lease_status = watch::Sender::new(LeaseStatus::new(!args.election.enabled));
    let replica = Arc::new(Replica {
        fleet: args.fleet.clone(),
        store: Store::new(&args.etcd_endpoints, &etcd_dialer, &etcd_prefix).await?,
        mirror: mirror.subscribe(),
        seat: seat.subscribe(),
        lease_status: lease_status.subscribe(),
        replicas: replicas.subscribe(),
        shard_lease: args.shard_lease_duration,
        stopping: shutdown.clone(),
        standing_down: CancellationToken::new(),
    });
    let side_leases = Arc::new(SideLeases::new(client.clone(), args.election.clone(), mode));
    let metrics = Metrics::new(&mut registry, &args.election.resource_name);
    // A fleet of library controllers stands in for nothing, and so runs on any Kubernetes.
    let server = watch::Sender::new(None);
    let kubernetes = Kubernetes { server: server.subscribe(), acceptance: args.acceptance.into() };
    let kubernetes = args.fleet.is_default().then_some(kubernetes);
    let (lines, brakes) = (
        Arc::new(Lines::new(replica.clone(), server.subscribe())),
        Arc::new(BrakeStore::new(client.clone(), &args.fleet)),
    );
    let fleet =
        Arc::new(FleetService::new(replica.clone(), side_leases.clone(), lines.clone(), client.clone()));
    let insight = Insight { replica: replica.clone(), lines, jaeger: args.jaeger_url };
    let outlook = Outlook {
        replica: replica.clone(),
        side_leases: side_leases.clone(),
        brakes: brakes.clone(),
        kubernetes: kubernetes.clone(),
        last_diff: watch::Sender::default(),
    };
    let steering = Steering { client: client.clone(), brakes: brakes.clone(), insight: insight.clone() };
    let admin = AdminService::new(outlook.clone(), steering);
    let page = Page::new(outlook.clone(), insight.clone(), client.clone());
    // Without authentication, any page in a local browser could post to these.
    let calls = (!args.grpc.insecure).then(|| service::admin_routes(admin.clone()));
    let routes = page.routes().merge(calls.unwrap_or_default());
    let fence = Fence::new(client.clone(), args.fleet.role("fence"), args.shard_lease_duration);
    let (etcd_check, fence_check) = (readiness.check("etcd"), readiness.check("fence"));
    let lease_check = args.election.enabled.then(|| readiness.check("lease"));
    let mut keeper = Keeper::new(client.clone(), args.election, mode, kubernetes);
    info!(%address, "serving");

    let duties = async {
        let keep_lease = async {
            if let Some(check) = lease_check {
                keeper.run(&replica, &lease_status, check).await;
            }
        };
        let planning = planning::plan_when_elected(&replica, &client, &fence, &metrics, fence_check);
        shutdown
            .run_until_cancelled(async {
                tokio::join!(
                    replica.keep_seated(&name, &seat),
                    keep_lease,
                    side_leases.run(&replica),
                    planning
                )
            })
            .await;
        if let Err(error) = step_down(&replica, &keeper, &side_leases, &fence).await {
            warn!("stopping without handing anything over: {error}");
        }
    };
    tokio::select! {
        () = duties => Ok(()),
        error = store::keep_mirror(&replica.store, mirror, etcd_check) => Err(error.into()),
        outcome = service::serve(grpc_listener, grpc_tls, &replica, fleet.clone(), admin) => Ok(outcome?),
        () = http_server.serve(readiness, registry, routes) => Ok(()),
        () = published_ca::keep_published(&client, args.publish_ca_file) => Ok(()),
        () = fleet.run() => Ok(()),
        () = replica.count_replicas(replicas) => Ok(()),
        () = kubernetes::survey(&client, &server), if outlook.kubernetes.is_some() => Ok(()),
        () = brakes.follow() => Ok(()),
        () = insight.keep_diffing(&outlook.last_diff) => Ok(()),
        () = page.keep_history() => Ok(()),
        () = metrics::keep_current(&outlook, &metrics) => Ok(()),
    }
}

/// Leaves the planning to the next replica. The last one stops the workers and gives stock's Lease back.
async fn step_down(
    replica: &Replica,
    keeper: &Keeper,
    side_leases: &SideLeases,
    fence: &Fence,
) -> Result<(), FenceError> {
    let Some(seat) = *replica.seat.borrow() else { return Ok(()) };
    replica.store.leave_seat(seat).await?;
    let holds_lease = replica.lease_status.borrow().holder == Some(Holder::Us);
    if !holds_lease || replica.store.is_any_seat_taken().await? {
        return Ok(());
    }
    info!("this is the last coordinator; stopping the workers");
    replica.standing_down.cancel();
    // No replica acknowledges heartbeats any more, so whoever does not answer stops within its lease.
    let (members, up_to) = replica.store.list_members().await?;
    let longest_lease = members.iter().map(|member| member.record.lease()).max().unwrap_or_default();
    let all_stopped = |state: &State| {
        let youngest = members.iter().map(|member| member.id).max().unwrap_or_default();
        state.revision >= youngest.0
            && state.members.0.range(..=up_to).all(|(_, member)| member.farewell.is_some())
    };
    let _ = timeout(longest_lease, replica.state_where(all_stopped)).await;
    if let Err(error) = fence.mend(&replica.store, &Fenced::default()).await {
        warn!("the stopped workers stay in the fence's role: {error}");
    }
    if let Some(state) = replica.state() {
        side_leases.give_back(state.fleet_id, &replica.store).await;
    }
    Ok(keeper.give_back(&replica.store).await?)
}
