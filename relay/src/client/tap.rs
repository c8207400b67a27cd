//! One topic's lists and watches at one relay.

use std::sync::Arc;

use bulkhead_feeds::{Hashes, ListPart, Relay, Version, WatchPart};
use bulkhead_proto::relay as pb;
use bulkhead_proto::relay::relay_client::RelayClient;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, stream};
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use crate::wire::{self, LONGEST_SILENT_LIST};

/// The connection to a relay, for as long as it answers.
#[derive(Clone)]
pub struct Line {
    pub client: RelayClient<Channel>,
    pub lost: CancellationToken,
    pub worker: String,
    pub received: Counter,
}

pub enum Outcome {
    Listed,
    Failed,
}

pub struct Tap {
    pub line: Line,
    pub topic: pb::Topic,
    /// It is told before the stream's reader is.
    pub report: Arc<dyn Fn(Outcome) + Send + Sync>,
}

impl Tap {
    /// The replies, and then an error: no stream simply ends.
    fn replies<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<Response<tonic::Streaming<T>>, Status>> + Send + 'static,
    ) -> impl Stream<Item = Result<T, Status>> + Send + 'static {
        let replies = call.map_ok(Response::into_inner).try_flatten_stream();
        let ended = stream::iter([Err(Status::unavailable("it has ended"))]);
        replies.take_until(self.line.lost.clone().cancelled_owned()).chain(ended)
    }
}

/// The parts of each reply, up to the first that `read` has none for.
fn parts<T, P: Send + 'static>(
    replies: impl Stream<Item = T> + Send + 'static,
    read: impl FnMut(T) -> Option<Vec<P>> + Send + 'static,
) -> BoxStream<'static, P> {
    let lists = replies.map(read).scan((), |(), parts| std::future::ready(parts));
    lists.flat_map(stream::iter).boxed()
}

impl Relay for Tap {
    fn list(&self, hashes: &Hashes, oldest: Version) -> BoxStream<'static, ListPart> {
        let (Line { mut client, received, .. }, report) = (self.line.clone(), self.report.clone());
        let (topic, hashes) = (Some(self.topic.clone()), wire::hashes_message(hashes));
        let replies = self.replies(
            async move { client.list(pb::ListRequest { topic, hashes, oldest: oldest.0 }).await }.boxed(),
        );
        parts(tokio_stream::StreamExt::timeout(replies, LONGEST_SILENT_LIST), move |reply| {
            let Ok(Ok(pb::ListReply { again, objects, version })) = reply else {
                report(Outcome::Failed);
                return None;
            };
            received.inc_by(objects.iter().map(|object| object.bytes.len() as u64).sum());
            version.inspect(|_| report(Outcome::Listed));
            let others = objects.is_empty().then_some(ListPart::Others);
            let objects = objects.into_iter().map(wire::object).map(ListPart::Object).chain(others);
            Some(
                again
                    .then_some(ListPart::Again)
                    .into_iter()
                    .chain(objects)
                    .chain(version.map(Version).map(ListPart::End))
                    .collect(),
            )
        })
    }

    fn watch(&self, hashes: &Hashes, after: Version) -> BoxStream<'static, WatchPart> {
        let (Line { mut client, received, worker, .. }, report) = (self.line.clone(), self.report.clone());
        let (topic, hashes) = (Some(self.topic.clone()), wire::hashes_message(hashes));
        let replies = self.replies(
            async move { client.watch(pb::WatchRequest { topic, hashes, after: after.0, worker }).await }
                .boxed(),
        );
        parts(replies, move |reply| match reply {
            Ok(pb::WatchReply { events, witness, position }) => {
                let events = events.into_iter().map(wire::event).map(|(what, object)| {
                    received.inc_by(object.bytes.len() as u64);
                    WatchPart::Event(what, object)
                });
                let witness = witness.map(|witness| WatchPart::Witness(wire::object(witness).header));
                Some(events.chain(witness).chain([WatchPart::Progress(Version(position))]).collect())
            }
            Err(status) if status.code() == Code::OutOfRange => Some(vec![WatchPart::Expired]),
            Err(_) => {
                report(Outcome::Failed);
                None
            }
        })
    }
}
