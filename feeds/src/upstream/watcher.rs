//! A feed's one watch, which follows the route.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::sleep;

use super::history::{Era, History};
use super::sightings::Sightings;
use crate::api::{Api, ApiError, EventType, Header, Line, News, Object, Watch};
use crate::collection::Topic;
use crate::feed::Input;
use crate::ranges::Hashes;
use crate::relays::{Relay, Route, WatchPart};
use crate::version::Version;

pub struct Watcher {
    api: Api,
    history: Arc<History>,
    /// The one that the feed follows.
    pub era: Era,
    topic: Topic,
    routes: watch::Receiver<Route>,
    sightings: Option<Arc<Sightings>>,
    connection: Connection,
    resumption: Resumption,
}

enum Connection {
    Closed,
    Opening(BoxFuture<'static, Result<Watch, ApiError>>),
    Direct(Box<Watch>),
    Relayed(Arc<dyn Relay>, BoxStream<'static, WatchPart>),
}

/// How the next watch at the apiserver is opened.
#[derive(Clone, Copy, PartialEq)]
enum Resumption {
    /// Its version has only just come from the apiserver.
    Trusted(Line),
    /// First the apiserver is asked whether it has reached that version.
    Checked,
}

enum Heard {
    Opened,
    Direct(Result<News, ApiError>),
    Relayed(Option<WatchPart>),
}

impl Watcher {
    pub fn new(
        api: Api,
        history: Arc<History>,
        era: Era,
        topic: Topic,
        routes: watch::Receiver<Route>,
        sightings: Option<Arc<Sightings>>,
    ) -> Self {
        Self {
            api,
            history,
            era,
            topic,
            routes,
            sightings,
            connection: Connection::Closed,
            resumption: Resumption::Checked,
        }
    }

    pub fn close(&mut self) {
        self.connection = Connection::Closed;
    }

    pub fn trust_next_version(&mut self) {
        if matches!(self.connection, Connection::Closed) {
            self.resumption = Resumption::Trusted(Line::Shared);
        }
    }

    /// A relay's watch counts as open at once.
    pub fn open(&mut self, hashes: Hashes, after: Version, pause: Duration) -> Option<Input> {
        let (api, history, era, topic) = (self.api.clone(), self.history.clone(), self.era, self.topic);
        let resumption = std::mem::replace(&mut self.resumption, Resumption::Checked);
        let relay = self.routes.borrow_and_update().relay().cloned();
        if self.connection.leaves_for(relay.as_ref()) {
            self.note_break();
        }
        let ready = async move {
            // A move to another line follows no failure, however young the watch was.
            if !pause.is_zero() && resumption == Resumption::Checked {
                sleep(pause).await;
            }
            if history.verified(&api).await != era {
                return pending().await;
            }
            (api, history)
        };
        if let Some(relay) = relay {
            let source = relay.clone();
            let parts = ready.map(move |_| source.watch(&hashes, after)).flatten_stream();
            self.connection = Connection::Relayed(relay, parts.boxed());
            return Some(Input::WatchOpened { is_filtered: true });
        }
        let opening = async move {
            let (api, history) = ready.await;
            let line = match resumption {
                Resumption::Trusted(line) => line,
                Resumption::Checked if api.probe(topic.collection.kind).await?.0 >= after => Line::Shared,
                Resumption::Checked => {
                    if topic.is_essential {
                        history.end(era);
                    }
                    return Err(expired("the apiserver's versions have gone back"));
                }
            };
            Watch::open(&api, topic.collection, after, line, topic.is_essential).await
        };
        self.connection = Connection::Opening(opening.boxed());
        None
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Input {
        loop {
            let heard = tokio::select! {
                biased;
                Ok(()) = self.routes.changed() => match self.connection.leaves_for(self.routes.borrow().relay()) {
                    true => return Input::WatchMoves,
                    false => continue,
                },
                heard = self.connection.next() => heard,
            };
            return match heard {
                Heard::Opened => Input::WatchOpened { is_filtered: false },
                Heard::Direct(Ok(News::Event(what, mut object))) => {
                    let sightings = self.sightings.as_ref().filter(|_| what != EventType::Bookmark);
                    object.header.first_seen = sightings.map(|it| it.note(what, &object.header));
                    self.on_event(what, object)
                }
                Heard::Relayed(Some(WatchPart::Event(what, object))) => self.on_event(what, object),
                Heard::Direct(Ok(News::Busy)) => {
                    self.resumption = Resumption::Trusted(Line::Own);
                    self.end(false, Input::WatchEnded(None))
                }
                Heard::Direct(Ok(News::Silence)) => self.end(false, Input::WatchEnded(None)),
                Heard::Direct(Ok(News::End)) => self.end(true, Input::WatchEnded(None)),
                Heard::Direct(Err(error)) => self.end(!error.is_throttled(), Input::WatchEnded(Some(error))),
                Heard::Relayed(Some(WatchPart::Witness(header))) => {
                    self.witness(&header);
                    continue;
                }
                Heard::Relayed(Some(WatchPart::Progress(version))) => Input::Progress(version),
                Heard::Relayed(Some(WatchPart::Expired)) => {
                    self.end(true, Input::WatchEnded(Some(expired("the relay lacks the events since then"))))
                }
                Heard::Relayed(None) => self.end(true, Input::WatchMoves),
            };
        }
    }

    fn on_event(&self, what: EventType, object: Object) -> Input {
        match what {
            EventType::Bookmark => return Input::Progress(object.header.version),
            EventType::Added | EventType::Modified => self.witness(&object.header),
            EventType::Deleted | EventType::Error => {}
        }
        Input::Watched(what, object)
    }

    fn witness(&self, header: &Header) {
        if self.topic.is_essential {
            self.history.note_event(self.era, self.topic.collection.kind, header);
        }
    }

    fn end(&mut self, is_break: bool, input: Input) -> Input {
        if is_break {
            self.note_break();
        }
        self.close();
        input
    }

    fn note_break(&self) {
        if self.topic.is_essential {
            self.history.note_break();
        }
    }
}

fn expired(why: &str) -> ApiError {
    ApiError::new(410, "Expired", why)
}

impl Connection {
    /// Whether it is in use, and from another source than `relay`.
    fn leaves_for(&self, relay: Option<&Arc<dyn Relay>>) -> bool {
        match self {
            Self::Closed => false,
            Self::Opening(_) | Self::Direct(_) => relay.is_some(),
            Self::Relayed(present, _) => relay.is_none_or(|relay| !Arc::ptr_eq(relay, present)),
        }
    }

    async fn next(&mut self) -> Heard {
        match self {
            Self::Closed => pending().await,
            Self::Opening(opening) => match opening.await {
                Ok(watch) => {
                    *self = Self::Direct(watch.into());
                    Heard::Opened
                }
                Err(error) => Heard::Direct(Err(error)),
            },
            Self::Direct(watch) => Heard::Direct(watch.next().await),
            Self::Relayed(_, parts) => Heard::Relayed(parts.next().await),
        }
    }
}
