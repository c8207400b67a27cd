//! Keeps a copy of the fleet's keys, by a list and a watch.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::hash_name;
use bulkhead_support::backoff::Backoff;
use bulkhead_support::health::Check;
use etcd_client::{Client, EventType, GetOptions, KeyValue, WatchOptions};
use tokio::sync::watch;
use tracing::{info, warn};

use super::connection::{BULK, QUICK};
use super::error::StoreError;
use super::format::{HEAD, Key, Keys, MemberRecord, TableParts, VERSION, decode};
use super::{State, Store};
use crate::member_id::MemberId;
use crate::members::Member;

/// `None` while etcd is out of reach.
pub type Mirror = watch::Receiver<Option<Arc<State>>>;

/// Returns only if etcd holds data that must be left alone.
pub async fn keep_mirror(
    store: &Store,
    mirror: watch::Sender<Option<Arc<State>>>,
    check: Check,
) -> StoreError {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    let mut warned = false;
    loop {
        let mut has_listed = false;
        let publish = |state: &State| {
            if !std::mem::replace(&mut has_listed, true) {
                check.pass();
            }
            mirror.send_replace(Some(Arc::new(state.clone())));
        };
        let Err(error) = follow(store, publish).await;
        if !matches!(error, StoreError::Unreachable(_)) {
            return error;
        }
        mirror.send_if_modified(|state| state.take().is_some());
        if has_listed {
            info!("lost the watch on etcd ({error}); reading it afresh");
            backoff.reset();
            warned = false;
        } else if !std::mem::replace(&mut warned, true) {
            warn!("{error}; retrying");
        }
        check.fail(error);
        backoff.wait().await;
    }
}

async fn follow(store: &Store, mut publish: impl FnMut(&State)) -> Result<Infallible, StoreError> {
    let mut turns = store.connection.turns();
    let root = store.keys.root.as_str();
    let list = |etcd: Client| async move {
        etcd.kv_client()
            .max_decoding_message_size(usize::MAX)
            .get(root, Some(GetOptions::new().with_prefix()))
            .await
    };
    // A member that hangs is found out by a small request, not by the long wait that a big one is allowed.
    store.txn(QUICK, vec![], vec![]).await?;
    let listed = store.connection.call(BULK, list).await?;
    let (revision, cluster) =
        listed.header().map_or((0, 0), |header| (header.revision(), header.cluster_id()));

    let mut copy = Copy::default();
    (copy.state.revision, copy.state.fleet_id) = (revision, cluster ^ hash_name(root));
    // In key order, the format comes before the data, and members before their reports.
    copy.apply(&store.keys, listed.kvs().iter().map(|stored| (stored, true)))?;

    let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1);
    let open = |etcd: Client| async move {
        etcd.watch_client().max_decoding_message_size(usize::MAX).watch(root, Some(options)).await
    };
    let mut stream = store.connection.call(QUICK, open).await?;
    loop {
        publish(&copy.state);
        let broken = |why: &str| StoreError::Unreachable(why.to_owned());
        let response = tokio::select! {
            response = stream.message() => response?.ok_or_else(|| broken("the watch ended"))?,
            _ = turns.changed() => return Err(broken("a request failed")),
        };
        if response.canceled() {
            return Err(broken("the watch was cancelled, as after a compaction"));
        }
        let changes = response
            .events()
            .iter()
            .filter_map(|event| Some((event.kv()?, event.event_type() == EventType::Put)));
        copy.apply(&store.keys, changes)?;
    }
}

#[derive(Default)]
struct Copy {
    state: State,
    parts: TableParts,
    ids: HashMap<IncarnationId, MemberId>,
    seats: HashMap<Vec<u8>, i64>,
}

impl Copy {
    /// Each change is a key and whether it exists. etcd never divides a transaction between two batches.
    fn apply<'a>(
        &mut self,
        keys: &Keys,
        changes: impl Iterator<Item = (&'a KeyValue, bool)>,
    ) -> Result<(), StoreError> {
        let newer =
            |found: String| Err(StoreError::NewerFormat { root: keys.root.clone(), found, known: VERSION });
        let mut table_changed = false;
        for (stored, exists) in changes {
            self.state.revision = self.state.revision.max(stored.mod_revision());
            let (key, value) = (stored.key(), exists.then(|| stored.value()));
            match (keys.classify(stored.key_str().unwrap_or_default()), value) {
                (Key::Format, Some(value)) if value != VERSION.to_string().as_bytes() => {
                    return newer(value.escape_ascii().take(20).map(char::from).collect());
                }
                (Key::Newer(version), Some(_)) => return newer(version.to_string()),
                (Key::Table(part), _) => {
                    self.parts.set(key, part, value)?;
                    table_changed = true;
                    if part == HEAD {
                        self.state.table_revision = if exists { stored.mod_revision() } else { 0 };
                    }
                }
                (Key::Member(incarnation), Some(value)) => {
                    self.put_member(incarnation, MemberId(stored.create_revision()), decode(key, value)?);
                }
                (Key::Member(incarnation), None) => {
                    self.ids.remove(&incarnation).and_then(|id| self.state.members.0.remove(&id));
                }
                (Key::Report(incarnation), _) => {
                    if let Some(member) =
                        self.ids.get(&incarnation).and_then(|id| self.state.members.0.get_mut(id))
                    {
                        member.report = value.map(|value| decode(key, value)).transpose()?;
                    }
                }
                (Key::Seat, Some(value)) => {
                    self.seats.insert(key.to_vec(), stored.create_revision());
                    self.state.seats.insert(stored.create_revision(), decode(key, value)?);
                }
                (Key::Seat, None) => {
                    self.seats.remove(key).and_then(|taken_at| self.state.seats.remove(&taken_at));
                }
                (Key::Relay(address), Some(value)) => {
                    self.state.relays.insert(address.to_owned(), decode(key, value)?);
                }
                (Key::Relay(address), None) => drop(self.state.relays.remove(address)),
                (Key::Format | Key::Newer(_) | Key::Other, _) => {}
            }
        }
        if table_changed {
            self.state.table = self.parts.assemble(keys)?.map(Arc::new);
        }
        Ok(())
    }

    fn put_member(&mut self, incarnation: IncarnationId, id: MemberId, record: MemberRecord) {
        self.ids.insert(incarnation.clone(), id);
        let report = self.state.members.0.remove(&id).and_then(|earlier| earlier.report);
        let (lease, farewell) = (record.lease(), record.farewell);
        self.state
            .members
            .0
            .insert(id, Member { incarnation, profile: Arc::new(record.profile), lease, report, farewell });
    }
}
