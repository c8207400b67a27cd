//! Passes a watch on, event by event, keeping back what is held.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::watch;

use super::Events;
use super::call::Call;
use super::fault::{Effect, Rule};

pub(super) struct Relay {
    call: Call,
    /// None once it has ended. It is read also during a hold, or the apiserver would close it as slow.
    upstream: Option<reqwest::Response>,
    rules: watch::Receiver<Vec<Arc<Rule>>>,
    events: Events,
    held: Vec<Bytes>,
}

impl Relay {
    pub fn new(call: Call, upstream: reqwest::Response, rules: watch::Receiver<Vec<Arc<Rule>>>) -> Self {
        let content_type = upstream.headers().get(http::header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let events =
            Events::new(content_type.is_some_and(|it| it.starts_with(bulkhead_protobuf::MEDIA_TYPE)));
        Self { call, upstream: Some(upstream), rules, events, held: Vec::new() }
    }

    /// The next whole events to send, or None at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let chunk = match &mut self.upstream {
                Some(upstream) => tokio::select! {
                    chunk = upstream.chunk() => Some(chunk.ok().flatten()),
                    changed = self.rules.changed() => changed.map(|()| None)?,
                },
                None if self.held.is_empty() => return Ok(None),
                None => self.rules.changed().await.map(|()| None)?,
            };
            if let Some(None) = chunk {
                self.upstream = None;
            }
            let events = self.events.push(&chunk.flatten().unwrap_or_default())?;
            let free = self.sift(events);
            if !free.is_empty() {
                return Ok(Some(free));
            }
        }
    }

    fn sift(&mut self, events: Vec<Bytes>) -> Bytes {
        let applies = |rule: &&Arc<Rule>| {
            matches!(rule.effect, Effect::HoldEvents) && rule.calls.matches_in_any_namespace(&self.call)
        };
        let hold = self.rules.borrow_and_update().iter().find(applies).cloned();
        if let Some(hold) = &hold {
            events.iter().filter(|event| !self.events.is_bookmark(event)).for_each(|_| _ = hold.hit());
        }
        self.held.extend(events);
        if hold.is_some() { Bytes::new() } else { std::mem::take(&mut self.held).concat().into() }
    }
}
