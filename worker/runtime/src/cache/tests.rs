use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_feeds::{Encoded, Glance, Kind, Version};
use bulkhead_model::ranges::RangeSet;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::store::News;
use super::*;
use crate::bench::Nobody;
use crate::object::{Labels, Meta, Selector, Uid, View};

#[derive(Deserialize)]
struct Thing {
    metadata: Meta,
    #[serde(default)]
    selector: Selector,
}

impl View for Thing {
    const KIND: Kind = Kind::namespaced("", "v1", "Thing", "things");
    const INDEX_LABELS: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn selector(&self) -> Option<&Selector> {
        Some(&self.selector)
    }
}

/// One state of one object.
#[derive(Clone, Copy, Debug, PartialEq)]
struct State {
    name: u8,
    uid: u64,
    version: u64,
}

impl State {
    fn json(self) -> Vec<u8> {
        let metadata = json!({
            "namespace": "shop",
            "name": self.name.to_string(),
            "uid": self.uid.to_string(),
            "resourceVersion": self.version.to_string(),
        });
        json!({"kind": "Thing", "metadata": metadata}).to_string().into_bytes()
    }

    fn stored(self) -> Stored {
        Source::of::<Thing>().decode(&Default::default(), Encoded::Bare(&self.json())).unwrap()
    }

    fn uid(self) -> Uid {
        self.uid.to_string().as_str().into()
    }
}

/// What the apiserver has sent and the worker has yet to take in.
enum Reply {
    Written(State),
    Deleted(State),
    Listed(Vec<State>, u64, Instant),
}

/// An apiserver whose replies arrive in any order, and whose watch lags.
struct Simulation {
    cache: Cache,
    view: Arc<CachedView>,
    stored: BTreeMap<u8, State>,
    /// Every change in order, and whether it was a deletion.
    log: Vec<(State, bool)>,
    watched: usize,
    replies: Vec<Reply>,
    /// By name, the version that the cache must never fall behind again.
    known: BTreeMap<u8, u64>,
}

impl Simulation {
    fn new() -> Self {
        let mut views = Views::default();
        let view = views.declare(Source::of::<Thing>());
        view.change_synced(|_| RangeSet::everything());
        Self {
            cache: Cache::new(views, Arc::new(Nobody)),
            view,
            stored: BTreeMap::new(),
            log: Vec::new(),
            watched: 0,
            replies: Vec::new(),
            known: BTreeMap::new(),
        }
    }

    fn partition(&self) -> Arc<Partition> {
        self.cache.partition(self.view.home_of("shop", "").as_ref())
    }

    fn cached(&self, name: u8) -> Option<u64> {
        Some(self.cache.newest(Thing::KIND, "shop", &name.to_string())?.metadata().version.0)
    }

    fn change(&mut self, name: u8, deletes: bool, is_ours: bool) {
        let version = self.log.len() as u64 + 1;
        let before = self.stored.remove(&name);
        let state = State { name, uid: before.map_or(version, |before| before.uid), version };
        let deletes = deletes && before.is_some();
        self.log.push((state, deletes));
        self.stored.extend((!deletes).then_some((name, state)));
        // A controller deletes only what it has seen.
        let is_seen = self
            .cache
            .newest(Thing::KIND, "shop", &name.to_string())
            .is_some_and(|seen| seen.metadata().uid == state.uid());
        match deletes {
            true if is_ours && is_seen => self.replies.push(Reply::Deleted(state)),
            false if is_ours => self.replies.push(Reply::Written(state)),
            _ => {}
        }
    }

    fn deliver_event(&mut self) {
        let Some(&(state, deleted)) = self.log.get(self.watched) else { return };
        self.watched += 1;
        let json = state.json();
        let header = serde_json::from_slice::<Glance>(&json).unwrap().metadata;
        let news = if deleted { News::Gone(state.uid()) } else { News::Present(state.stored()) };
        self.cache.observe(&self.view, self.partition(), &header, news);
        self.learn(state.name, state.version);
    }

    fn deliver_reply(&mut self, at: usize) {
        match self.replies.swap_remove(at) {
            Reply::Written(state) => {
                self.cache.absorb(
                    Thing::KIND,
                    &serde_json::from_slice(&state.json()).unwrap(),
                    &state.json(),
                );
                self.learn(state.name, state.version);
            }
            Reply::Deleted(state) => {
                self.cache.bury(Thing::KIND, "shop", &state.name.to_string(), &state.uid());
                self.learn(state.name, state.version);
            }
            Reply::Listed(states, version, sent) => {
                let listed =
                    states.iter().map(|state| (state.name.to_string().into(), state.stored())).collect();
                self.cache.confirm(&self.view, &self.partition(), listed, Version(version), sent);
                (0..NAMES).for_each(|name| self.learn(name, version));
            }
        }
    }

    fn learn(&mut self, name: u8, version: u64) {
        let known = self.known.entry(name).or_default();
        *known = version.max(*known);
    }

    /// Each cached state, or absence, was true at or after the newest thing that the worker was told.
    fn assert_not_behind(&self, seed: u64) {
        for (&name, &known) in &self.known {
            let history = self.log.iter().filter(|(state, _)| state.name == name);
            let (past, future): (Vec<_>, Vec<_>) = history.partition(|(state, _)| state.version <= known);
            let as_cached = |(state, deleted): &&(State, bool)| (!deleted).then_some(state.version);
            let mut allowed = vec![past.last().and_then(as_cached)];
            allowed.extend(future.iter().map(as_cached));
            assert!(
                allowed.contains(&self.cached(name)),
                "seed {seed}: {name} is {:?}, not in {allowed:?}",
                self.cached(name)
            );
        }
    }
}

const NAMES: u8 = 3;

#[tokio::test(start_paused = true)]
async fn the_cache_never_goes_back_in_time_and_ends_up_right() {
    for seed in 0..300 {
        let (mut rng, mut simulation) = (StdRng::seed_from_u64(seed), Simulation::new());
        for _ in 0..80 {
            tokio::time::advance(std::time::Duration::from_millis(1)).await;
            match rng.random_range(0..10) {
                0..4 => {
                    simulation.change(rng.random_range(0..NAMES), rng.random_bool(0.4), rng.random_bool(0.7))
                }
                4..6 => simulation.deliver_event(),
                6 => {
                    let states = simulation.stored.values().copied().collect();
                    simulation.replies.push(Reply::Listed(
                        states,
                        simulation.log.len() as u64,
                        Instant::now(),
                    ));
                }
                _ if simulation.replies.is_empty() => {}
                _ => simulation.deliver_reply(rng.random_range(0..simulation.replies.len())),
            }
            simulation.assert_not_behind(seed);
        }
        (0..simulation.log.len()).for_each(|_| simulation.deliver_event());
        (0..simulation.replies.len()).for_each(|_| simulation.deliver_reply(0));
        for name in 0..NAMES {
            assert_eq!(
                simulation.cached(name),
                simulation.stored.get(&name).map(|state| state.version),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn indexes_find_what_a_scan_finds() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut labels = || -> Labels {
        ["a", "b", "c"]
            .into_iter()
            .filter_map(|key| Some((key, *["x", "y"].get(rng.random_range(0..3))?)))
            .collect()
    };
    let mut table = Table::default();
    for version in 1..500 {
        let name = (version * 7 % 23).to_string();
        let metadata = Meta {
            name: name.as_str().into(),
            version: Version(version),
            labels: labels(),
            ..Meta::default()
        };
        match version % 5 {
            0 => table.observe_deletion(&name, &metadata.uid, metadata.version),
            _ => table.observe(&name, Arc::new(Thing { metadata, selector: labels().into() })),
        };
        let names = |objects: Vec<&Stored>| {
            objects.iter().map(|object| object.metadata().name.clone()).collect::<Vec<_>>()
        };
        let wanted = labels();
        let selector = Selector::from(wanted.clone());
        assert_eq!(names(table.selected(&selector, true)), names(table.selected(&selector, false)));
        let scanned =
            table.objects().filter(|object| object.label_selector().unwrap().matches(&wanted)).collect();
        assert_eq!(names(table.selecting(&wanted)), names(scanned));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_list_sent_after_a_gain_and_after_a_doubt_confirms() {
    let tick = || tokio::time::advance(std::time::Duration::from_millis(1));
    let (mut table, early) = (Table::default(), Instant::now());
    tick().await;
    let gained = Instant::now();
    table.mark_listed(Some(early));
    assert!(!table.is_confirmed(gained));
    table.mark_listed(Some(gained));
    assert!(table.is_confirmed(gained));
    table.doubt("shop", "");
    assert_eq!(table.few_doubts(gained), None);
    assert!(!table.is_confirmed(gained));
    tick().await;
    table.mark_listed(Some(Instant::now()));
    assert!(table.is_confirmed(gained));
}

#[tokio::test(start_paused = true)]
async fn a_doubt_about_one_object_ends_when_that_one_is_read() {
    let (mut table, gained) = (Table::default(), Instant::now());
    table.mark_listed(Some(gained));
    table.doubt("shop", "web");
    table.settle("shop", "web", gained);
    assert_eq!(table.few_doubts(gained), Some(vec![("shop".into(), "web".into())]));
    tokio::time::advance(std::time::Duration::from_millis(1)).await;
    table.settle("shop", "other", Instant::now());
    assert!(!table.is_confirmed(gained));
    table.settle("shop", "web", Instant::now());
    assert!(table.is_confirmed(gained));
}

#[test]
fn a_later_list_replaces_an_object_that_a_restore_has_taken_back() {
    let (mut table, at) = (Table::default(), |version| State { name: 0, uid: 1, version }.stored());
    table.observe("0", at(50));
    let deltas = table.merge_list([("0".into(), at(10))].into(), Version(1000), None);
    assert_eq!((deltas.len(), table.get("0").unwrap().metadata().version), (1, Version(10)));
}
