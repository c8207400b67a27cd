//! One topic's objects and recent events, without input or output.
//!
//! Watches share the one log and each have only a place in it, so a slow worker costs no memory and delays nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Event, EventType, Hashes, Header, Item, Object, Piece, Snapshot, Version};
use bulkhead_proto::relay::Stage;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::headway::Headway;
use super::shelf::{Placed, Shelf};

/// The log holds this much, or half the size of the objects if that is more: a worker needs the events that come while
/// it reads a list.
const LOG_BYTES: usize = 8 << 20;
const LOG_AGE: Duration = Duration::from_secs(60);

/// A watch that merely has to be resumed is back sooner.
const BRIEF_TROUBLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Mirror {
    /// Whether the topic is [timed](bulkhead_feeds::Topic::is_timed).
    has_heartbeats: bool,
    /// `None` until the topic has been listed.
    position: Option<Version>,
    newest_event: Version,
    objects: Shelf,
    log: Log,
    draft: Arc<Mutex<Draft>>,
    /// The draft's objects, sorted as they come. Sorting a million at the end would silence the pulses, and send every
    /// worker to the apiserver for the same list.
    drafted: Shelf,
    headway: Headway,
    troubled_since: Option<Instant>,
    /// Its watch has expired, and what it has stands still until the new list ends.
    relisting_since: Option<Instant>,
}

/// A list that is coming in.
#[derive(Default)]
pub struct Draft {
    pub objects: Vec<Placed>,
    pub end: Option<End>,
}

#[derive(Clone, Copy)]
pub enum End {
    At(Version),
    Abandoned,
}

#[derive(Default)]
struct Log {
    /// It has every event after this version.
    start: Version,
    /// The serial number of the first entry.
    first: u64,
    entries: VecDeque<Entry>,
    bytes: usize,
}

struct Entry {
    what: EventType,
    placed: Placed,
    /// It shows nothing new but the version.
    is_heartbeat: bool,
    /// The mirror's, after this event. Unlike the versions of some servers' deletions, it never falls.
    position: Version,
    time: Instant,
}

/// A watch's place in the log.
pub struct Cursor {
    next: u64,
    /// Set if the watch began ahead of the mirror.
    skips_up_to: Option<Version>,
}

#[derive(Default)]
pub struct Batch {
    pub events: Vec<(EventType, Arc<Object>)>,
    pub witness: Option<Header>,
    pub position: Version,
}

impl Mirror {
    pub fn new(has_heartbeats: bool) -> Self {
        Self { has_heartbeats, ..Self::default() }
    }

    /// The feed must be of everything, for one reader.
    pub fn take(&mut self, item: Item, now: Instant) {
        match item {
            Item::Event(event) => self.apply(event, now),
            Item::Progress(version) => self.position = self.position.map(|position| position.max(version)),
            Item::Snapshot(Piece::Begin(_)) => {
                self.relisting_since = self.relisting_since.or(self.position.map(|_| now));
                self.headway.on_new_try();
                if !self.draft.lock().objects.is_empty() {
                    self.end_draft(End::Abandoned);
                }
            }
            Item::Snapshot(Piece::Object(object)) => {
                let listed = Placed::new(object);
                // So that listing again does not take twice the memory.
                let is_same = |known: &&Placed| {
                    (known.object.header.version, &known.object.bytes)
                        == (listed.object.header.version, &listed.object.bytes)
                };
                let listed = self.objects.version_of(&listed).filter(is_same).cloned().unwrap_or(listed);
                self.headway.on_sign_of_life(now);
                self.drafted.put(listed.clone());
                self.draft.lock().objects.push(listed);
            }
            Item::Snapshot(Piece::End(Snapshot { version, newer, .. })) => {
                self.clear();
                self.objects = self.end_draft(End::At(version));
                (self.position, self.log.start) = (Some(version), version);
                newer.into_iter().for_each(|event| self.apply(event, now));
            }
            Item::Reset => self.clear(),
            Item::Trouble(trouble) => {
                self.troubled_since = trouble.map(|_| self.troubled_since.unwrap_or(now))
            }
            Item::Snapshot(Piece::Others) => self.headway.on_sign_of_life(now),
            Item::Narrowed(_) | Item::Snapshot(Piece::Narrowed(_)) => {}
        }
    }

    fn apply(&mut self, Event { what, object, .. }: Event, now: Instant) {
        let (version, mut placed) = (object.header.version, Placed::new(object));
        let last = self.objects.version_of(&placed);
        // Whoever has had a notable version must learn what became of it.
        if last.is_some_and(|last| !last.place.is_ordinary) {
            (placed.place.is_ordinary, Arc::make_mut(&mut placed.object).header.is_ordinary) = (false, false);
        }
        let is_heartbeat = self.has_heartbeats
            && what == EventType::Modified
            && last.is_some_and(|last| placed.object.is_renewal_of(&last.object));
        let position = self.position.unwrap_or_default().max(version);
        (self.position, self.newest_event) = (Some(position), self.newest_event.max(version));
        match what {
            EventType::Deleted => self.objects.remove(&placed),
            _ => self.objects.put(placed.clone()),
        }
        self.log.bytes += placed.size();
        self.log.entries.push_back(Entry { what, placed, is_heartbeat, position, time: now });
        self.trim(now);
    }

    pub fn trim(&mut self, now: Instant) {
        let (log, most) = (&mut self.log, LOG_BYTES.max(self.objects.bytes() / 2));
        while let Some(old) = log.entries.pop_front_if(|old| log.bytes > most || now - old.time > LOG_AGE) {
            (log.start, log.first, log.bytes) = (old.position, log.first + 1, log.bytes - old.placed.size());
        }
    }

    fn clear(&mut self) {
        (self.relisting_since, self.headway) = Default::default();
        // Skipping a number leaves behind even the watches that had read everything.
        self.log = Log { first: self.log.end() + 1, ..Log::default() };
        (self.position, self.newest_event, self.objects) = Default::default();
    }

    fn end_draft(&mut self, end: End) -> Shelf {
        std::mem::take(&mut self.draft).lock().end = Some(end);
        std::mem::take(&mut self.drafted)
    }

    pub fn stage(&self, now: Instant) -> Stage {
        match (self.position, self.troubled_since.into_iter().chain(self.relisting_since).min()) {
            (None, None) => Stage::Listing,
            (None, Some(_)) if self.headway.is_worth_waiting(now) => Stage::Listing,
            (Some(_), since) if since.is_none_or(|since| now - since < BRIEF_TROUBLE) => Stage::Listed,
            _ => Stage::Refused,
        }
    }

    pub fn position(&self) -> Option<Version> {
        self.position
    }

    pub fn newest_event(&self) -> Version {
        self.newest_event
    }

    /// How many objects it has, and their size with the log's.
    pub fn weight(&self) -> (usize, usize) {
        (self.objects.count(), self.objects.bytes() + self.log.bytes)
    }

    /// It has ended already if the topic is listed. Else it is the relay's own list, which also has other hashes.
    pub fn list(&self, hashes: &Hashes) -> Arc<Mutex<Draft>> {
        let Some(position) = self.position else { return self.draft.clone() };
        Arc::new(Draft { objects: self.objects.select(hashes), end: Some(End::At(position)) }.into())
    }

    /// `None` if the log does not go back that far.
    pub fn cursor(&self, after: Version) -> Option<Cursor> {
        let position = self.position.filter(|_| after >= self.log.start)?;
        let had = self.log.entries.partition_point(|entry| entry.position <= after);
        Some(Cursor { next: self.log.first + had as u64, skips_up_to: (after > position).then_some(after) })
    }

    /// The next events, up to about `most_bytes`. `None` if the log has moved on without the cursor.
    pub fn read(&self, cursor: &mut Cursor, hashes: &Hashes, most_bytes: usize) -> Option<Batch> {
        let unread =
            self.log.entries.range(usize::try_from(cursor.next.checked_sub(self.log.first)?).ok()?..);
        let (mut batch, mut bytes, mut witness) =
            (Batch { position: self.position?, ..Batch::default() }, 0, None);
        for entry in unread {
            cursor.next += 1;
            if cursor.skips_up_to >= Some(entry.position) {
                continue;
            }
            let Placed { place, object } = &entry.placed;
            // Else whoever has their namespace would get the heartbeats of every node.
            let is_news =
                if entry.is_heartbeat { hashes.names.contains(place.name) } else { hashes.contains(*place) };
            if is_news {
                bytes += entry.placed.size();
                batch.events.push((entry.what, object.clone()));
            } else if entry.what != EventType::Deleted {
                witness = Some(&object.header);
            }
            if bytes >= most_bytes {
                batch.position = entry.position;
                break;
            }
        }
        Some(Batch { witness: witness.cloned(), ..batch })
    }
}

impl Log {
    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }
}
