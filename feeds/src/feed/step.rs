//! The states of a feed, and the step from one to the next.
//!
//! A feed lists what is wanted and then watches. Ranges that are gained later are listed beside the running watch, so
//! no other range pauses. That list may be behind the watch or ahead of it; either way each reader gets a snapshot
//! and then exactly the events after it. Lists and watches may each come from the apiserver or from any relay.

use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use tokio::time::Instant;

use super::census::Census;
use super::messages::{Input, Listed, Method, Output};
use crate::api::{ApiError, EventType, Object};
use crate::kind::Name;
use crate::ranges::Ranges;
use crate::seam::{Event, Item, Piece, Snapshot};
use crate::version::Version;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

/// A watch that ends sooner is resumed only after a pause.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);

/// After so many unhealthy watches in a row, one that is refused is given up for a new list.
const MOST_REFUSED_WATCHES: u32 = 3;

/// A new worker's shards come in several steps. Within this time the first list starts again to take them in, which
/// is cheaper than a second one.
const SETTLING: Duration = Duration::from_secs(2);

pub struct Feed {
    wanted: Ranges,
    /// The ranges whose snapshots have been sent.
    served: Ranges,
    state: State,
    list_retry: Backoff,
    trouble: Option<ApiError>,
}

enum State {
    /// Nothing is wanted.
    Idle,
    /// There is no version to watch from, so all that is wanted is being listed.
    Unwatched {
        cause: Cause,
        listing: Listing,
    },
    Watching(Box<Watching>),
}

#[derive(Clone, Copy)]
enum Cause {
    /// It has had nothing since it was first wanted, at this time.
    Start(Instant),
    /// The watch cannot be resumed, and some ranges have come as far as this version.
    Expired(Version),
}

struct Watching {
    /// Every event up to here has been passed on.
    position: Version,
    opened: Option<Instant>,
    is_filtered: bool,
    retry: Backoff,
    /// Ranges that are ahead of the watch, which has nothing new for them until it has caught up.
    floors: Vec<(Ranges, Version)>,
    census: Option<Census>,
    /// Of the gained ranges.
    listing: Listing,
}

#[derive(Default)]
enum Listing {
    #[default]
    None,
    Waiting,
    Running(Fill),
}

struct Fill {
    ranges: Ranges,
    /// The watch's position at the start, and what it has said of these ranges since.
    from: Version,
    missed: Vec<(EventType, Object)>,
    /// Likewise of all namespaces, while there is no census to count it in. `None` if the watch has left some out.
    uncounted: Option<Vec<(Version, EventType, Name)>>,
}

impl Feed {
    /// See [`Subscription::after`](crate::Subscription::after).
    pub fn new(wanted: Ranges, after: Option<Version>, now: Instant, out: &mut Vec<Output>) -> Self {
        let mut feed =
            Self { wanted, served: Ranges::default(), state: State::Idle, list_retry: RETRY, trouble: None };
        if let Some(after) = after.filter(|_| !feed.wanted.is_empty()) {
            feed.served = feed.wanted.clone();
            feed.watch_from(after, out);
        }
        feed.list_what_is_missing(now, out);
        feed
    }

    pub fn step(&mut self, input: Input, now: Instant, out: &mut Vec<Output>) {
        match input {
            // These three come by the thousand, and cannot leave anything to be listed.
            Input::Watched(what, object) => return self.on_event(what, object, out),
            Input::Progress(version) => return self.on_progress(version, out),
            Input::Listed(object) => return out.push(Output::Emit(Item::Snapshot(Piece::Object(object)))),

            Input::Wanted(wanted) => self.on_wanted(wanted, now, out),
            Input::Restored => self.start_over(out),
            Input::WaitOver => self.start_list(out),
            Input::ListedOthers => out.push(Output::Emit(Item::Snapshot(Piece::Others))),
            Input::ListAgain => {
                if let Some(Listing::Running(fill)) = self.listing() {
                    out.push(begin(fill.ranges.clone()));
                }
            }
            Input::ListEnded(Ok(listed)) => self.on_listed(listed, out),
            Input::ListEnded(Err(error)) => {
                let pause = self.list_retry.next_jittered_pause().max(error.pause().unwrap_or_default());
                self.wait(pause, out);
                self.report(Some(error), out);
            }
            Input::WatchOpened { is_filtered } => self.on_watch_opened(is_filtered, now, out),
            Input::WatchMoves => self.resume(Duration::ZERO, out),
            Input::WatchEnded(error) => self.on_watch_ended(error, now, out),
        }
        self.list_what_is_missing(now, out);
    }

    fn on_progress(&mut self, version: Version, out: &mut Vec<Output>) {
        if let State::Watching(watching) = &mut self.state {
            watching.position = watching.position.max(version);
            out.push(Output::Emit(Item::Progress(watching.position)));
        }
    }

    fn on_event(&mut self, what: EventType, object: Object, out: &mut Vec<Output>) {
        let State::Watching(watching) = &mut self.state else { return };
        let (version, place) = (object.header.version, object.header.place());
        watching.position = watching.position.max(version);
        let namespace = &object.header.namespace;
        match (&mut watching.census, &mut watching.listing) {
            _ if namespace.is_empty() => {}
            (Some(census), _) => census.note(version, what, namespace),
            (None, Listing::Running(Fill { uncounted: Some(uncounted), .. })) => {
                uncounted.push((version, what, namespace.clone()));
            }
            (None, _) => {}
        }
        if let Listing::Running(fill) = &mut watching.listing
            && !fill.ranges.readers_of(place).is_empty()
        {
            fill.missed.push((what, object.clone()));
        }
        watching.floors.retain(|(_, floor)| *floor >= version);
        let already_listed = watching.floors.iter().map(|(ranges, _)| ranges.readers_of(place));
        let readers =
            already_listed.fold(self.served.readers_of(place), |readers, listed| readers.without(listed));
        out.push(Output::Emit(if readers.is_empty() {
            Item::Progress(watching.position)
        } else {
            Item::Event(Event { what, object, readers })
        }));
    }

    fn on_wanted(&mut self, wanted: Ranges, now: Instant, out: &mut Vec<Output>) {
        let before = std::mem::replace(&mut self.wanted, wanted.clone());
        if !self.served.without(&wanted).is_empty() {
            self.served = self.served.intersection(&wanted);
            out.push(Output::Emit(Item::Narrowed(self.served.clone())));
        }
        if wanted.is_empty() {
            return self.stop(out);
        }
        let is_settling = matches!(self.state, State::Unwatched { cause: Cause::Start(since), .. } if now - since < SETTLING);
        if let State::Watching(watching) = &mut self.state {
            // A range that comes back may be listed at an older version than it was before.
            watching.floors.iter_mut().for_each(|(ranges, _)| *ranges = ranges.intersection(&wanted));
            watching.floors.retain(|(ranges, _)| !ranges.is_empty());
            if watching.is_filtered && before.merged() != wanted.merged() {
                self.resume(Duration::ZERO, out);
            }
        }
        if let Some(Listing::Running(fill)) = self.listing() {
            if !fill.ranges.without(&wanted).is_empty() {
                fill.ranges = fill.ranges.intersection(&wanted);
                out.push(Output::Emit(Item::Snapshot(Piece::Narrowed(fill.ranges.clone()))));
            }
            if is_settling && fill.ranges != wanted {
                self.start_list(out);
            }
        }
    }

    fn on_listed(&mut self, Listed { version, sent, mut population }: Listed, out: &mut Vec<Output>) {
        let Some(Listing::Running(mut fill)) = self.listing().map(std::mem::take) else { return };
        self.list_retry.reset();
        match &mut self.state {
            State::Unwatched { cause: Cause::Expired(reached), .. } if version < *reached => {
                self.served = Ranges::default();
                out.push(Output::Emit(Item::Reset));
            }
            // A relay cannot tell a quiet kind from its own lag, so its list may be from before the watch's position.
            // The watch goes back there, and the other ranges skip what they have had.
            State::Watching(watching) if version < fill.from => {
                watching.floors.push((self.served.clone(), watching.position));
                (watching.position, watching.census, population) = (version, None, None);
                fill.missed.clear();
                out.push(Output::Emit(Item::Progress(version)));
                self.resume(Duration::ZERO, out);
            }
            _ => {}
        }
        let Fill { ranges, missed, uncounted, .. } = fill;
        let newer = missed.into_iter().filter(|(_, object)| object.header.version > version);
        let newer = newer.map(|(what, object)| Event {
            what,
            readers: ranges.readers_of(object.header.place()),
            object,
        });
        let snapshot = Snapshot { ranges: ranges.clone(), version, sent, newer: newer.collect() };
        let is_unwatched = !matches!(self.state, State::Watching(_));
        out.push(Output::Emit(Item::Snapshot(Piece::End(snapshot))));
        self.served = self.served.union(&ranges);
        self.report(None, out);

        if is_unwatched {
            out.push(Output::Emit(Item::Progress(version)));
            self.watch_from(version, out);
        }
        let State::Watching(watching) = &mut self.state else { return };
        watching.floors.push((ranges, version));
        if let (None, Some(population), Some(uncounted)) = (&watching.census, population, uncounted) {
            let census = watching.census.insert(Census { population, version, sent });
            uncounted.iter().for_each(|(version, what, namespace)| census.note(*version, *what, namespace));
        }
    }

    fn on_watch_opened(&mut self, is_filtered: bool, now: Instant, out: &mut Vec<Output>) {
        let State::Watching(watching) = &mut self.state else { return };
        (watching.opened, watching.is_filtered) = (Some(now), is_filtered);
        if is_filtered {
            watching.census = None;
            if let Listing::Running(fill) = &mut watching.listing {
                fill.uncounted = None;
            }
        }
        if self.list_retry.failures() == 0 {
            self.report(None, out);
        }
    }

    fn on_watch_ended(&mut self, error: Option<ApiError>, now: Instant, out: &mut Vec<Output>) {
        let State::Watching(watching) = &mut self.state else { return };
        let was_healthy = watching.opened.take().is_some_and(|opened| now - opened > HEALTHY_WATCH);
        if was_healthy {
            watching.retry.reset();
        }
        let backoff = if was_healthy { Duration::ZERO } else { watching.retry.next_jittered_pause() };
        let pause = backoff.max(error.as_ref().and_then(ApiError::pause).unwrap_or_default());
        let keeps_failing = watching.retry.failures() >= MOST_REFUSED_WATCHES;
        if error.as_ref().is_some_and(|error| error.is_expired() || (error.is_refusal() && keeps_failing)) {
            out.push(Output::StopWatching);
            let reached =
                watching.floors.iter().map(|(_, floor)| *floor).fold(watching.position, Version::max);
            self.state = State::Unwatched { cause: Cause::Expired(reached), listing: Listing::None };
            // Without the pause, a kind that can be listed and not watched would be listed in a tight loop.
            return self.wait(if keeps_failing { pause.max(HEALTHY_WATCH) } else { pause }, out);
        }
        self.resume(pause, out);
        if error.is_some() {
            self.report(error, out);
        }
    }

    fn start_over(&mut self, out: &mut Vec<Output>) {
        self.served = Ranges::default();
        out.push(Output::Emit(Item::Reset));
        self.stop(out);
    }

    fn stop(&mut self, out: &mut Vec<Output>) {
        self.state = State::Idle;
        self.list_retry.reset();
        out.extend([Output::StopWatching, Output::StopListing, begin(Ranges::default())]);
        self.report(None, out);
    }

    fn watch_from(&mut self, position: Version, out: &mut Vec<Output>) {
        let (floors, listing) = Default::default();
        let watching = Watching {
            position,
            opened: None,
            is_filtered: false,
            retry: RETRY,
            floors,
            census: None,
            listing,
        };
        self.state = State::Watching(watching.into());
        self.resume(Duration::ZERO, out);
    }

    fn resume(&mut self, pause: Duration, out: &mut Vec<Output>) {
        if let State::Watching(watching) = &mut self.state {
            watching.opened = None;
            out.push(Output::Watch { hashes: self.wanted.merged(), after: watching.position, pause });
        }
    }

    fn list_what_is_missing(&mut self, now: Instant, out: &mut Vec<Output>) {
        match &self.state {
            State::Idle if !self.wanted.is_empty() => {
                self.state = State::Unwatched { cause: Cause::Start(now), listing: Listing::None };
                self.start_list(out);
            }
            State::Watching(watching)
                if matches!(watching.listing, Listing::None) && self.served != self.wanted =>
            {
                self.start_list(out);
            }
            _ => {}
        }
    }

    fn start_list(&mut self, out: &mut Vec<Output>) {
        let mut fill = Fill {
            ranges: self.wanted.clone(),
            from: Version(0),
            missed: Vec::new(),
            uncounted: Some(Vec::new()),
        };
        let (method, oldest) = match &self.state {
            State::Idle => return,
            State::Unwatched { cause: Cause::Start(_), .. } => (Method::First, Version(0)),
            State::Unwatched { cause: Cause::Expired(reached), .. } => (Method::Newest, *reached),
            State::Watching(watching) => {
                (fill.ranges, fill.from) = (self.wanted.without(&self.served), watching.position);
                fill.uncounted.take_if(|_| watching.is_filtered);
                (watching.method_for(&fill.ranges), Version(0))
            }
        };
        if fill.ranges.is_empty() {
            self.list_retry.reset();
            return self.set_listing(Listing::None);
        }
        // A list that was merely cut off gets every other try as it was, since pages of the newest state cost far more.
        let failures = self.list_retry.failures();
        // The apiserver's minute can also run out before the first object.
        let is_cut_off = |error: &ApiError| method == Method::First && error.code == Some(504);
        let is_refusal =
            |error: &ApiError| error.is_refusal() && error.code >= Some(400) && !is_cut_off(error);
        let was_refused = self.trouble.as_ref().is_some_and(is_refusal);
        let method =
            if failures > 0 && (was_refused || failures.is_multiple_of(2)) { Method::Newest } else { method };
        out.extend([
            begin(fill.ranges.clone()),
            Output::List { method, hashes: fill.ranges.merged(), oldest },
        ]);
        self.set_listing(Listing::Running(fill));
    }

    fn wait(&mut self, pause: Duration, out: &mut Vec<Output>) {
        self.set_listing(Listing::Waiting);
        out.extend([begin(Ranges::default()), Output::Wait(pause)]);
    }

    fn listing(&mut self) -> Option<&mut Listing> {
        match &mut self.state {
            State::Idle => None,
            State::Unwatched { listing, .. } => Some(listing),
            State::Watching(watching) => Some(&mut watching.listing),
        }
    }

    fn set_listing(&mut self, next: Listing) {
        if let Some(listing) = self.listing() {
            *listing = next;
        }
    }

    fn report(&mut self, trouble: Option<ApiError>, out: &mut Vec<Output>) {
        if self.trouble != trouble {
            self.trouble.clone_from(&trouble);
            out.push(Output::Emit(Item::Trouble(trouble)));
        }
    }
}

impl Watching {
    fn method_for(&self, gained: &Ranges) -> Method {
        let singly = |census: &Census| {
            let gained = Some(gained.merged()).filter(|gained| gained.names.is_empty())?;
            let namespaces = census.population.worth_listing_singly(&gained.homes.union(&gained.notable))?;
            Some(Method::Singly(namespaces, self.position, census.sent))
        };
        self.census
            .as_ref()
            .filter(|census| census.version <= self.position)
            .and_then(singly)
            .unwrap_or(Method::Newest)
    }
}

fn begin(ranges: Ranges) -> Output {
    Output::Emit(Item::Snapshot(Piece::Begin(ranges)))
}
