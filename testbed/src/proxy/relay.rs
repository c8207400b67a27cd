//! Passes a watch on, event by event, keeping back what is held.

use std::sync::Arc;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use serde::Deserialize;
use tokio::sync::watch;

use super::call::Call;
use super::fault::{Effect, Rule, allows};
use crate::api::{Slim, Unread};

pub(super) struct Relay {
    call: Call,
    /// None once it has ended. It is read also during a hold, or the apiserver would close it as slow.
    upstream: Option<reqwest::Response>,
    rules: watch::Receiver<Vec<Arc<Rule>>>,
    unfinished_line: BytesMut,
    held: Vec<Event>,
}

struct Event {
    /// Empty for bookmarks and errors, which must not overtake anything, and for cluster-scoped objects.
    namespace: String,
    line: Bytes,
    counted: bool,
}

impl Relay {
    pub fn new(call: Call, upstream: reqwest::Response, rules: watch::Receiver<Vec<Arc<Rule>>>) -> Self {
        Self { call, upstream: Some(upstream), rules, unfinished_line: BytesMut::new(), held: Vec::new() }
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
            match chunk {
                Some(Some(bytes)) => self.unfinished_line.extend_from_slice(&bytes),
                Some(None) => self.upstream = None,
                None => {}
            }
            let end = self.unfinished_line.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            let lines = self.unfinished_line.split_to(end).freeze();
            let free = self.sift(lines);
            if !free.is_empty() {
                return Ok(Some(free));
            }
        }
    }

    fn sift(&mut self, lines: Bytes) -> Bytes {
        let applies = |rule: &&Arc<Rule>| {
            matches!(rule.effect, Effect::HoldEvents) && rule.calls.matches_in_any_namespace(&self.call)
        };
        let holds: Vec<_> = self.rules.borrow_and_update().iter().filter(applies).cloned().collect();
        if holds.is_empty() && self.held.is_empty() {
            return lines;
        }
        self.held.extend(lines.split_inclusive(|&byte| byte == b'\n').map(|line| Event {
            namespace: namespace_of(line),
            line: lines.slice_ref(line),
            counted: line.starts_with(br#"{"type":"BOOKMARK""#),
        }));
        let mut free = BytesMut::new();
        self.held.retain_mut(|event| {
            let covers = |rule: &&Arc<Rule>| {
                event.namespace.is_empty() || allows(&rule.calls.namespace, &event.namespace)
            };
            let Some(hold) = holds.iter().find(covers) else {
                free.extend_from_slice(&event.line);
                return false;
            };
            if !std::mem::replace(&mut event.counted, true) {
                hold.hit();
            }
            true
        });
        free.freeze()
    }
}

fn namespace_of(line: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Line {
        object: Slim<Unread, Unread>,
    }
    serde_json::from_slice::<Line>(line).map(|line| line.object.metadata.namespace).unwrap_or_default()
}
