//! Makes the session's calls, and turns their outcomes into events.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::Shard;
use bulkhead_proto::worker::fleet_client::FleetClient;
use bulkhead_proto::worker::watch_response::News;
use bulkhead_proto::worker::{HeartbeatRequest, HeartbeatResponse, RegisterRequest, WatchRequest};
use bulkhead_protocol::{Ack, Assignment, Beat, Digests, Farewell, FenceState, Profile, Registered};
use bulkhead_support::error::one_line;
use bulkhead_support::host::{Released, ShardHost};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

/// Only bounds how many calls pile up: the session moves on from a slow call much sooner.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const REWATCH_PAUSE: Duration = Duration::from_millis(250);
const REREAD_SETTINGS_EVERY: Duration = Duration::from_secs(10);

pub type Fleet = FleetClient<Channel>;

pub enum Event {
    Registered { sent: Instant, registered: Registered },
    Refused(String),
    Acked { incarnation: IncarnationId, sent: Instant, ack: Ack, relays: Vec<String> },
    Failed { sent: Instant, problem: String },
    Ended(IncarnationId),
    Left(IncarnationId),
    NotLeft,
    Assigned(IncarnationId, Assignment),
    StandDown(IncarnationId),
    Admitted(IncarnationId, FenceState),
    Released(Shard, Epoch, Released),
    Settings(Digests),
}

async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let outcome = timeout(CALL_TIMEOUT, call).await.map_err(|_| Status::deadline_exceeded("no answer"))?;
    outcome.map(Response::into_inner)
}

fn failed(sent: Instant, status: &Status) -> Event {
    let cause = status.source().map_or_else(|| status.message().to_owned(), one_line);
    Event::Failed { sent, problem: format!("no coordinator serves this worker: {cause}") }
}

pub async fn register(mut fleet: Fleet, profile: Profile, sent: Instant) -> Event {
    match answer(fleet.register(RegisterRequest::from(profile))).await {
        Ok(response) => Event::Registered { sent, registered: response.into() },
        Err(status) if matches!(status.code(), Code::InvalidArgument | Code::PermissionDenied) => {
            Event::Refused(status.message().to_owned())
        }
        Err(status) => failed(sent, &status),
    }
}

pub async fn beat(mut fleet: Fleet, beat: Beat, sent: Instant) -> Event {
    let incarnation = beat.incarnation.clone();
    let read = |response: HeartbeatResponse| (response.relays.clone(), Ack::try_from(response));
    match answer(fleet.heartbeat(HeartbeatRequest::from(beat))).await.map(read) {
        Ok((relays, Ok(ack))) => Event::Acked { incarnation, sent, ack, relays },
        Ok((_, Err(error))) => {
            Event::Failed { sent, problem: format!("cannot read the assignment: {error}") }
        }
        Err(status) if status.code() == Code::NotFound => Event::Ended(incarnation),
        Err(status) => failed(sent, &status),
    }
}

pub async fn leave(mut fleet: Fleet, incarnation: IncarnationId, farewell: Farewell) -> Event {
    match answer(fleet.leave(farewell.to_request(&incarnation))).await {
        Ok(_) => Event::Left(incarnation),
        Err(_) => Event::NotLeft,
    }
}

pub async fn release<H: ShardHost>(host: Arc<H>, shard: Shard, epoch: Epoch) -> Event {
    let released = host.release(&shard).await;
    Event::Released(shard, epoch, released)
}

pub async fn follow_settings(digests: bulkhead_controllers::Digests, events: UnboundedSender<Event>) {
    while events.send(Event::Settings(digests.current())).is_ok() {
        sleep(REREAD_SETTINGS_EVERY).await;
    }
}

/// Only makes news arrive sooner. Heartbeats fetch assignments too, and report what is wrong.
pub async fn watch(mut fleet: Fleet, incarnation: IncarnationId, events: UnboundedSender<Event>) {
    loop {
        if let Ok(mut stream) =
            answer(fleet.watch(WatchRequest { incarnation: incarnation.to_string() })).await
        {
            while let Ok(Some(response)) = stream.message().await {
                let event = match response.news {
                    Some(News::Assignment(assignment)) => {
                        assignment.try_into().ok().map(|new| Event::Assigned(incarnation.clone(), new))
                    }
                    Some(News::StandDown(_)) => Some(Event::StandDown(incarnation.clone())),
                    None => None,
                };
                if event.is_some_and(|event| events.send(event).is_err()) {
                    return;
                }
            }
        }
        sleep(REWATCH_PAUSE).await;
    }
}
