//! The one writer. Every request that changes the cluster leaves through [`Core::transmit`], which checks the
//! right to write and adds the identity.

mod events;
mod pace;
mod series;
mod slots;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::Space;
use bytes::Bytes;
use http::{Method, Request, header};
use tokio::time::Instant;

use crate::api::wire::{Glance, from_json};
use crate::api::{ApiError, Query, go_json};
use crate::core::{Core, Runner};
use crate::home::Home;
use crate::object::{Kind, Meta, MetaOnly, Uid, Version};
use crate::ownership::{Purpose, Sending, Ticket};
use crate::plan::{Action, Target, Write};
use crate::turns::Turns;
use crate::world::Subject;
pub use pace::LONGEST_HOLD;
use slots::Slot;
pub use slots::Slots;

/// [`bulkhead_model::ids::INCARNATION_EXTRA`], escaped as a header name.
const INCARNATION_HEADER: &str = "impersonate-extra-bulkhead.internal%2fincarnation";

/// After this many 429s in a row the write counts as refused, and its key backs off.
const MOST_THROTTLES: u32 = 5;
const LONGEST_THROTTLE: Duration = Duration::from_secs(32);

#[derive(Default)]
pub struct Writer {
    pace: pace::Pace,
    /// Two controllers that write one object at once would make one of them conflict.
    objects: Turns<Uid>,
    pub events: events::Outboxes,
}

impl Writer {
    pub fn hold(&self) -> Duration {
        self.pace.hold()
    }
}

pub enum Sent {
    /// With the object's new version, if it still exists.
    Applied(Option<Version>),
    /// The object is not as the plan took it to be. The cache has been corrected.
    Stale,
    Refused(ApiError),
    /// The shard is no longer ours.
    Lost,
}

struct Outgoing<'a> {
    purpose: Purpose,
    action: Action,
    path: String,
    body: String,
    /// Put in doubt if the outcome is unknown.
    target: Option<&'a Target>,
}

impl Core {
    /// Makes one planned write, and brings the cache up to date with its result.
    pub async fn write(self: &Arc<Self>, runner: &Arc<Runner>, ticket: &Ticket, write: &Write) -> Sent {
        let sent = self.try_write(runner, ticket, write).await;
        let outcome = match sent {
            Sent::Applied(_) => "applied",
            Sent::Stale => "stale",
            Sent::Refused(_) => "refused",
            Sent::Lost => "not_owner",
        };
        self.metrics.count_write(runner.controller.name, write.action.verb(), outcome);
        sent
    }

    async fn try_write(self: &Arc<Self>, runner: &Arc<Runner>, ticket: &Ticket, write: &Write) -> Sent {
        let wanted = Instant::now();
        let Target { kind, namespace, name, uid, version } = &write.target;
        // Owners see their pods go before they go themselves, and the apiserver would refuse each replacement.
        if write.action == Action::Create
            && kind.namespaced
            && self.cache.namespace_going_since(namespace).is_some()
        {
            return Sent::Stale;
        }
        // A duty works for all tenants, and one's webhook must not take the slots of the others.
        let tenant = if kind.namespaced { &Home::new(Space::Namespace, namespace) } else { &ticket.home };
        let Some(mut slot) = runner.slots.take(tenant).await else { return Sent::Lost };
        let _turn = if write.action.carries_version() {
            Some(slot.during(self.writer.objects.lock(uid.clone())).await)
        } else {
            None
        };
        // A conflict that the cache can foresee costs the apiserver nothing.
        let is_newer = |cached: crate::cache::Stored| cached.metadata().version > *version;
        if write.action.carries_version() && self.cache.newest(*kind, namespace, name).is_some_and(is_newer) {
            return Sent::Stale;
        }

        if runner.controller.subject() != Some(*kind) {
            self.causes.note(&write.target);
        }
        let Ok(body) = catch_unwind(AssertUnwindSafe(|| go_json(&write.body()))) else {
            return Sent::Refused(ApiError::new(400, "BadRequest", "building the request's body panicked"));
        };
        let outgoing = Outgoing {
            purpose: Purpose::Change,
            action: write.action,
            path: write.path(),
            body,
            target: Some(&write.target),
        };
        let sent = Instant::now();
        // The shard cannot be released before `sending` is dropped, so the Events below are not left behind.
        let Some((sending, reply)) = self.transmit(runner, ticket, outgoing, Some(&mut slot)).await else {
            return Sent::Lost;
        };
        if sent.elapsed() < pace::WEBHOOK_LIKE {
            self.writer.pace.note(wanted.elapsed());
        }
        let error = match reply {
            Ok(json) => {
                let version = self.learn(write, &json);
                write.counted.iter().for_each(|reading| self.metrics.readings.add(reading));
                write.on_success.iter().for_each(|event| self.record(runner, ticket, event.ending_in("")));
                return Sent::Applied(version);
            }
            Err(error) => error,
        };
        if error.is_conflict() {
            drop(sending);
            let subject = Subject { kind: *kind, namespace: namespace.clone(), name: name.clone() };
            let _ = self.refresh(&Query::object(*kind, namespace, name), &subject).await;
            return Sent::Stale;
        }
        if write.action == Action::Create && error.namespace_is_going() {
            return Sent::Stale;
        }
        if write.action != Action::Create && error.is_not_found() {
            self.route(self.cache.bury(*kind, namespace, name, uid));
            return if matches!(write.action, Action::Delete { .. }) {
                Sent::Applied(None)
            } else {
                Sent::Stale
            };
        }
        if error.outcome_is_unknown() {
            self.cache.doubt(*kind, namespace, name);
        }
        write.on_refusal.iter().for_each(|event| self.record(runner, ticket, event.ending_in(&error)));
        Sent::Refused(error)
    }

    /// Puts a write's reply into the cache, and returns the object's version unless it is gone.
    fn learn(&self, write: &Write, json: &[u8]) -> Option<Version> {
        let Target { kind, namespace, name, uid, .. } = &write.target;
        let glance: Glance = from_json(json).unwrap_or_default();
        let reply = || from_json::<MetaOnly>(json).ok().filter(|_| glance.kind == kind.name);
        let is_gone = match write.action {
            Action::Create => false,
            // Its reply is not the object.
            Action::Post => return None,
            // Its reply does not say what was deleted.
            Action::DeleteAll => {
                self.cache.doubt(*kind, namespace, name);
                return None;
            }
            Action::Delete { .. } => {
                reply().is_none_or(|reply| !reply.meta.is_deleting() || has_expired(*kind, &reply.meta))
            }
            // The write that removes the last finalizer deletes the object, and answers with its old version.
            _ => {
                glance.metadata.deleted.is_some()
                    && reply().is_some_and(|reply| has_expired(*kind, &reply.meta))
            }
        };
        self.route(match is_gone {
            true => self.cache.bury(*kind, namespace, name, uid),
            false => self.cache.absorb(*kind, &glance, json),
        });
        (!is_gone).then_some(glance.metadata.version)
    }

    /// Sends a request as the controller's account and this incarnation. `None` if the ticket has run out.
    async fn transmit(
        &self,
        runner: &Runner,
        ticket: &Ticket,
        outgoing: Outgoing<'_>,
        mut slot: Option<&mut Slot>,
    ) -> Option<(Sending<'_>, Result<Bytes, ApiError>)> {
        let Outgoing { purpose, action, path, body, target } = outgoing;
        let (method, content_type) = match action {
            Action::Create | Action::Post => (Method::POST, "application/json"),
            Action::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Action::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Action::Put => (Method::PUT, "application/json"),
            Action::Delete { .. } | Action::DeleteAll => (Method::DELETE, "application/json"),
        };

        let mut throttles = 0;
        loop {
            if purpose == Purpose::Change {
                runner.limiter.admit().await;
            }
            let sending = self.ownership.begin(ticket, purpose).filter(|_| runner.permit.allows(ticket))?;
            let request = Request::builder()
                .method(&method)
                .uri(&path)
                .header(header::CONTENT_TYPE, content_type)
                .header(header::ACCEPT, "application/json")
                .header(
                    "impersonate-user",
                    format!("system:serviceaccount:kube-system:{}", runner.controller.account),
                )
                .header(INCARNATION_HEADER, sending.incarnation.as_str())
                .body(body.clone().into_bytes());
            let call = async {
                let call = self.api.call(request.map_err(ApiError::unsent)?);
                match &mut slot {
                    Some(slot) => slot.during(call).await,
                    None => call.await,
                }
            };
            let reply = tokio::select! {
                biased;
                () = sending.lease_ended.cancelled() => None,
                reply = call => Some(reply),
            };
            let is_unknown =
                reply.as_ref().is_none_or(|reply| reply.as_ref().is_err_and(ApiError::outcome_is_unknown));
            if is_unknown && let Some(target) = target {
                sending.doubt(target);
            }
            match reply? {
                // The slot stays taken meanwhile, which is what slows the controller down.
                Err(error) if error.is_throttled() && throttles < MOST_THROTTLES => {
                    drop(sending);
                    throttles += 1;
                    let pause = error.retry_after.unwrap_or(Duration::from_secs(1)).min(LONGEST_THROTTLE);
                    tokio::time::sleep(pause.mul_f64(rand::random_range(1.0..1.25))).await;
                }
                reply => return Some((sending, reply)),
            }
        }
    }
}

/// Whether nothing holds a deleted object any longer. A Namespace has finalizers outside its metadata.
fn has_expired(kind: Kind, meta: &Meta) -> bool {
    meta.finalizers.is_empty() && meta.deletion_grace_period_seconds.unwrap_or(0) == 0 && !kind.is_namespace()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_extra_that_the_fence_restricts() {
        let extra = INCARNATION_HEADER.strip_prefix("impersonate-extra-").unwrap();
        assert_eq!(
            percent_encoding::percent_decode_str(extra).decode_utf8_lossy(),
            bulkhead_model::ids::INCARNATION_EXTRA
        );
    }
}
