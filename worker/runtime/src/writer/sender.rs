//! The one door through which changes leave. Just before each request it checks the right to write, and it alone
//! adds the identity, so neither can be left out.

use std::sync::Arc;

use bulkhead_feeds::{Api, ApiError, History};
use bulkhead_model::ids::IncarnationId;
use bytes::Bytes;
use http::{Method, Request, header, request};

use super::author::Author;
use super::braking::Braking;
use super::distress::Distress;
use super::ownership::{Ownership, Purpose, Sending, Ticket};
use crate::limits::Slot;
use crate::plan::{Action, Target};

/// [`bulkhead_model::ids::INCARNATION_EXTRA`], escaped as a header name.
const INCARNATION_HEADER: &str = "impersonate-extra-bulkhead.internal%2fincarnation";

/// After this many 429s in a row the write counts as refused, and its key backs off.
const MOST_THROTTLES: u32 = 5;

#[derive(Clone)]
pub struct Sender {
    pub api: Api,
    pub ownership: Arc<Ownership>,
    pub history: Arc<History>,
    pub distress: Arc<Distress>,
    pub braking: Arc<Braking>,
}

/// A request as a controller's account.
fn acting_as(account: &str, incarnation: Option<&IncarnationId>) -> request::Builder {
    let request = Request::builder()
        .header(header::ACCEPT, "application/json")
        .header("impersonate-user", user_of(account));
    incarnation.into_iter().fold(request, |request, id| request.header(INCARNATION_HEADER, id.as_str()))
}

pub fn user_of(account: &str) -> String {
    format!("system:serviceaccount:kube-system:{account}")
}

pub(super) struct Outgoing<'a> {
    pub action: Action,
    pub path: String,
    pub body: String,
    /// The namespace whose pauses cover it.
    pub tenant: &'a str,
    pub is_disruptive: bool,
    /// The object that it changes, and the slot that it holds. `None` for an Event.
    pub change: Option<(&'a Target, &'a mut Slot)>,
}

impl Sender {
    /// The right to start a call that changes something elsewhere. `None` if the ticket has run out.
    pub async fn admit_change(&self, author: &Author, ticket: &Ticket) -> Option<Sending<'_>> {
        self.admit(author, ticket, Purpose::Change).await
    }

    /// Shows whether the apiserver would take a write's identity, by a read.
    pub async fn probe_identity(&self, account: &str) -> Result<(), ApiError> {
        self.probe(account, |request| request.uri("/version").body(Vec::new())).await
    }

    /// Shows whether a write would get through, by an empty patch of an Event that does not exist. That passes
    /// authorization, and is answered before admission and storage.
    pub async fn probe_write(&self, account: &str) -> Result<(), ApiError> {
        let patch = |request: request::Builder| {
            let request =
                request.method(Method::PATCH).uri("/api/v1/namespaces/kube-system/events/bulkhead-probe");
            request.header(header::CONTENT_TYPE, "application/merge-patch+json").body("{}".into())
        };
        self.probe(account, patch).await
    }

    async fn probe(
        &self,
        account: &str,
        finish: impl FnOnce(request::Builder) -> http::Result<Request<Vec<u8>>>,
    ) -> Result<(), ApiError> {
        let request = finish(acting_as(account, self.ownership.owning_incarnation().as_ref()));
        self.api.call(request.map_err(ApiError::unsent)?).await.map(drop)
    }

    async fn admit(&self, author: &Author, ticket: &Ticket, purpose: Purpose) -> Option<Sending<'_>> {
        if self.history.verified(&self.api).await != ticket.era {
            return None;
        }
        self.ownership.begin(ticket, purpose).filter(|_| author.permit.allows(ticket))
    }

    /// Sends a request as the controller's account and this incarnation. `None` if the ticket has run out, or a pause
    /// stops it.
    pub(super) async fn send(
        &self,
        author: &Author,
        ticket: &Ticket,
        Outgoing { action, path, body, tenant, is_disruptive, mut change }: Outgoing<'_>,
    ) -> Option<(Sending<'_>, Result<Bytes, ApiError>)> {
        let (method, content_type) = match action {
            Action::Create | Action::Post => (Method::POST, "application/json"),
            Action::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Action::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Action::Put => (Method::PUT, "application/json"),
            Action::Delete { .. } | Action::DeleteAll => (Method::DELETE, "application/json"),
        };
        let purpose = if change.is_some() { Purpose::Change } else { Purpose::Event };
        let mut throttles = 0;
        loop {
            // The caller has waited for the first try, before it took a place in the window.
            if purpose == Purpose::Change && throttles > 0 {
                author.limiter.admit().await;
            }
            let sending = self.admit(author, ticket, purpose).await?;
            if self.braking.pause_of(author.name, tenant, is_disruptive).is_some() {
                return None;
            }
            let request = acting_as(author.account, Some(&sending.incarnation))
                .method(&method)
                .uri(&path)
                .header(header::CONTENT_TYPE, content_type)
                .body(body.clone().into_bytes());
            let call = async {
                let call = self.api.call(request.map_err(ApiError::unsent)?);
                match &mut change {
                    Some((_, slot)) => slot.during(call).await,
                    None => call.await,
                }
            };
            self.distress.note_sent();
            let reply = tokio::select! {
                biased;
                () = sending.lease_ended.cancelled() => None,
                reply = call => Some(reply),
            };
            reply.iter().for_each(|reply| self.distress.note_reply(author.account, reply.as_ref().err()));
            let is_unknown =
                reply.as_ref().is_none_or(|reply| reply.as_ref().is_err_and(ApiError::outcome_is_unknown));
            if is_unknown && let Some((target, _)) = change {
                sending.doubt(target);
            }
            match reply? {
                // The slot stays taken meanwhile, which is what slows the controller down.
                Err(error) if error.is_throttled() && throttles < MOST_THROTTLES => {
                    drop(sending);
                    throttles += 1;
                    tokio::time::sleep(error.pause().unwrap_or_default()).await;
                }
                reply => return Some((sending, reply)),
            }
        }
    }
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
