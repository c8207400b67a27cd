//! A feed between a modelled apiserver, with relays that lag, and a subscriber that keeps what it is sent, under seeded misfortune.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, hash_name};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use super::census::Population;
use super::messages::{Input, Listed, Method, Output};
use super::step::Feed;
use crate::api::{ApiError, Encoded, EventType, Header, Object};
use crate::kind::Name;
use crate::ranges::{Hashes, Ranges};
use crate::seam::{Event, Item, Piece};
use crate::version::Version;

const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];
const NAMES: [&str; 2] = ["0", "1"];
/// What each reader goes by.
const UNITS: [&[&str]; 3] = [&NAMESPACES, &NAMESPACES, &NAMES];
const READERS: usize = UNITS.len();

/// Namespace and name.
type Key = (Name, Name);
type Objects = BTreeMap<Key, Version>;

fn hashes<'a>(namespaces: impl IntoIterator<Item = &'a str>) -> RangeSet {
    namespaces.into_iter().filter_map(|name| HashRange::new(hash_name(name), hash_name(name))).collect()
}

/// No name is also a namespace.
fn is_in(key: &Key, ranges: &RangeSet) -> bool {
    ranges.contains(hash_name(&key.0)) || ranges.contains(hash_name(&key.1))
}

fn is_asked(key: &Key, hashes: &Hashes) -> bool {
    hashes.contains(object(key.clone(), Version(0)).header.place())
}

fn object((namespace, name): Key, version: Version) -> Object {
    Object::copy_of(&Header::new(namespace, name, version), Encoded::Bare(b""))
}

fn key_of(object: &Object) -> Key {
    (object.header.namespace.clone(), object.header.name.clone())
}

/// Every change there has been. The first has version 1.
#[derive(Default)]
struct Server(Vec<(EventType, Key)>);

impl Server {
    fn newest(&self) -> Version {
        Version(self.0.len() as u64)
    }

    fn at(&self, version: Version) -> Objects {
        let mut objects = Objects::new();
        for (version, (what, key)) in (1..=version.0).zip(&self.0) {
            match what {
                EventType::Deleted => objects.remove(key),
                _ => objects.insert(key.clone(), Version(version)),
            };
        }
        objects
    }
}

#[derive(Default)]
struct Subscriber {
    objects: [Objects; READERS],
    /// By reader and namespace or name, the version that it has reached.
    served: [BTreeMap<&'static str, Version>; READERS],
    awaited: Ranges,
    pieces: Objects,
}

impl Subscriber {
    fn take(&mut self, item: Item) {
        match item {
            Item::Snapshot(Piece::Begin(ranges)) => (self.awaited, self.pieces) = (ranges, Objects::new()),
            Item::Snapshot(Piece::Narrowed(ranges)) => {
                assert!(ranges.without(&self.awaited).is_empty());
                self.awaited = ranges;
            }
            Item::Snapshot(Piece::Object(object)) => {
                self.pieces.extend([(key_of(&object), object.header.version)])
            }
            Item::Snapshot(Piece::End(snapshot)) => {
                assert_eq!(snapshot.ranges, self.awaited);
                let reached =
                    snapshot.newer.last().map_or(snapshot.version, |event| event.object.header.version);
                for (reader, units) in UNITS.iter().enumerate() {
                    let ranges = snapshot.ranges.of(reader);
                    self.objects[reader].retain(|key, _| !is_in(key, &ranges));
                    self.objects[reader]
                        .extend(self.pieces.clone().into_iter().filter(|(key, _)| is_in(key, &ranges)));
                    let covered = units.iter().copied().filter(|name| ranges.contains(hash_name(name)));
                    self.served[reader].extend(covered.map(|name| (name, reached)));
                }
                snapshot.newer.into_iter().for_each(|event| self.apply(event));
            }
            Item::Event(event) => {
                self.advance(event.object.header.version);
                self.apply(event);
            }
            Item::Progress(version) => self.advance(version),
            Item::Narrowed(ranges) => {
                for reader in 0..READERS {
                    self.objects[reader].retain(|key, _| is_in(key, &ranges.of(reader)));
                    self.served[reader].retain(|name, _| ranges.of(reader).contains(hash_name(name)));
                }
            }
            Item::Reset => (self.objects, self.served) = Default::default(),
            Item::Trouble(_) | Item::Snapshot(Piece::Others) => {}
        }
    }

    fn advance(&mut self, position: Version) {
        self.served.iter_mut().flatten().for_each(|(_, reached)| *reached = position.max(*reached));
    }

    /// It compares no versions, so an event that came twice or late would show.
    fn apply(&mut self, Event { what, object, readers }: Event) {
        for objects in (0..READERS).filter(|reader| readers.contains(*reader)) {
            let before = match what {
                EventType::Deleted => self.objects[objects].remove(&key_of(&object)),
                _ => self.objects[objects].insert(key_of(&object), object.header.version),
            };
            assert_eq!(before.is_none(), what == EventType::Added, "{what:?} {:?}", object.header);
        }
    }
}

struct Watch {
    position: Version,
    is_open: bool,
    /// A relay's has only these.
    hashes: Option<Hashes>,
}

struct Model {
    rng: StdRng,
    now: Instant,
    server: Server,
    feed: Feed,
    subscriber: Subscriber,
    wanted: Ranges,
    /// What the list or wait under way has yet to tell the feed.
    listing: VecDeque<Input>,
    watch: Option<Watch>,
    /// How often a relay answers in the apiserver's place.
    relayed: f64,
    /// How many lists were: first, by a relay, singly, newest.
    methods: [usize; 4],
}

impl Model {
    fn new(seed: u64) -> Self {
        let now = Instant::now();
        Self {
            rng: StdRng::seed_from_u64(seed),
            now,
            server: Server::default(),
            feed: Feed::new(Ranges::default(), None, now, &mut Vec::new()),
            subscriber: Subscriber::default(),
            wanted: Ranges::default(),
            relayed: [0.0, 0.2, 0.9][seed as usize % 3],
            listing: VecDeque::new(),
            watch: None,
            methods: [0; 4],
        }
    }

    fn tell(&mut self, input: Input) {
        let mut outputs = Vec::new();
        self.feed.step(input, self.now, &mut outputs);
        let mut opens = false;
        for output in outputs {
            match output {
                Output::Emit(item) => self.subscriber.take(item),
                Output::List { method, hashes, oldest } => self.listing = self.answer(method, hashes, oldest),
                Output::Wait(_) => self.listing = [Input::WaitOver].into(),
                Output::StopListing => self.listing.clear(),
                Output::Watch { after, hashes, .. } => {
                    opens = self.rng.random_bool(self.relayed);
                    self.watch =
                        Some(Watch { position: after, is_open: opens, hashes: opens.then_some(hashes) });
                }
                Output::StopWatching => self.watch = None,
            }
        }
        if opens {
            self.tell(Input::WatchOpened { is_filtered: true });
        }
    }

    fn answer(&mut self, method: Method, asked: Hashes, oldest: Version) -> VecDeque<Input> {
        let (newest, is_relayed) = (self.server.newest(), self.rng.random_bool(self.relayed));
        let mut from = |oldest: Version| Version(self.rng.random_range(oldest.0..=newest.0));
        let (serial, version, only) = match method {
            _ if is_relayed => (1, from(oldest), Some(asked.clone())),
            Method::First => (0, from(Version(0)), None),
            Method::Singly(names, version, _) => {
                (2, version, Some(Hashes::of_homes(hashes(names.iter().map(Name::as_str)))))
            }
            Method::Newest => (3, newest, None),
        };
        self.methods[serial] += 1;
        let objects = self.server.at(version);
        // A large namespace that nobody wants makes listing singly worthwhile.
        let mut population = Population::default();
        (0..1100).for_each(|_| population.note(EventType::Added, &"ballast".into()));
        objects.keys().for_each(|(namespace, _)| population.note(EventType::Added, namespace));
        let end = Listed { version, sent: None, population: only.is_none().then_some(population) };
        let listed = only.unwrap_or(asked);
        let objects = objects.into_iter().filter(|(key, _)| is_asked(key, &listed));
        objects
            .map(|(key, version)| Input::Listed(object(key, version)))
            .chain([Input::ListEnded(Ok(end))])
            .collect()
    }

    fn advance_list(&mut self) -> bool {
        self.listing.pop_front().map(|input| self.tell(input)).is_some()
    }

    fn advance_watch(&mut self) -> bool {
        let input = match &mut self.watch {
            Some(Watch { is_open: is_open @ false, .. }) => {
                *is_open = true;
                Input::WatchOpened { is_filtered: false }
            }
            Some(Watch { position, hashes, .. }) if *position < self.server.newest() => {
                let (what, key) = self.server.0[position.0 as usize].clone();
                position.0 += 1;
                match hashes.as_ref().is_none_or(|hashes| is_asked(&key, hashes)) {
                    true => Input::Watched(what, object(key, *position)),
                    false => Input::Progress(*position),
                }
            }
            _ => return false,
        };
        self.tell(input);
        true
    }

    fn change_an_object(&mut self) {
        let key: Key =
            (NAMESPACES[self.rng.random_range(0..4)].into(), self.rng.random_range(0..2).to_string().into());
        let what = match self.server.at(self.server.newest()).contains_key(&key) {
            false => EventType::Added,
            true if self.rng.random_bool(0.5) => EventType::Modified,
            true => EventType::Deleted,
        };
        self.server.0.push((what, key));
    }

    fn change_what_is_wanted(&mut self) {
        // Seldom by name, since that rules out listing singly.
        let some = |units: &[&str]| {
            let (is_by_name, mut picks) = (units == NAMES, |chance| self.rng.random_bool(chance));
            let picked = hashes(units.iter().copied().filter(|_| picks(if is_by_name { 0.15 } else { 0.4 })));
            if is_by_name { Hashes::of_names(picked) } else { Hashes::of_homes(picked) }
        };
        self.wanted = UNITS.into_iter().map(some).collect();
        self.tell(Input::Wanted(self.wanted.clone()));
    }

    fn an_error(&mut self) -> ApiError {
        match self.rng.random_range(0..4) {
            0 => ApiError::timed_out(),
            serial => ApiError::new([410, 429, 500][serial - 1], "", ""),
        }
    }

    fn do_anything(&mut self) {
        self.now += Duration::from_millis(self.rng.random_range(0..400));
        match self.rng.random_range(0..100) {
            0..20 => self.change_an_object(),
            20..55 => drop(self.advance_list()),
            55..77 => drop(self.advance_watch()),
            77..80 => self.tell(Input::WatchMoves),
            80..88 => self.change_what_is_wanted(),
            88..94 if self.watch.take().is_some() => {
                let error = self.rng.random_bool(0.7).then(|| self.an_error());
                self.tell(Input::WatchEnded(error));
            }
            94..99 if matches!(self.listing.back(), Some(Input::ListEnded(_))) => {
                self.listing = [Input::ListEnded(Err(self.an_error()))].into();
            }
            99 => {
                self.server.0.truncate(self.rng.random_range(0..=self.server.0.len()));
                self.tell(Input::Restored);
            }
            _ => {}
        }
    }

    /// Each served namespace is exactly as it was at the version that it has reached.
    fn check(&self) {
        let Subscriber { objects, served, .. } = &self.subscriber;
        for reader in 0..READERS {
            let mut expected = Objects::new();
            for (namespace, reached) in &served[reader] {
                assert!(self.wanted.of(reader).contains(hash_name(namespace)));
                expected.extend(
                    self.server
                        .at(*reached)
                        .into_iter()
                        .filter(|(key, _)| key.0 == *namespace || key.1 == *namespace),
                );
            }
            assert_eq!(objects[reader], expected);
        }
    }
}

#[test]
fn under_any_lists_events_cuts_expiries_sources_and_range_changes_the_subscriber_ends_equal_to_the_server() {
    let mut methods = [0; 4];
    for seed in 0..600 {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for _ in 0..150 {
            model.do_anything();
            model.check();
        }
        while model.advance_list() || model.advance_watch() {}
        for reader in 0..READERS {
            let mut expected = model.server.at(model.server.newest());
            expected.retain(|key, _| is_in(key, &model.wanted.of(reader)));
            assert_eq!(model.subscriber.objects[reader], expected);
        }
        methods.iter_mut().zip(model.methods).for_each(|(total, count)| *total += count);
    }
    assert!(methods.iter().all(|count| *count > 100), "{methods:?}");
}

#[test]
fn a_subscriber_that_has_a_version_gets_no_snapshot() {
    let (wanted, mut outputs) = (Ranges::everything(), Vec::new());
    Feed::new(wanted, Some(Version(7)), Instant::now(), &mut outputs);
    assert!(matches!(outputs[..], [Output::Watch { after: Version(7), .. }]));
}
