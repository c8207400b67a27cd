//! One request's way through the proxy.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING,
};
use http::request::Parts;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call::{Call, Verb, Write, parameter};
use super::fault::{Effect, Rule, Rules};
use super::relay::Relay;
use crate::User;
use crate::api::{Slim, Unread};

type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

pub(super) struct Forwarder {
    pub url: String,
    pub detours: HashMap<String, String>,
    pub http: reqwest::Client,
    pub rules: Rules,
    pub writes: Mutex<Vec<Write>>,
}

impl Forwarder {
    pub async fn handle(
        self: Arc<Self>,
        client: Arc<str>,
        user: User,
        request: Request<Incoming>,
    ) -> Result<Reply> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let call = Call::parse(&client, user, &head);
        if call.verb.is_write() {
            // A task of its own: a write that was sent lands, and is recorded, even if its sender dies.
            return tokio::spawn(async move { self.write(call, head, body).await }).await?;
        }
        let effect = self.await_faults(&call, &head).await;
        match &effect {
            Some(Effect::Fail(code)) => return failure(*code),
            Some(Effect::StaleList(list)) => return json_reply(200, &stale_list(list, &call, &head)),
            _ => {}
        }
        let upstream = self.send(&call.client, head, body).await?;
        if matches!(effect, Some(Effect::LoseReply)) {
            bail!("the reply is lost");
        }
        let reply = reply_head(&upstream);
        if call.verb != Verb::Watch || !upstream.status().is_success() {
            return Ok(reply.body(whole(upstream.bytes().await?))?);
        }
        let relay = Relay::new(call, upstream, self.rules.subscribe());
        let events = futures::stream::try_unfold(relay, |mut relay| async {
            anyhow::Ok(relay.next().await?.map(|events| (events, relay)))
        });
        Ok(reply.body(StreamBody::new(events.map_ok(Frame::data)).boxed_unsync())?)
    }

    async fn write(&self, call: Call, head: Parts, body: Bytes) -> Result<Reply> {
        let received = Timestamp::now();
        let effect = self.await_faults(&call, &head).await;
        let mut write = Write { call, code: 0, received, finished: received, body: body.clone() };
        let reply = async {
            if let Some(Effect::Fail(code)) = effect {
                write.code = code;
                return failure(code);
            }
            let upstream = self.send(&write.call.client, head, body).await?;
            write.code = upstream.status().as_u16();
            let (reply, bytes) = (reply_head(&upstream), upstream.bytes().await?);
            if write.name.is_empty() {
                write.call.name = name_in(&bytes).or_else(|| name_in(&write.body)).unwrap_or_default();
            }
            Ok(reply.body(whole(bytes))?)
        }
        .await;
        write.finished = Timestamp::now();
        self.writes.lock().push(write);
        if matches!(effect, Some(Effect::LoseReply)) {
            bail!("the reply is lost");
        }
        reply
    }

    /// Sits out the delays that apply, and returns the first effect that changes the outcome.
    async fn await_faults(&self, call: &Call, head: &Parts) -> Option<Effect> {
        let rules = self.rules.borrow().clone();
        for rule in rules {
            match &rule.effect {
                Effect::HoldEvents => {}
                Effect::StaleList(_) if parameter(head, "resourceVersion") != Some("0") => {}
                _ if !rule.claims(call) => {}
                Effect::Delay(delay) => tokio::time::sleep(*delay).await,
                Effect::Stall => {
                    let lifted =
                        |rules: &Vec<Arc<Rule>>| !rules.iter().any(|other| Arc::ptr_eq(other, &rule));
                    let _ = self.rules.subscribe().wait_for(lifted).await;
                }
                effect => return Some(effect.clone()),
            }
        }
        None
    }

    async fn send(&self, client: &str, head: Parts, body: Bytes) -> Result<reqwest::Response> {
        let mut headers = head.headers;
        for name in [HOST, CONNECTION, ACCEPT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        let url = format!(
            "{}{}",
            self.detours.get(client).unwrap_or(&self.url),
            head.uri.path_and_query().map_or("/", |path| path.as_str())
        );
        Ok(self.http.request(head.method, url).headers(headers).body(body).send().await?)
    }
}

fn name_in(object: &[u8]) -> Option<String> {
    let object: Slim<Unread, Unread> = serde_json::from_slice(object).ok()?;
    Some(object.metadata.name).filter(|name| !name.is_empty())
}

fn reply_head(upstream: &reqwest::Response) -> http::response::Builder {
    let headers = upstream.headers().iter().filter(|(name, _)| *name != TRANSFER_ENCODING);
    headers
        .fold(Response::builder().status(upstream.status()), |reply, (name, value)| reply.header(name, value))
}

fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, anyhow::Error> {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

fn json_reply(code: u16, body: &Value) -> Result<Reply> {
    let reply = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    Ok(reply.body(whole(body.to_string().into()))?)
}

fn failure(code: u16) -> Result<Reply> {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the fault proxy",
    });
    let mut reply = json_reply(code, &status)?;
    reply.headers_mut().extend((code == 429).then_some((RETRY_AFTER, 1.into())));
    Ok(reply)
}

/// The saved list in the shape that was asked for. Selectors are not applied.
fn stale_list(saved: &Value, call: &Call, head: &Parts) -> Value {
    let accepted = head.headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let items = saved["items"].as_array().into_iter().flatten();
    let items =
        items.filter(|item| call.namespace.is_empty() || item["metadata"]["namespace"] == call.namespace);
    let (api_version, kind, items): (_, _, Vec<_>) = if accepted.contains("as=PartialObjectMetadataList") {
        let items = items.map(|item| json!({"metadata": item["metadata"]}));
        (json!("meta.k8s.io/v1"), json!("PartialObjectMetadataList"), items.collect())
    } else {
        (saved["apiVersion"].clone(), saved["kind"].clone(), items.cloned().collect())
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": saved["metadata"], "items": items})
}
