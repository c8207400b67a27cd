//! Makes the lists and watches that a feed asks for, and tells it what came of them.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::stream::{BoxStream, PollNext};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::history::{Era, History};
use super::lister::{LargestKind, Lister};
use crate::api::{Api, ApiError, EventType, Line, News, Watch};
use crate::feed::{Feed, Input, Method, Output, Wait};
use crate::seam::{Feeds, Item, Subscription};
use crate::version::Version;

#[derive(Clone)]
pub struct ApiServer {
    api: Api,
    history: Arc<History>,
    largest_kind: Arc<LargestKind>,
}

impl ApiServer {
    /// Whenever `history` begins a new era, every feed is [reset](Item::Reset).
    pub fn new(api: Api, history: Arc<History>) -> Self {
        Self { api, history, largest_kind: Arc::default() }
    }
}

impl Feeds for ApiServer {
    fn subscribe(&self, mut subscription: Subscription) -> BoxStream<'static, Item> {
        let (mut outputs, mut eras) = (Vec::new(), self.history.eras());
        let demand = subscription.demand.borrow_and_update().clone();
        let era = *eras.borrow_and_update();
        let driver = Driver {
            server: self.clone(),
            feed: Feed::new(demand, subscription.after, Instant::now(), &mut outputs),
            subscription,
            outputs,
            items: VecDeque::new(),
            era,
            eras,
            listing: stream::empty().boxed(),
            connection: Connection::Closed,
            resumption: Resumption::Checked,
        };
        stream::unfold(Box::new(driver), async |mut driver| Some((driver.next().await, driver))).boxed()
    }
}

struct Driver {
    server: ApiServer,
    subscription: Subscription,
    feed: Feed,
    outputs: Vec<Output>,
    items: VecDeque<Item>,
    era: Era,
    eras: watch::Receiver<Era>,
    /// The list or wait under way.
    listing: BoxStream<'static, Input>,
    connection: Connection,
    resumption: Resumption,
}

enum Connection {
    Closed,
    Opening(BoxFuture<'static, Result<Watch, ApiError>>),
    Open(Box<Watch>),
}

/// How the next watch is opened.
#[derive(Clone, Copy, PartialEq)]
enum Resumption {
    /// Its version has only just come from the apiserver.
    Direct(Line),
    /// First the apiserver is asked whether it has reached that version.
    Checked,
}

impl Driver {
    async fn next(&mut self) -> Item {
        loop {
            let mut outputs = std::mem::take(&mut self.outputs);
            outputs.drain(..).for_each(|output| self.carry_out(output));
            self.outputs = outputs;
            if let Some(item) = self.items.pop_front() {
                return item;
            }
            let input = self.next_input().await;
            self.feed.step(input, Instant::now(), &mut self.outputs);
        }
    }

    async fn next_input(&mut self) -> Input {
        tokio::select! {
            biased;
            Ok(()) = self.eras.changed() => {
                self.era = *self.eras.borrow_and_update();
                Input::Restored
            }
            Ok(()) = self.subscription.demand.changed() => {
                Input::Demand(self.subscription.demand.borrow_and_update().clone())
            }
            // Before the list, since the apiserver ends a watch that falls behind.
            news = self.connection.next() => self.on_news(news),
            Some(input) = self.listing.next() => {
                if matches!((&input, &self.connection), (Input::ListEnded(Ok(_)), Connection::Closed)) {
                    self.resumption = Resumption::Direct(Line::Shared);
                }
                input
            }
        }
    }

    fn on_news(&mut self, news: Option<Result<News, ApiError>>) -> Input {
        let (history, Subscription { collection, is_essential, .. }) =
            (&self.server.history, &self.subscription);
        let (is_break, error) = match news {
            None => return Input::WatchOpened,
            Some(Ok(News::Event(what, object))) => {
                if *is_essential && matches!(what, EventType::Added | EventType::Modified) {
                    history.note_event(self.era, collection.kind, &object.header);
                }
                return Input::Watched(what, object);
            }
            Some(Ok(News::Busy)) => {
                self.resumption = Resumption::Direct(Line::Own);
                (false, None)
            }
            Some(Ok(News::Silence)) => (false, None),
            Some(Ok(News::End)) => (true, None),
            Some(Err(error)) => (!error.is_throttled(), Some(error)),
        };
        if is_break && *is_essential {
            history.note_break();
        }
        self.connection = Connection::Closed;
        Input::WatchEnded(error)
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Emit(item) => self.items.push_back(item),
            Output::List(method, hashes) => self.listing = self.list(method, hashes),
            Output::Wait(wait) => {
                let length = match wait {
                    Wait::Pause(pause) => pause,
                    Wait::Turn => self.server.largest_kind.turn(),
                };
                self.listing = stream::once(sleep(length)).map(|()| Input::WaitOver).boxed();
            }
            Output::StopListing => self.listing = stream::empty().boxed(),
            Output::Watch { after, pause } => self.connection = Connection::Opening(self.open(after, pause)),
            Output::StopWatching => self.connection = Connection::Closed,
        }
    }

    fn list(&self, method: Method, hashes: RangeSet) -> BoxStream<'static, Input> {
        let (ApiServer { api, history, largest_kind }, (inputs, received)) =
            (self.server.clone(), mpsc::unbounded());
        let Subscription { collection, may_start_old, ref demand, .. } = self.subscription;
        let lister =
            Lister { api, largest_kind, collection, may_start_old, demand: demand.clone(), hashes, inputs };
        let run = async move {
            history.verified(&lister.api).await;
            lister.run(method).await;
        };
        // More is read only once what has been read is passed on.
        let reading = run.into_stream().filter_map(async |()| None);
        stream::select_with_strategy(received, reading, |(): &mut ()| PollNext::Left).boxed()
    }

    fn open(&mut self, after: Version, pause: Duration) -> BoxFuture<'static, Result<Watch, ApiError>> {
        let (ApiServer { api, history, .. }, era) = (self.server.clone(), self.era);
        let Subscription { collection, is_essential, .. } = self.subscription;
        let resumption = std::mem::replace(&mut self.resumption, Resumption::Checked);
        let opening = async move {
            // A move to another line follows no failure, however young the watch was.
            if !pause.is_zero() && resumption == Resumption::Checked {
                sleep(pause).await;
            }
            if history.verified(&api).await != era {
                return pending().await;
            }
            let line = match resumption {
                Resumption::Direct(line) => line,
                Resumption::Checked if api.probe(collection.kind).await?.0 >= after => Line::Shared,
                Resumption::Checked => {
                    if is_essential {
                        history.end(era);
                    }
                    return Err(ApiError::new(410, "Expired", "the apiserver's versions have gone back"));
                }
            };
            Watch::open(&api, collection, after, line, is_essential).await
        };
        opening.boxed()
    }
}

impl Connection {
    /// `None` when it has just opened. Dropping the future loses nothing.
    async fn next(&mut self) -> Option<Result<News, ApiError>> {
        match self {
            Self::Closed => pending().await,
            Self::Opening(opening) => {
                opening.await.map(|watch| *self = Self::Open(watch.into())).err().map(Err)
            }
            Self::Open(watch) => Some(watch.next().await),
        }
    }
}
