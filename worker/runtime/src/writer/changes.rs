//! Makes one planned write, and brings the cache up to date with its result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{ApiError, Glance, Version, from_json};
use bulkhead_model::shard::{Shard, Space};
use bulkhead_support::host::Released;
use tokio::time::Instant;

use super::author::Author;
use super::causes::Causes;
use super::encode::go_json;
use super::events::Events;
use super::ownership::Ticket;
use super::pace::{Pace, WEBHOOK_LIKE};
use super::sender::{Outgoing, Sender};
use super::window::Window;
use crate::cache::{Live, Stored};
use crate::home::Home;
use crate::limits::Turns;
use crate::metrics::Metrics;
use crate::object::{Meta, MetaOnly, Uid};
use crate::plan::{Action, Event, Target, Write};

/// How long a release waits for Events that have yet to be sent: longer the slower writes are, since more are waiting then.
/// The shard is paused meanwhile.
const EVENT_GRACE: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(3)];

pub struct Writer {
    pub sender: Sender,
    pub causes: Causes,
    pub window: Window,
    live: Live,
    events: Arc<Events>,
    pace: Arc<Pace>,
    /// Two controllers that write one object at once would make one of them conflict.
    objects: Turns<Uid>,
    metrics: Metrics,
}

pub enum Sent {
    /// With the object's new version, if it still exists.
    Applied(Option<Version>),
    /// The object is not as the plan took it to be. The cache has been corrected.
    Stale,
    Refused(ApiError),
    /// Not sent. The error names the pause.
    Paused(ApiError),
    /// Not sent, since its namespace has used up its limit.
    Limited,
    /// The shard is no longer ours.
    Lost,
}

impl Writer {
    pub fn new(sender: Sender, live: Live, metrics: Metrics) -> Self {
        let pace = Arc::<Pace>::default();
        let events = Events::new(sender.clone(), pace.clone(), metrics.dropped_events.clone()).into();
        Self {
            sender,
            causes: Causes::default(),
            window: Window::new(),
            live,
            events,
            pace,
            objects: Turns::default(),
            metrics,
        }
    }

    /// How long reports of progress should wait at present.
    pub fn hold(&self) -> Duration {
        self.pace.hold()
    }

    pub fn record(&self, author: &Arc<Author>, ticket: &Ticket, event: Event) {
        self.events.record(author, ticket, event);
    }

    /// Waits for the last writes and Events in a shard that is being released.
    pub async fn release(&self, shard: &Shard) -> Released {
        self.sender.ownership.quiet(shard).await;
        let [shortest, longest] = EVENT_GRACE;
        let _ = tokio::time::timeout(self.hold().clamp(shortest, longest), self.events.flush(shard)).await;
        self.sender.ownership.close(shard).await
    }

    pub fn sweep(&self) {
        self.causes.sweep();
        self.sender.ownership.sweep();
        self.events.sweep();
    }

    pub async fn write(&self, author: &Arc<Author>, ticket: &Ticket, write: &Write) -> Sent {
        let sent = self.try_write(author, ticket, write).await;
        let outcome = match sent {
            Sent::Applied(_) => "applied",
            Sent::Stale => "stale",
            Sent::Refused(_) => "refused",
            Sent::Paused(_) => "paused",
            Sent::Limited => "limited",
            Sent::Lost => "not_owner",
        };
        self.metrics.count_write(author.name, write.action.verb(), outcome);
        sent
    }

    async fn try_write(&self, author: &Arc<Author>, ticket: &Ticket, write: &Write) -> Sent {
        let (cache, braking, action) = (&self.live.cache, &self.sender.braking, write.action);
        let Target { kind, namespace, name, uid, version } = &write.target;
        // The apiserver would refuse it, and the owner that asks for it is about to go too.
        if action == Action::Create && kind.namespaced && cache.namespace_going_since(namespace).is_some() {
            return Sent::Stale;
        }
        let (tenant, is_disruptive) = (write.target.tenant(), write.is_disruptive());
        let paused = || {
            let pause = braking.pause_of(author.name, tenant, is_disruptive)?;
            Some(Sent::Paused(ApiError::new(423, "Paused", &format!("held back by Bulkhead: {pause}"))))
        };
        if let Some(paused) = paused() {
            return paused;
        }
        if !braking.take_turn(tenant).await {
            return Sent::Limited;
        }
        let wanted = Instant::now();
        // A duty works for all tenants, and one's webhook must not take the slots of the others.
        let home = if kind.namespaced { &Home::new(Space::Namespace, namespace) } else { &ticket.home };
        let Some(mut slot) = author.slots.take(home).await else { return Sent::Lost };
        let _turn = match action.carries_version() {
            true => Some(slot.during(self.objects.lock(uid.clone())).await),
            false => None,
        };
        author.limiter.admit().await;
        let place = self.window.enter(home).await;
        // A conflict that the cache can foresee costs the apiserver nothing.
        let is_newer = |cached: Stored| cached.metadata().version > *version;
        if action.carries_version() && cache.newest(*kind, namespace, name).is_some_and(is_newer) {
            return Sent::Stale;
        }

        if author.subject != Some(*kind) {
            self.causes.note(&write.target);
        }
        let Ok(body) = catch_unwind(AssertUnwindSafe(|| go_json(&write.body()))) else {
            return Sent::Refused(ApiError::new(400, "BadRequest", "building the request's body panicked"));
        };
        let change = Some((&write.target, &mut slot));
        let outgoing = Outgoing { action, path: write.path(), body, tenant, is_disruptive, change };
        let sent = Instant::now();
        // The shard cannot be released before `sending` is dropped, so the Events below are not left behind.
        let Some((sending, reply)) = place.spend_on(self.sender.send(author, ticket, outgoing)).await else {
            return paused().unwrap_or(Sent::Lost);
        };
        if sent.elapsed() < WEBHOOK_LIKE {
            self.pace.note(wanted.elapsed());
        }
        match reply {
            Ok(json) => {
                let version = self.learn(write, &json);
                self.metrics.readings.add(write.counted.iter().cloned());
                write.on_success.iter().for_each(|event| self.record(author, ticket, event.ending_in("")));
                Sent::Applied(version)
            }
            Err(error) if error.is_conflict() => {
                drop(sending);
                self.live.refresh(*kind, namespace.clone(), name.clone()).await;
                Sent::Stale
            }
            Err(error) if action == Action::Create && error.namespace_is_going() => Sent::Stale,
            Err(error) if action != Action::Create && error.is_not_found() => {
                cache.bury(*kind, namespace, name, uid);
                if matches!(action, Action::Delete { .. }) { Sent::Applied(None) } else { Sent::Stale }
            }
            Err(error) => {
                if error.outcome_is_unknown() {
                    cache.doubt(*kind, namespace, name);
                }
                write
                    .on_refusal
                    .iter()
                    .for_each(|event| self.record(author, ticket, event.ending_in(&error)));
                Sent::Refused(error)
            }
        }
    }

    /// Puts a write's reply into the cache, and returns the object's version unless it is gone.
    fn learn(&self, write: &Write, json: &[u8]) -> Option<Version> {
        let (cache, Target { kind, namespace, name, uid, .. }) = (&self.live.cache, &write.target);
        let glance: Glance = from_json(json).unwrap_or_default();
        let reply = || from_json::<MetaOnly>(json).ok().filter(|_| glance.kind == kind.name);
        let is_gone = match write.action {
            Action::Create => false,
            // Its reply is not the object.
            Action::Post => return None,
            // Its reply does not say what was deleted.
            Action::DeleteAll => {
                cache.doubt(*kind, namespace, name);
                return None;
            }
            Action::Delete { .. } => {
                reply().is_none_or(|reply| !reply.meta.is_deleting() || has_expired(&reply.meta))
            }
            // The write that removes the last finalizer deletes the object, and answers with its old version.
            _ => glance.metadata.deleted.is_some() && reply().is_some_and(|reply| has_expired(&reply.meta)),
        };
        match is_gone {
            true => cache.bury(*kind, namespace, name, uid),
            false => cache.absorb(*kind, &glance, json),
        }
        (!is_gone).then_some(glance.metadata.version)
    }
}

/// Whether nothing holds a deleted object any longer. Kinds that are deleted by rules of their own, which need not
/// show in their metadata, get no grace period, and are left for the feed to report.
fn has_expired(meta: &Meta) -> bool {
    meta.finalizers.is_empty() && meta.deletion_grace_period_seconds == Some(0)
}
