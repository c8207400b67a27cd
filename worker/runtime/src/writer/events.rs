//! Stores Events in the background, so that no reconcile waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{ApiError, Kind, Query};
use bulkhead_model::shard::{Shard, Space};
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::author::Author;
use super::encode::go_json;
use super::ownership::Ticket;
use super::pace::{LONGEST_HOLD, Pace};
use super::sender::{Outgoing, Sender};
use super::series::{History, Series};
use crate::limits::Slots;
use crate::object::Uid;
use crate::plan::{Action, Event, Target};

const EVENTS: Kind = Kind::namespaced("", "v1", "Event", "events");

/// Beyond these, Events are dropped and counted.
const MOST_OBJECTS: usize = 50_000;
const MOST_WAITING_PER_OBJECT: usize = 1000;

/// An object without Events for this long starts afresh.
const MEMORY: Duration = Duration::from_secs(600);

/// With reports of progress held this long, the apiserver counts as busy.
const BUSY: Duration = Duration::from_millis(500);

/// The parts of one controller share its name, but work under the tickets of different shards.
type Address = (&'static str, Space, Uid);

/// One controller's Events about one object.
struct Outbox {
    ticket: Ticket,
    waiting: Vec<(Event, Timestamp)>,
    last_added: Instant,
    has_courier: bool,
    history: History,
}

pub struct Events {
    sender: Sender,
    pace: Arc<Pace>,
    dropped: Counter,
    outboxes: Mutex<HashMap<Address, Outbox>>,
    slots: Slots,
    /// Taken first while the apiserver is busy, so that changes do not queue there behind Events.
    busy_slots: Slots,
    hurry: Notify,
    emptied: Notify,
}

impl Events {
    pub fn new(sender: Sender, pace: Arc<Pace>, dropped: Counter) -> Self {
        Self {
            sender,
            pace,
            dropped,
            outboxes: Mutex::default(),
            slots: Slots::new(16, true),
            busy_slots: Slots::new(2, false),
            hurry: Notify::new(),
            emptied: Notify::new(),
        }
    }

    /// Sends the waiting Events of a shard that is being released, and returns when none is left.
    pub async fn flush(&self, shard: &Shard) {
        self.hurry.notify_waiters();
        loop {
            let emptied = self.emptied.notified();
            if !self
                .outboxes
                .lock()
                .values()
                .any(|outbox| outbox.has_courier && outbox.ticket.home.is_in(shard))
            {
                return;
            }
            emptied.await;
        }
    }

    pub fn sweep(&self) {
        let mut outboxes = self.outboxes.lock();
        let memory = if outboxes.len() < MOST_OBJECTS / 2 { MEMORY } else { Duration::ZERO };
        outboxes.retain(|_, outbox| outbox.has_courier || outbox.last_added.elapsed() < memory);
    }

    pub fn record(self: &Arc<Self>, author: &Arc<Author>, ticket: &Ticket, event: Event) {
        let address = (author.name, ticket.home.space, event.about.uid.clone());
        let mut outboxes = self.outboxes.lock();
        let is_full = match outboxes.get(&address) {
            Some(outbox) => outbox.waiting.len() >= MOST_WAITING_PER_OBJECT,
            None => outboxes.len() >= MOST_OBJECTS,
        };
        if is_full {
            self.dropped.inc();
            return;
        }
        let now = Instant::now();
        let outbox = outboxes.entry(address.clone()).or_insert_with(|| Outbox {
            ticket: ticket.clone(),
            waiting: Vec::new(),
            last_added: now,
            has_courier: false,
            history: History::default(),
        });
        if outbox.ticket.tenure != ticket.tenure {
            // Another owner may have counted since, and a lower count must not overwrite its.
            (outbox.ticket, outbox.history) = (ticket.clone(), History::default());
        }
        outbox.last_added = now;
        outbox.waiting.push((event, Timestamp::now()));
        if !std::mem::replace(&mut outbox.has_courier, true) {
            tokio::spawn(self.clone().courier(author.clone(), address));
        }
    }

    async fn courier(self: Arc<Self>, author: Arc<Author>, address: Address) {
        loop {
            self.linger(&address).await;
            let (ticket, due) = {
                let mut outboxes = self.outboxes.lock();
                let Some(outbox) = outboxes.get_mut(&address) else { return };
                if outbox.waiting.is_empty() {
                    outbox.has_courier = false;
                    return self.emptied.notify_waiters();
                }
                let batch = std::mem::take(&mut outbox.waiting);
                (outbox.ticket.clone(), outbox.history.fold(&batch, self.pace.hold() > BUSY))
            };
            for result in join_all(due.iter().map(|series| self.store(&author, &ticket, series))).await {
                if let Err(error) = result {
                    tracing::debug!(controller = author.name, ?error, "an Event was not stored");
                    self.dropped.inc();
                }
            }
        }
    }

    /// Under load, waits for the rest of a burst, so that it can be combined.
    async fn linger(&self, address: &Address) {
        let latest = Instant::now() + 2 * LONGEST_HOLD;
        loop {
            let hurry = self.hurry.notified();
            let quiet_from = self.outboxes.lock().get(address).and_then(|outbox| {
                // A standing Event comes again on every pass, which is no burst and never ends.
                let may_combine = outbox.waiting.iter().any(|(event, _)| !event.once);
                let may_wait = may_combine && self.sender.ownership.owns(&outbox.ticket.home);
                may_wait.then_some(outbox.last_added)
            });
            match quiet_from.map(|from| latest.min(from + self.pace.hold())) {
                Some(due) if due > Instant::now() => drop(tokio::time::timeout_at(due, hurry).await),
                _ => return,
            }
        }
    }

    /// The error is `None` if the shard is no longer ours, or is paused.
    async fn store(&self, author: &Author, ticket: &Ticket, series: &Series) -> Result<(), Option<ApiError>> {
        let hurry = self.hurry.notified();
        let _busy_slot = match self.pace.hold() > BUSY && self.sender.ownership.owns(&ticket.home) {
            true => tokio::select! {
                slot = self.busy_slots.take(&ticket.home) => slot,
                () = hurry => None,
            },
            false => None,
        };
        let _slot = self.slots.take(&ticket.home).await;
        let Series { name, event, count, last, .. } = series;
        let namespace = if event.about.kind.namespaced { &event.about.namespace } else { "default" };
        let send = async |action, path, body: Value| {
            let (body, tenant) = (go_json(&body), event.about.tenant());
            let outgoing = Outgoing { action, path, body, tenant, is_disruptive: false, change: None };
            let (_, reply) = self.sender.send(author, ticket, outgoing).await.ok_or(None)?;
            Ok::<_, Option<ApiError>>(reply.map(drop))
        };
        let found = if event.once {
            Some(self.sender.api.query(&Query::metadata(EVENTS, namespace, name)).await.map(drop))
        } else if series.was_sent {
            let patch = json!({"count": count, "lastTimestamp": last, "message": event.message});
            Some(send(Action::MergePatch, EVENTS.object_path(namespace, name), patch).await?)
        } else {
            None
        };
        match found.filter(|found| !found.as_ref().is_err_and(ApiError::is_not_found)) {
            Some(found) => Ok(found?),
            None => Ok(send(
                Action::Create,
                EVENTS.collection_path(namespace),
                document(series, author.component),
            )
            .await??),
        }
    }
}

fn document(Series { name, event, count, first, last, .. }: &Series, component: &str) -> Value {
    let Target { kind, namespace, name: object, uid, version } = &event.about;
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": kind.api_version(),
            "kind": kind.name,
            "namespace": namespace,
            "name": object,
            "uid": uid,
            "resourceVersion": version,
        },
        "type": event.type_name(),
        "reason": event.reason,
        "message": event.message,
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": first,
        "lastTimestamp": last,
        "count": count,
    })
}
