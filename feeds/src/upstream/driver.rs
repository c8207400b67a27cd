//! Carries out what a feed asks for, and tells it what came of that.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::history::{Era, History};
use super::lister::Lister;
use super::watcher::Watcher;
use crate::api::Api;
use crate::feed::{Feed, Input, Output};
use crate::ranges::Ranges;
use crate::relays::{Relays, Route};
use crate::seam::{Feeds, Item, Subscription};

pub struct Upstream {
    pub api: Api,
    /// Whenever it begins a new era, every feed is [reset](Item::Reset).
    pub history: Arc<History>,
    pub relays: Option<Arc<dyn Relays>>,
}

impl Feeds for Upstream {
    fn subscribe(&self, subscription: Subscription) -> BoxStream<'static, Item> {
        let Subscription { topic, mut wanted, after, newest_known } = subscription;
        let routes = match &self.relays {
            Some(relays) => relays.routes(topic, newest_known),
            None => watch::channel(Route::Direct).1,
        };
        let (mut outputs, mut eras) = (Vec::new(), self.history.eras());
        let (first_wanted, era) = (wanted.borrow_and_update().clone(), *eras.borrow_and_update());
        let sightings = topic.is_timed.then(Arc::default);
        let driver = Driver {
            feed: Feed::new(first_wanted, after, Instant::now(), &mut outputs),
            outputs,
            items: VecDeque::new(),
            wanted,
            eras,
            lister: Lister {
                api: self.api.clone(),
                history: self.history.clone(),
                topic,
                routes: routes.clone(),
                sightings: Option::clone(&sightings),
            },
            listing: stream::empty().boxed(),
            watcher: Watcher::new(self.api.clone(), self.history.clone(), era, topic, routes, sightings),
        };
        stream::unfold(Box::new(driver), async |mut driver| Some((driver.next().await, driver))).boxed()
    }
}

struct Driver {
    feed: Feed,
    outputs: Vec<Output>,
    items: VecDeque<Item>,
    wanted: watch::Receiver<Ranges>,
    eras: watch::Receiver<Era>,
    lister: Lister,
    /// The list or wait under way.
    listing: BoxStream<'static, Input>,
    watcher: Watcher,
}

impl Driver {
    async fn next(&mut self) -> Item {
        loop {
            let mut outputs = std::mem::take(&mut self.outputs);
            let at_once = outputs.drain(..).filter_map(|output| self.carry_out(output)).last();
            self.outputs = outputs;
            let input = match at_once {
                Some(input) => input,
                None => match self.items.pop_front() {
                    Some(item) => return item,
                    None => self.next_input().await,
                },
            };
            self.feed.step(input, Instant::now(), &mut self.outputs);
        }
    }

    async fn next_input(&mut self) -> Input {
        tokio::select! {
            biased;
            Ok(()) = self.eras.changed() => {
                self.watcher.era = *self.eras.borrow_and_update();
                self.lister.sightings.iter().for_each(|sightings| sightings.clear());
                Input::Restored
            }
            Ok(()) = self.wanted.changed() => Input::Wanted(self.wanted.borrow_and_update().clone()),
            // Before the list, since the apiserver ends a watch that falls behind.
            input = self.watcher.next() => input,
            Some(input) = self.listing.next() => {
                // Only the apiserver counts a whole collection.
                if matches!(&input, Input::ListEnded(Ok(listed)) if listed.population.is_some()) {
                    self.watcher.trust_next_version();
                }
                input
            }
        }
    }

    /// Returns what the feed must be told before anything else.
    fn carry_out(&mut self, output: Output) -> Option<Input> {
        match output {
            Output::Emit(item) => self.items.push_back(item),
            Output::List { method, hashes, oldest } => {
                self.listing = self.lister.list(method, hashes, oldest)
            }
            Output::Wait(pause) => {
                self.listing = stream::once(sleep(pause)).map(|()| Input::WaitOver).boxed()
            }
            Output::StopListing => self.listing = stream::empty().boxed(),
            Output::Watch { hashes, after, pause } => return self.watcher.open(hashes, after, pause),
            Output::StopWatching => self.watcher.close(),
        }
        None
    }
}
