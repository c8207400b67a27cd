//! Which requests go wrong, and how.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::sync::watch;

use super::call::{Call, Verb};
use crate::wait::until;

/// Selects requests. Each method narrows it.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    only_writes: bool,
    verb: Option<Verb>,
    resource: Option<String>,
    pub(super) namespace: Option<String>,
    name: Option<String>,
    client: Option<String>,
    continues: Option<bool>,
    times: Option<usize>,
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    /// `resource` is a plural, with its subresource if any: `pods`, `jobs/status`.
    pub fn of(verb: Verb, resource: &str) -> Self {
        Self { verb: Some(verb), resource: Some(resource.into()), ..Self::default() }
    }

    /// Writes with any verb. The engines differ in that: stock mostly updates, Bulkhead patches.
    pub fn writes(resource: &str) -> Self {
        Self { only_writes: true, resource: Some(resource.into()), ..Self::default() }
    }

    pub fn watches(resource: &str) -> Self {
        Self::of(Verb::Watch, resource)
    }

    pub fn only_writes(self) -> Self {
        Self { only_writes: true, ..self }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// By the name in the path, which a create does not have.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn from_client(self, client: &str) -> Self {
        Self { client: Some(client.into()), ..self }
    }

    /// Of lists: only their later pages, or only their first.
    pub fn continuing(self, continues: bool) -> Self {
        Self { continues: Some(continues), ..self }
    }

    /// Only the first `times` requests.
    pub fn times(self, times: usize) -> Self {
        Self { times: Some(times), ..self }
    }

    pub(super) fn matches_in_any_namespace(&self, call: &Call) -> bool {
        (!self.only_writes || call.verb.is_write())
            && self.verb.is_none_or(|verb| verb == call.verb)
            && allows(&self.resource, &call.resource)
            && allows(&self.name, &call.name)
            && self.continues.is_none_or(|continues| continues == call.continues)
            && allows(&self.client, &call.client)
    }
}

fn allows(wanted: &Option<String>, actual: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == actual)
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Answers with this status, and does not pass the request on.
    Fail(u16),
    /// Passes the request on, then closes the connection instead of replying.
    LoseReply,
    /// Passes the request on late. A write lands even if its sender has given up or died meanwhile.
    Delay(Duration),
    /// Like `Delay`, until the fault is lifted.
    Stall,
    /// Keeps back the events of watches, open or new, until the fault is lifted.
    ///
    /// It holds a whole watch, whatever the namespace. If later events overtook held ones, which they do on no
    /// apiserver, a client would rightly take itself to be up to date.
    HoldEvents,
    /// Answers lists at `resourceVersion=0` with this list. See [`super::Proxy::serve_stale_lists`].
    StaleList(Arc<Value>),
}

pub(super) struct Rule {
    pub calls: Calls,
    pub effect: Effect,
    hits: AtomicUsize,
}

impl Rule {
    /// Counts `call` as hit, if it matches and the rule is not used up.
    pub fn claims(&self, call: &Call) -> bool {
        self.calls.matches_in_any_namespace(call)
            && allows(&self.calls.namespace, &call.namespace)
            && self.hit()
    }

    pub fn hit(&self) -> bool {
        let next = |hits| (hits < self.calls.times.unwrap_or(usize::MAX)).then_some(hits + 1);
        self.hits.fetch_update(Ordering::SeqCst, Ordering::SeqCst, next).is_ok()
    }
}

pub(super) type Rules = watch::Sender<Vec<Arc<Rule>>>;

/// A fault in force. Dropping it lifts it.
#[must_use = "dropping a fault lifts it"]
pub struct Fault {
    rule: Arc<Rule>,
    rules: Rules,
}

impl Fault {
    pub(super) fn inject(rules: &Rules, calls: Calls, effect: Effect) -> Self {
        let rule = Arc::new(Rule { calls, effect, hits: AtomicUsize::new(0) });
        rules.send_modify(|rules| rules.push(rule.clone()));
        Self { rule, rules: rules.clone() }
    }

    /// How many requests, or watch events, it has affected.
    pub fn hits(&self) -> usize {
        self.rule.hits.load(Ordering::SeqCst)
    }

    /// Waits until it has affected something, so that a test cannot pass without its fault.
    pub async fn until_hit(&self) -> Result<()> {
        let hit = || async {
            ensure!(self.hits() > 0, "nothing matched {:?}", self.rule.calls);
            Ok(())
        };
        until("the fault strikes", hit).await
    }

    pub fn lift(self) {}
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.rules.send_modify(|rules| rules.retain(|rule| !Arc::ptr_eq(rule, &self.rule)));
    }
}
