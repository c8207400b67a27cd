//! Serves workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Hashes, Topic, Version};
use bulkhead_proto::relay::{self as pb, Stage};
use bulkhead_serve::grpc::{Outbox, Replies, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Request, Response, Status, Streaming};

use super::mirror::End;
use super::shelf::Placed;
use super::topics::{MOST_TOPICS, Mirrored, Topics};
use crate::wire::{self, PULSE_PERIOD, REPLY_BYTES};

/// Changes that come together go into one pulse.
const GATHERING: Duration = Duration::from_millis(10);
/// A worker that has caught up with the relay's own list would else get a reply for every few objects.
const LIST_GATHERING: Duration = Duration::from_millis(50);

pub struct Service {
    topics: Arc<Topics>,
    /// How many watches each worker has.
    watchers: Arc<Mutex<HashMap<String, usize>>>,
}

impl Service {
    pub fn new(topics: Arc<Topics>) -> Self {
        Self { topics, watchers: Arc::default() }
    }

    fn mirror_of(&self, topic: Option<&pb::Topic>) -> Result<Mirrored, Status> {
        let topic = wire::topic(topic.unwrap_or(&pb::Topic::default()));
        let topic = topic.map_err(|error| Status::invalid_argument(error.to_string()))?;
        self.topics.want(topic).ok_or_else(unreadable)
    }
}

fn unreadable() -> Status {
    Status::failed_precondition("this relay does not have the topic")
}

#[tonic::async_trait]
impl pb::relay_server::Relay for Service {
    type AttendStream = Replies<pb::Pulse>;
    type ListStream = Replies<pb::ListReply>;
    type WatchStream = Replies<pb::WatchReply>;

    async fn attend(
        &self,
        request: Request<Streaming<pb::Interest>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let topics = self.topics.clone();
        Ok(stream(async move |outbox| attend(&topics, request.into_inner(), outbox).await))
    }

    async fn list(&self, request: Request<pb::ListRequest>) -> Result<Response<Self::ListStream>, Status> {
        let pb::ListRequest { topic, hashes, oldest } = request.into_inner();
        let (topics, mirror) = (self.topics.clone(), self.mirror_of(topic.as_ref())?);
        Ok(stream(async move |outbox| {
            list(&topics, mirror, &wire::hashes(hashes), Version(oldest), outbox).await
        }))
    }

    async fn watch(&self, request: Request<pb::WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let pb::WatchRequest { topic, hashes, after, worker } = request.into_inner();
        let (topics, mirror) = (self.topics.clone(), self.mirror_of(topic.as_ref())?);
        let counted = Counted::new(worker, self.watchers.clone(), topics.clone());
        Ok(stream(async move |outbox| {
            let _counted = counted;
            watch(&topics, mirror, &wire::hashes(hashes), Version(after), outbox).await;
            topics.metrics.expired_watches.inc();
            Err(Status::out_of_range("this relay lacks the events since then"))
        }))
    }
}

async fn attend(
    topics: &Topics,
    mut interests: Streaming<pb::Interest>,
    outbox: Outbox<pb::Pulse>,
) -> Result<(), Status> {
    let (mut problem, mut stages) = (topics.problem.subscribe(), topics.stages.subscribe());
    let (mut breaks, mut wanted) = (topics.upstream.history.breaks(), Vec::<(u64, Option<Topic>)>::new());
    drop(problem.wait_for(Option::is_some).await);
    loop {
        stages.mark_unchanged();
        let state = |(number, topic): &(u64, Option<Topic>)| {
            let Some(mirror) = topic.and_then(|topic| topics.want(topic)) else {
                return pb::TopicState {
                    number: *number,
                    stage: Stage::Refused.into(),
                    ..Default::default()
                };
            };
            let (_, mirror) = &*mirror.borrow();
            let (position, newest_event) = (mirror.position().unwrap_or_default().0, mirror.newest_event().0);
            pb::TopicState {
                number: *number,
                stage: mirror.stage(Instant::now()).into(),
                position,
                newest_event,
            }
        };
        let keeping_up = *problem.borrow_and_update() == Some(None);
        let pulse = pb::Pulse {
            keeping_up,
            breaks: *breaks.borrow_and_update(),
            topics: wanted.iter().map(state).collect(),
        };
        outbox.send(pulse).await;
        tokio::select! {
            interest = interests.message() => {
                let Some(pb::Interest { topics }) = interest? else { return Ok(()) };
                if topics.len() > MOST_TOPICS {
                    return Err(Status::resource_exhausted(format!("a relay keeps {MOST_TOPICS} topics at most")));
                }
                wanted = topics.iter().map(|(number, topic)| (*number, wire::topic(topic).ok())).collect();
            }
            // Workers must stop writing until they know that the cluster was not restored.
            Ok(()) = breaks.changed() => sleep(GATHERING).await,
            Ok(()) = problem.changed() => {}
            Ok(()) = stages.changed() => sleep(GATHERING).await,
            () = sleep(PULSE_PERIOD) => {}
        }
    }
}

async fn list(
    topics: &Topics,
    mut mirror: Mirrored,
    hashes: &Hashes,
    oldest: Version,
    outbox: Outbox<pb::ListReply>,
) -> Result<(), Status> {
    let era = topics.upstream.history.verified(&topics.upstream.api).await;
    let is_of_era = mirror.wait_for(|(its_era, _)| *its_era == era).await.map(|state| state.1.list(hashes));
    let (mut draft, mut read) = (is_of_era.map_err(|_| unreadable())?, 0);
    let mut has_stirred = false;
    loop {
        mirror.mark_unchanged();
        let (mut reply, mut bytes, before) = (pb::ListReply::default(), 0, read);
        let end = {
            let draft = draft.lock();
            for Placed { place, object } in &draft.objects[read..] {
                read += 1;
                if hashes.contains(*place) {
                    bytes += object.bytes.len();
                    reply.objects.push(wire::object_message(object));
                }
                if bytes >= REPLY_BYTES {
                    break;
                }
            }
            draft.end.filter(|_| read == draft.objects.len())
        };
        topics.metrics.sent_bytes.inc_by(bytes as u64);
        match end {
            Some(End::At(version)) if version < oldest => {
                return Err(Status::failed_precondition("this relay is behind"));
            }
            Some(End::At(version)) => {
                outbox.send(pb::ListReply { version: Some(version.0), ..reply }).await;
                return Ok(());
            }
            Some(End::Abandoned) => {
                (draft, read) = (mirror.borrow().1.list(hashes), 0);
                outbox.send(pb::ListReply { again: true, ..Default::default() }).await;
            }
            None if read == before && mirror.borrow().1.stage(Instant::now()) == Stage::Refused => {
                return Err(unreadable());
            }
            // Even an empty one shows that the relay's own list is getting on.
            None if std::mem::take(&mut has_stirred) || read > before => {
                outbox.send(reply).await;
                if bytes < REPLY_BYTES {
                    sleep(LIST_GATHERING).await;
                }
            }
            None => {
                mirror.changed().await.map_err(|_| unreadable())?;
                has_stirred = true;
            }
        }
    }
}

/// Returns when the watch has expired.
async fn watch(
    topics: &Topics,
    mut mirror: Mirrored,
    hashes: &Hashes,
    after: Version,
    outbox: Outbox<pb::WatchReply>,
) -> Option<()> {
    let mut cursor = mirror.borrow().1.cursor(after)?;
    let (mut told, mut told_at, mut witness) = (after, Instant::now(), None);
    loop {
        let batch = mirror.borrow_and_update().1.read(&mut cursor, hashes, REPLY_BYTES)?;
        witness = batch.witness.or(witness);
        // Others' events only move the position on, which is in no hurry.
        let progress_due = (batch.position > told).then_some(told_at + PULSE_PERIOD);
        if !batch.events.is_empty() || progress_due.is_some_and(|due| due <= Instant::now()) {
            topics.metrics.sent_bytes.inc_by(batch.events.iter().map(|(_, it)| it.bytes.len() as u64).sum());
            let events =
                batch.events.iter().map(|(what, object)| wire::event_message(*what, object)).collect();
            let witness = witness.take().as_ref().map(wire::header_message);
            outbox.send(pb::WatchReply { events, witness, position: batch.position.0 }).await;
            (told, told_at) = (told.max(batch.position), Instant::now());
            continue;
        }
        tokio::select! {
            changed = mirror.changed() => changed.ok()?,
            () = sleep_until(progress_due.unwrap_or(told_at)), if progress_due.is_some() => {}
        }
    }
}

/// Counts a worker for as long as it has a watch.
struct Counted {
    worker: String,
    watchers: Arc<Mutex<HashMap<String, usize>>>,
    topics: Arc<Topics>,
}

impl Counted {
    fn new(worker: String, watchers: Arc<Mutex<HashMap<String, usize>>>, topics: Arc<Topics>) -> Self {
        let this = Self { worker, watchers, topics };
        this.add(1);
        this
    }

    fn add(&self, more: isize) {
        let mut watchers = self.watchers.lock();
        let watches = watchers.entry(self.worker.clone()).or_default();
        *watches = watches.saturating_add_signed(more);
        if *watches == 0 {
            watchers.remove(&self.worker);
        }
        self.topics.metrics.workers.set(watchers.len() as i64);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.add(-1);
    }
}
