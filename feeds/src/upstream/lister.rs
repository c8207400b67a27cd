//! How a feed is listed: by a relay if one can do it. At the apiserver, a small kind takes one consistent list. For a large
//! one the apiserver's time matters, so it is first read from the apiserver's cache.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bulkhead_support::patience::within;
use futures::channel::mpsc::{self, UnboundedSender};
use futures::stream::{BoxStream, PollNext};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio::time::Instant;

use super::history::History;
use super::sightings::Sightings;
use crate::api::{Age, Api, ApiError, Encoded, EventType, Header, Object, Subset};
use crate::collection::Topic;
use crate::feed::{Input, Listed, Method, Population};
use crate::kind::Name;
use crate::ranges::Hashes;
use crate::relays::{LONG_LIST, ListPart, Relay, Route};
use crate::version::Version;

/// Up to here a kind fits in one page.
const SMALL: usize = 500;
/// From here on a busy apiserver may take long over the first object of a list, since it copies them all before.
const HUGE: usize = 20_000;
const LISTS_AT_ONCE: usize = 4;

/// A long list that has nothing for this feed must not look stalled.
const OBJECTS_PER_SIGN_OF_LIFE: usize = 500;
/// Nor must a huge one that has yet to begin, or those who wait for it would each ask for their own.
const TIME_PER_SIGN_OF_LIFE: Duration = Duration::from_secs(1);
/// As long as one request may take. A list that is throttled again and again would otherwise show life for many minutes.
const MOST_EARLY_SIGNS: usize = 65;

/// A new worker's shards come in several steps, and each would start a long list again.
const NEXT_STEP: Duration = Duration::from_millis(300);

/// A relay that has the topic answers at once, unless it has just lost the apiserver.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
const MOST_RELAYS_TRIED: usize = 3;

#[derive(Clone)]
pub struct Lister {
    pub api: Api,
    pub history: Arc<History>,
    pub topic: Topic,
    pub routes: watch::Receiver<Route>,
    /// For a timed topic.
    pub sightings: Option<Arc<Sightings>>,
}

impl Lister {
    pub fn list(&self, method: Method, hashes: Hashes, oldest: Version) -> BoxStream<'static, Input> {
        let (inputs, received) = mpsc::unbounded();
        let run =
            List { lister: self.clone(), hashes, inputs, visited: AtomicUsize::new(0) }.run(method, oldest);
        // More is read only once what has been read is passed on.
        let reading = run.into_stream().filter_map(async |()| None);
        stream::select_with_strategy(received, reading, |(): &mut ()| PollNext::Left).boxed()
    }
}

struct List {
    lister: Lister,
    /// Objects outside these are only counted.
    hashes: Hashes,
    inputs: UnboundedSender<Input>,
    /// How many objects have come from the apiserver, of any hash.
    visited: AtomicUsize,
}

impl List {
    async fn run(mut self, method: Method, oldest: Version) {
        let era = self.lister.history.verified(&self.lister.api).await;
        let listed = match self.by_relays(&method, oldest).await {
            Some(version) => Ok(Listed { version, sent: None, population: None }),
            None => self.by_apiserver(method).await,
        };
        let Lister { history, topic, .. } = &self.lister;
        if let (Ok(listed), true) = (&listed, topic.is_essential) {
            history.note_list(era, topic.collection.kind, listed.version);
        }
        self.tell(Input::ListEnded(listed));
    }

    async fn by_relays(&mut self, method: &Method, oldest: Version) -> Option<Version> {
        let mut may_wait = *method == Method::First;
        for _ in 0..MOST_RELAYS_TRIED {
            let route = self.lister.routes.wait_for(|route| *route != Route::Undecided).await.ok()?.clone();
            let (relay, is_warming) = match route {
                Route::Warming(relay) if std::mem::take(&mut may_wait) => (relay, true),
                Route::Via(relay) => (relay, false),
                _ => return None,
            };
            // One that is warming knows for itself whether its own list is getting on.
            let longest_silence = if is_warming { Duration::MAX } else { LONGEST_SILENCE };
            let overtaken = overtaken(self.lister.routes.clone(), relay.clone());
            let overtaken = if is_warming { overtaken.boxed() } else { pending().boxed() };
            let (mut parts, began) = (relay.list(&self.hashes, oldest).take_until(overtaken), Instant::now());
            while let Some(Some(part)) = within(longest_silence, parts.next()).await {
                match part {
                    ListPart::Again => self.tell(Input::ListAgain),
                    ListPart::Object(object) => self.tell(Input::Listed(object)),
                    ListPart::Others => self.tell(Input::ListedOthers),
                    ListPart::End(version) => return Some(version),
                }
                may_wait |= *method == Method::First && began.elapsed() >= LONG_LIST;
                tokio::task::coop::consume_budget().await;
            }
            self.tell(Input::ListAgain);
        }
        None
    }

    async fn by_apiserver(&self, method: Method) -> Result<Listed, ApiError> {
        match method {
            Method::First if self.lister.topic.may_start_old => self.first().await,
            Method::First | Method::Newest => self.whole(Age::Newest).await,
            Method::Singly(namespaces, version, sent) => match self.singly(&namespaces, version).await {
                true => Ok(Listed { version, sent, population: None }),
                false => self.whole(Age::Newest).await,
            },
        }
    }

    async fn first(&self) -> Result<Listed, ApiError> {
        // The count is of the whole kind, since etcd must be read through to apply a field selector.
        let (_, total) = self.lister.api.probe(self.lister.topic.collection.kind).await?;
        if total <= SMALL {
            return self.whole(Age::Newest).await;
        }
        if self.hashes.homes != Hashes::everything().homes {
            tokio::time::sleep(NEXT_STEP).await;
        }
        let show_life = async {
            for _ in 0..MOST_EARLY_SIGNS {
                tokio::time::sleep(TIME_PER_SIGN_OF_LIFE).await;
                if self.visited.load(Relaxed) > 0 {
                    break;
                }
                self.tell(Input::ListedOthers);
            }
            pending().await
        };
        tokio::select! {
            listed = self.whole(Age::Any) => listed,
            never = show_life, if total >= HUGE => never,
        }
    }

    async fn whole(&self, age: Age) -> Result<Listed, ApiError> {
        self.tell(Input::ListAgain);
        let (collection, began) = (self.lister.topic.collection, Instant::now());
        let (sent, mut population) = ((age == Age::Newest).then_some(began), Population::default());
        let visit = |header: &Header, encoded: Encoded<'_>| {
            if (self.visited.fetch_add(1, Relaxed) + 1).is_multiple_of(OBJECTS_PER_SIGN_OF_LIFE) {
                self.tell(Input::ListedOthers);
            }
            if collection.kind.namespaced {
                population.note(EventType::Added, &header.namespace);
            }
            self.pass_on(header, encoded);
        };
        let version = self.lister.api.list(collection, Subset::default(), age, visit).await?;
        self.lister.sightings.iter().for_each(|sightings| sightings.forget_unseen_since(began));
        Ok(Listed { version, sent, population: Some(population) })
    }

    /// Returns whether each namespace was listed at exactly that version.
    async fn singly(&self, namespaces: &[Name], version: Version) -> bool {
        let Lister { api, topic, .. } = &self.lister;
        let list_one = async |namespace: Name| {
            let (subset, age) = (Subset { namespace: &namespace, name: "" }, Age::Exactly(version));
            api.list(topic.collection, subset, age, |header, encoded| self.pass_on(header, encoded)).await
        };
        let lists: Vec<_> = namespaces.iter().cloned().map(list_one).collect();
        let versions = stream::iter(lists).buffer_unordered(LISTS_AT_ONCE).try_collect::<Vec<_>>().await;
        versions.is_ok_and(|versions| versions.iter().all(|listed| *listed == version))
    }

    fn pass_on(&self, header: &Header, encoded: Encoded<'_>) {
        let first_seen = self.lister.sightings.as_ref().map(|it| it.note(EventType::Added, header));
        if self.hashes.contains(header.place()) {
            let mut object = Object::copy_of(header, encoded);
            object.header.first_seen = first_seen;
            self.tell(Input::Listed(object));
        }
    }

    fn tell(&self, input: Input) {
        // The receiver is dropped together with the list.
        let _ = self.inputs.unbounded_send(input);
    }
}

/// Returns when another relay has had the whole list for a while.
async fn overtaken(mut routes: watch::Receiver<Route>, warming: Arc<dyn Relay>) {
    let is_another = |route: &Route| route.relay().is_some_and(|relay| !Arc::ptr_eq(relay, &warming));
    loop {
        drop(routes.wait_for(is_another).await);
        tokio::time::sleep(LONG_LIST).await;
        if is_another(&routes.borrow()) {
            return;
        }
    }
}
