//! Keeps a session with each relay, and tells each feed its route.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bulkhead_feeds::{Detail, History, NewestKnown, Relay, Relays, Route, Topic};
use bulkhead_proto::relay as pb;
use bulkhead_proto::relay::relay_client::RelayClient;
use bulkhead_serve::address;
use bulkhead_serve::tls::Dialer;
use bulkhead_support::backoff::Backoff;
use bulkhead_support::error::one_line;
use bulkhead_support::patience::within;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, interval};
use tokio_stream::wrappers::WatchStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::transport::{Endpoint, Uri};

use super::choice::{Choice, Chooser, Rank, TopicNumber, rank_of};
use super::tap::{Line, Outcome, Tap};
use crate::wire::{self, LARGEST_REPLY, PULSE_PERIOD};

const LONGEST_SILENCE: Duration = Duration::from_millis(2500);
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
/// Topics come in bursts.
const GATHERING: Duration = Duration::from_millis(10);

/// The relays of a fleet, as one worker sees them.
pub struct Directory {
    this: Weak<Self>,
    worker: String,
    dialer: Dialer,
    reads_protobuf: bool,
    state: Mutex<State>,
    interest: watch::Sender<()>,
    received: Counter,
    usable_relays: Gauge,
    relayed_feeds: Gauge,
}

struct State {
    chooser: Chooser,
    lines: HashMap<Rank, Line>,
    feeds: HashMap<TopicNumber, Feed>,
    next_number: TopicNumber,
}

struct Feed {
    topic: pb::Topic,
    newest_known: NewestKnown,
    route: watch::Sender<Route>,
    /// Of the relay that was chosen last, while its line lasts.
    tap: Option<(Rank, Arc<Tap>)>,
}

impl Directory {
    pub fn new(worker: String, dialer: Dialer, reads_protobuf: bool, registry: &mut Registry) -> Arc<Self> {
        let state = State {
            chooser: Chooser::new(Instant::now()),
            lines: HashMap::new(),
            feeds: HashMap::new(),
            next_number: 0,
        };
        let this = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            worker,
            dialer,
            reads_protobuf,
            state: state.into(),
            interest: watch::Sender::default(),
            received: Counter::default(),
            usable_relays: Gauge::default(),
            relayed_feeds: Gauge::default(),
        });
        let registry = registry.sub_registry_with_prefix("bulkhead");
        registry.register(
            "usable_relays",
            "Relays that answer this worker and keep up",
            this.usable_relays.clone(),
        );
        registry.register(
            "relayed_feeds",
            "Collections that are read from a relay",
            this.relayed_feeds.clone(),
        );
        registry.register("relayed_bytes", "Of the objects that came from relays", this.received.clone());
        this
    }

    /// `addresses` are what the coordinator has said last. Never returns.
    pub async fn run(&self, mut addresses: watch::Receiver<Option<Vec<String>>>, history: &History) {
        let (mut sessions, mut attended) = (FuturesUnordered::new(), Vec::new());
        let mut ticks = interval(PULSE_PERIOD);
        loop {
            tokio::select! {
                Some(ended) = sessions.next() => attended.retain(|rank| *rank != ended),
                Ok(()) = addresses.changed() => {}
                _ = ticks.tick() => {}
            }
            let ranked = |text: &String| Some((rank_of(text, &self.worker), address::endpoint(text).ok()?));
            let named: Option<Vec<_>> =
                addresses.borrow().as_ref().map(|all| all.iter().filter_map(ranked).collect());
            self.change(|state, now| {
                let ranks = named.as_ref().map(|named| Vec::from_iter(named.iter().map(|(rank, _)| *rank)));
                ranks.inspect(|ranks| state.chooser.on_directory(ranks, now));
                self.interest.send_if_modified(|()| {
                    state.feeds.extract_if(|_, feed| feed.route.is_closed()).count() > 0
                });
            });
            for (rank, endpoint) in named.into_iter().flatten() {
                if !attended.contains(&rank) {
                    attended.push(rank);
                    sessions.push(self.keep_attending(rank, endpoint.uri().clone(), history));
                }
            }
        }
    }

    async fn keep_attending(&self, rank: Rank, address: Uri, history: &History) -> Rank {
        let mut retry = RECONNECT;
        while self.state.lock().chooser.knows(rank) {
            // The pulses share the connection with the objects, and must not wait behind a list.
            let tune = |endpoint: Endpoint| {
                endpoint.initial_connection_window_size(64 << 20).initial_stream_window_size(512 << 10)
            };
            let client = RelayClient::new(self.dialer.channel(&address, tune))
                .max_decoding_message_size(LARGEST_REPLY);
            let (lost, worker, received) =
                (CancellationToken::new(), self.worker.clone(), self.received.clone());
            let line = Line { client, lost: lost.clone(), worker, received };
            let Err(status) = self.attend(rank, line, history, &mut retry).await;
            self.change(|state, now| {
                state.lines.remove(&rank);
                state
                    .feeds
                    .values_mut()
                    .for_each(|feed| drop(feed.tap.take_if(|(its_rank, _)| *its_rank == rank)));
                state.chooser.on_lost(rank, now);
            });
            lost.cancel();
            if retry.failures() == 0 {
                let cause = status.source().map_or_else(|| status.message().to_owned(), one_line);
                tracing::warn!(%address, "cannot use a relay: {cause}; retrying");
            }
            retry.wait().await;
        }
        rank
    }

    async fn attend(
        &self,
        rank: Rank,
        line: Line,
        history: &History,
        retry: &mut Backoff,
    ) -> Result<std::convert::Infallible, Status> {
        let this = self.this.clone();
        let changes =
            tokio_stream::StreamExt::throttle(WatchStream::new(self.interest.subscribe()), GATHERING);
        let interests = changes.map(move |()| {
            let topics = |this: Arc<Self>| {
                this.state.lock().feeds.iter().map(|(number, feed)| (*number, feed.topic.clone())).collect()
            };
            pb::Interest { topics: this.upgrade().map(topics).unwrap_or_default() }
        });
        let silent = || Status::deadline_exceeded("it has fallen silent");
        let mut pulses = within(LONGEST_SILENCE, line.client.clone().attend(interests))
            .await
            .ok_or_else(silent)??
            .into_inner();
        let mut breaks = None;
        loop {
            let pulse = within(LONGEST_SILENCE, pulses.message()).await.ok_or_else(silent)??;
            let pulse = pulse.ok_or_else(|| Status::unavailable("it has hung up"))?;
            retry.reset();
            self.change(|State { chooser, lines, feeds, .. }, now| {
                let is_in_use =
                    || feeds.values().any(|feed| feed.tap.as_ref().is_some_and(|(used, _)| *used == rank));
                if breaks.replace(pulse.breaks).is_some_and(|before| before != pulse.breaks) && is_in_use() {
                    history.note_break();
                }
                lines.entry(rank).or_insert_with(|| line.clone());
                let newest_known =
                    |number| feeds.get(&number).map(|feed| (feed.newest_known)()).unwrap_or_default();
                chooser.on_pulse(rank, &pulse, newest_known, now);
            });
        }
    }

    /// Every route follows from the change before it returns.
    fn change(&self, change: impl FnOnce(&mut State, Instant)) {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        change(state, now);
        for (number, feed) in &mut state.feeds {
            self.reroute(*number, feed, state.chooser.choose(*number, now), &state.lines);
        }
        let relayed = state.feeds.values().filter(|feed| feed.route.borrow().relay().is_some());
        self.relayed_feeds.set(relayed.count() as i64);
        self.usable_relays.set(state.chooser.usable_relays(now) as i64);
    }

    fn change_one(&self, number: TopicNumber, change: impl FnOnce(&mut State, Instant)) {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        change(state, now);
        if let Some(feed) = state.feeds.get_mut(&number) {
            self.reroute(number, feed, state.chooser.choose(number, now), &state.lines);
        }
    }

    fn reroute(&self, number: TopicNumber, feed: &mut Feed, choice: Choice, lines: &HashMap<Rank, Line>) {
        let last = feed.tap.take();
        let mut tap = |rank| -> Option<Arc<dyn Relay>> {
            let same = last.clone().filter(|(its_rank, _)| *its_rank == rank);
            let new = || Some((rank, self.tap(rank, number, lines.get(&rank)?.clone(), feed.topic.clone())));
            feed.tap = same.or_else(new);
            Some(feed.tap.as_ref()?.1.clone())
        };
        let route = match choice {
            Choice::Undecided => Route::Undecided,
            Choice::Direct => Route::Direct,
            Choice::Warming(rank) => tap(rank).map_or(Route::Direct, Route::Warming),
            Choice::Via(rank) => tap(rank).map_or(Route::Direct, Route::Via),
        };
        feed.route.send_if_modified(|present| std::mem::replace(present, route) != *present);
    }

    fn tap(&self, rank: Rank, number: TopicNumber, line: Line, topic: pb::Topic) -> Arc<Tap> {
        let this = self.this.clone();
        let report = move |outcome| {
            let Some(this) = this.upgrade() else { return };
            this.change_one(number, |state, now| match outcome {
                Outcome::Listed => state.chooser.on_listed(rank, number),
                Outcome::Failed => state.chooser.on_failure(rank, number, now),
            });
        };
        Arc::new(Tap { line, topic, report: Arc::new(report) })
    }
}

impl Relays for Directory {
    fn routes(&self, mut topic: Topic, newest_known: NewestKnown) -> watch::Receiver<Route> {
        if topic.collection.detail == Detail::KnownFields && !self.reads_protobuf {
            topic.collection.detail = Detail::AllFields;
        }
        let (route, routes) = watch::channel(Route::Undecided);
        let number = {
            let state = &mut *self.state.lock();
            state.next_number += 1;
            state.next_number
        };
        let feed = Feed { topic: wire::topic_message(topic), newest_known, route, tap: None };
        self.change_one(number, |state, _| drop(state.feeds.insert(number, feed)));
        self.interest.send_replace(());
        routes
    }
}
