use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{
    ApiError, Encoded, Event, EventType, Hashes, Header, Item, Name, Object, Piece, Snapshot, Version,
};
use bulkhead_model::shard::{HashRange, hash_name};
use bulkhead_proto::relay::Stage;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use super::mirror::{Cursor, End, Mirror};

const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];

/// By namespace. Each has one object at most, of its own name.
type Objects = BTreeMap<Name, Version>;

fn object(namespace: &str, version: Version, bytes: &[u8]) -> Object {
    Object::copy_of(&Header::new(namespace, namespace, version), Encoded::Bare(bytes))
}

fn event(what: EventType, object: Object) -> Item {
    Item::Event(Event { what, object, readers: Default::default() })
}

fn relist(mirror: &mut Mirror, objects: &Objects, version: Version, now: Instant) {
    let objects = objects.iter().map(|(namespace, version)| Piece::Object(object(namespace, *version, b"")));
    let end = Piece::End(Snapshot { ranges: Default::default(), version, sent: None, newer: Vec::new() });
    objects.chain([end]).for_each(|piece| mirror.take(Item::Snapshot(piece), now));
}

/// A worker that compares no versions, so that an event which came twice, late or never would show.
#[derive(Default)]
struct Reader {
    hashes: Hashes,
    objects: Objects,
    position: Option<Version>,
    cursor: Option<Cursor>,
}

impl Reader {
    fn list(&mut self, mirror: &Mirror) {
        let list = mirror.list(&self.hashes);
        let list = list.lock();
        let Some(End::At(version)) = list.end else { panic!("the mirror has been listed") };
        self.objects = list
            .objects
            .iter()
            .map(|it| (it.object.header.namespace.clone(), it.object.header.version))
            .collect();
        self.position = Some(version);
    }

    /// Returns whether the watch has expired.
    fn read(&mut self, mirror: &Mirror, most_bytes: usize) -> bool {
        let Some(position) = self.position else {
            self.list(mirror);
            return false;
        };
        self.cursor = self.cursor.take().or_else(|| mirror.cursor(position));
        let Some(batch) =
            self.cursor.as_mut().and_then(|cursor| mirror.read(cursor, &self.hashes, most_bytes))
        else {
            (self.position, self.cursor) = (None, None);
            return true;
        };
        for (what, object) in batch.events {
            let before = match what {
                EventType::Deleted => self.objects.remove(&object.header.namespace),
                _ => self.objects.insert(object.header.namespace.clone(), object.header.version),
            };
            assert_eq!(before.is_none(), what == EventType::Added);
        }
        self.position = Some(position.max(batch.position));
        false
    }
}

#[test]
fn a_reader_that_goes_between_lagging_mirrors_always_has_the_state_at_its_position() {
    let (mut expiries, mut starts_ahead) = (0, 0);
    for seed in 0..200 {
        println!("seed {seed}");
        let (mut rng, mut now) = (StdRng::seed_from_u64(seed), Instant::now());
        let (mut states, mut changes) = (vec![Objects::new()], Vec::new());
        let (mut mirrors, mut used) = ([Mirror::default(), Mirror::default()], 0);
        mirrors.iter_mut().for_each(|mirror| relist(mirror, &states[0], Version(0), now));
        let only = |names: &[&str]| names.iter().map(|name| HashRange::single(hash_name(name))).collect();
        let (homes, names) = NAMESPACES[..2].split_at(seed as usize % 3);
        let hashes = Hashes { homes: only(homes), names: only(names), ..Hashes::default() };
        let mut reader = Reader { hashes, ..Reader::default() };
        for _ in 0..300 {
            now += Duration::from_secs(rng.random_range(0..4));
            let mirror = &mut mirrors[rng.random_range(0..2)];
            match rng.random_range(0..100) {
                0..15 => {
                    let (namespace, version) =
                        (NAMESPACES[rng.random_range(0..4)], Version(states.len() as u64));
                    let mut state = states[states.len() - 1].clone();
                    let what = match state.insert(namespace.into(), version) {
                        None => EventType::Added,
                        Some(_) if rng.random_bool(0.5) => EventType::Modified,
                        Some(_) => EventType::Deleted,
                    };
                    state.retain(|name, _| what != EventType::Deleted || name != namespace);
                    states.push(state);
                    changes.push((what, object(namespace, version, b"")));
                }
                15..65 => {
                    let next = changes.get(mirror.position().unwrap().0 as usize).cloned();
                    next.into_iter().for_each(|(what, object)| mirror.take(event(what, object), now));
                }
                65 => relist(mirror, &states[changes.len()], Version(changes.len() as u64), now),
                66..75 => {
                    (used, reader.cursor) = (1 - used, None);
                    starts_ahead += usize::from(reader.position > mirrors[used].position());
                }
                _ => expiries += usize::from(reader.read(&mirrors[used], rng.random_range(1..400))),
            }
            if let Some(position) = reader.position {
                let mut expected = states[position.0 as usize].clone();
                expected.retain(|namespace, _| NAMESPACES[..2].contains(&namespace.as_str()));
                assert_eq!(reader.objects, expected);
            }
        }
    }
    assert!(expiries > 100 && starts_ahead > 100, "{expiries} and {starts_ahead}");
}

#[test]
fn a_watch_that_does_not_read_is_left_behind_and_holds_no_memory() {
    let (mut mirror, now, all) = (Mirror::default(), Instant::now(), Hashes::everything());
    relist(&mut mirror, &Objects::new(), Version(0), now);
    let (mut slow, mut quick) = (mirror.cursor(Version(0)).unwrap(), mirror.cursor(Version(0)).unwrap());
    for version in 1..=40 {
        mirror.take(event(EventType::Modified, object("a", Version(version), &vec![0; 1 << 20])), now);
        assert_eq!(mirror.read(&mut quick, &all, usize::MAX).unwrap().events.len(), 1);
    }
    assert!(mirror.read(&mut slow, &all, usize::MAX).is_none());
    assert!(mirror.weight().1 < 10 << 20);
}

#[test]
fn a_reset_ends_every_watch() {
    let (mut mirror, now) = (Mirror::default(), Instant::now());
    relist(&mut mirror, &Objects::new(), Version(5), now);
    let mut cursor = mirror.cursor(Version(5)).unwrap();
    mirror.take(Item::Reset, now);
    assert_eq!(mirror.stage(now), Stage::Listing);
    relist(&mut mirror, &Objects::new(), Version(5), now);
    assert!(mirror.read(&mut cursor, &Hashes::everything(), 1).is_none());
}

#[test]
fn only_a_listed_topic_rides_out_brief_trouble() {
    let (mut mirror, now) = (Mirror::default(), Instant::now());
    mirror.take(Item::Trouble(Some(ApiError::default())), now);
    assert_eq!(mirror.stage(now), Stage::Refused);
    relist(&mut mirror, &Objects::new(), Version(5), now);
    assert_eq!(
        [now, now + Duration::from_secs(1)].map(|time| mirror.stage(time)),
        [Stage::Listed, Stage::Refused]
    );
}

/// The list shows life for some seconds, and then breaks off.
fn cut_list(mirror: &mut Mirror, now: &mut Instant, seconds: u64, has_objects: bool) -> Stage {
    for _ in 0..seconds {
        *now += Duration::from_secs(1);
        let piece = if has_objects { Piece::Object(object("a", Version(1), b"")) } else { Piece::Others };
        mirror.take(Item::Snapshot(piece), *now);
    }
    mirror.take(Item::Snapshot(Piece::Begin(Default::default())), *now);
    mirror.take(Item::Trouble(Some(ApiError::default())), *now);
    mirror.stage(*now)
}

#[test]
fn workers_wait_through_two_long_first_lists_that_are_cut_off() {
    for has_objects in [true, false] {
        let (mut mirror, mut now) = (Mirror::default(), Instant::now());
        let stages = [60; 3].map(|seconds| cut_list(&mut mirror, &mut now, seconds, has_objects));
        assert_eq!(stages, [Stage::Listing, Stage::Listing, Stage::Refused]);
    }
}

#[test]
fn workers_wait_neither_for_a_short_list_that_failed_nor_for_one_that_does_not_go_on() {
    assert_eq!(cut_list(&mut Mirror::default(), &mut Instant::now(), 2, true), Stage::Refused);
    let (mut mirror, mut now) = (Mirror::default(), Instant::now());
    cut_list(&mut mirror, &mut now, 60, true);
    assert_eq!(mirror.stage(now + Duration::from_secs(10)), Stage::Refused);
}

#[test]
fn a_topic_is_not_offered_while_a_long_list_replaces_its_expired_watch() {
    let (mut mirror, now) = (Mirror::default(), Instant::now());
    let later = now + Duration::from_secs(1);
    relist(&mut mirror, &Objects::new(), Version(5), now);
    mirror.take(Item::Snapshot(Piece::Begin(Default::default())), now);
    assert_eq!(mirror.stage(later), Stage::Refused);
    relist(&mut mirror, &Objects::new(), Version(9), later);
    assert_eq!(mirror.stage(later), Stage::Listed);
}

#[test]
fn a_duty_gets_an_object_from_its_first_notable_version_to_its_end() {
    let (mut mirror, now) = (Mirror::default(), Instant::now());
    relist(&mut mirror, &Objects::new(), Version(1), now);
    let hashes = Hashes::of_notable(Hashes::everything().homes);
    let mut cursor = mirror.cursor(Version(1)).unwrap();
    let mut listed = Vec::new();
    let (added, modified, deleted) = (EventType::Added, EventType::Modified, EventType::Deleted);
    let life = [(added, true), (modified, false), (modified, true), (deleted, true), (added, true)];
    for (version, (what, is_ordinary)) in (2..).zip(life) {
        let mut object = object("a", Version(version), b"");
        object.header.is_ordinary = is_ordinary;
        mirror.take(event(what, object), now);
        listed.push(mirror.list(&hashes).lock().objects.len());
    }
    let events = mirror.read(&mut cursor, &hashes, usize::MAX).unwrap().events;
    assert_eq!(Vec::from_iter(events.iter().map(|(_, object)| object.header.version.0)), [3, 4, 5]);
    assert_eq!(listed, [0, 1, 1, 0, 0]);
}

#[test]
fn a_heartbeat_goes_only_to_those_who_ask_for_it_by_name() {
    let received = |has_heartbeats, hashes: Hashes| {
        let (mut mirror, now) = (Mirror::new(has_heartbeats), Instant::now());
        relist(&mut mirror, &Objects::new(), Version(7), now);
        let mut cursor = mirror.cursor(Version(7)).unwrap();
        let (added, modified, deleted) = (EventType::Added, EventType::Modified, EventType::Deleted);
        let life = [(added, "x"), (modified, "x"), (modified, "x"), (modified, "y"), (deleted, "y")];
        for (version, (what, owner)) in (8..).zip(life) {
            let json = format!(r#"{{"resourceVersion":"{version}","owner":"{owner}"}}"#);
            mirror.take(event(what, object("a", Version(version), json.as_bytes())), now);
        }
        let events = mirror.read(&mut cursor, &hashes, usize::MAX).unwrap().events;
        Vec::from_iter(events.iter().map(|(_, object)| object.header.version.0))
    };
    assert_eq!(received(true, Hashes::everything()), [8, 11, 12]);
    assert_eq!(received(true, Hashes::of_names(Hashes::everything().homes)), [8, 9, 10, 11, 12]);
    assert_eq!(received(false, Hashes::everything()), [8, 9, 10, 11, 12]);
}

#[test]
fn listing_again_copies_only_what_has_changed() {
    let (mut mirror, now) = (Mirror::default(), Instant::now());
    let [before, after] = [2, 3].map(|newest| {
        let objects = [("a".into(), Version(1)), ("b".into(), Version(newest))].into();
        relist(&mut mirror, &objects, Version(newest), now);
        let mut listed = mirror.list(&Hashes::everything()).lock().objects.clone();
        listed.sort_by_key(|it| it.object.header.version);
        listed
    });
    assert_eq!([0, 1].map(|at| Arc::ptr_eq(&before[at].object, &after[at].object)), [true, false]);
}
