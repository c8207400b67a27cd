//! Asks the apiserver what a worker needs to know of it, without changing anything.
//!
//! Probes overlap, and any success ends the wait. So an apiserver that answers late, but answers, makes a worker unsure
//! and no more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, ApiError, Glance, Query, from_json};
use bulkhead_support::vitals::{Cause, Problem};
use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryFutureExt};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::wait::{Finding, SLOW};
use crate::cache::{Live, Subject};
use crate::clock::Contact;
use crate::dispatcher::Runner;
use crate::reconciler::Right;
use crate::writer::{Sender, user_of};

/// After a failure, a probe of a single request goes again at the next look.
const PERIOD: Duration = Duration::from_millis(2900);
const LONGEST_WAIT: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Probe {
    /// These two are made all the time.
    Read,
    Identity,
    /// Made while real writes get nowhere.
    Write,
    /// Made at the start, and when a write is denied.
    Rights,
}

#[derive(Default)]
struct Trail {
    last_sent: Option<Instant>,
    /// When the first was sent after the last success.
    awaited_since: Option<Instant>,
    failure: Option<Problem>,
    /// Of the last success. `None` before the first.
    latency: Option<Duration>,
}

type Answer = (Probe, Instant, Result<(), Problem>);

pub struct Probes {
    live: Live,
    sender: Sender,
    contact: Arc<Contact>,
    read: Option<Subject>,
    rights: BTreeMap<&'static str, BTreeSet<Right>>,
    /// The accounts whose rights are all to be reviewed. Of the others one each will do, to show that they have a role.
    denied: BTreeSet<&'static str>,
    trails: BTreeMap<Probe, Trail>,
    under_way: FuturesUnordered<BoxFuture<'static, Answer>>,
}

impl Probes {
    /// Without a `pulse`, reading is tried on an object that does not exist.
    pub fn new(
        live: Live,
        sender: Sender,
        contact: Arc<Contact>,
        runners: &[Arc<Runner>],
        pulse: Option<Subject>,
    ) -> Self {
        let mut rights = BTreeMap::<_, BTreeSet<_>>::new();
        for runner in runners {
            rights.entry(runner.author.account).or_default().extend(runner.controller.rights().cloned());
        }
        let absent = |kind| Subject { kind, namespace: "kube-system".into(), name: "bulkhead-probe".into() };
        let read = pulse.or_else(|| Some(absent(live.cache.declared_views().first()?.kind())));
        let trails =
            [Probe::Read, Probe::Identity, Probe::Rights].map(|probe| (probe, Trail::default())).into();
        let (denied, under_way) = Default::default();
        Self { live, sender, contact, read, rights, denied, trails, under_way }
    }

    /// Sends those that are due.
    pub fn send(&mut self, now: Instant) {
        let denied = self.sender.distress.take_denied_accounts();
        let prompted =
            [(Probe::Write, self.sender.distress.take_silence()), (Probe::Rights, !denied.is_empty())];
        self.denied.extend(denied);
        for (probe, _) in prompted.into_iter().filter(|(_, is_prompted)| *is_prompted) {
            self.trails.entry(probe).or_default();
        }
        let is_due = |(probe, trail): &(&Probe, &Trail)| {
            let hurries = trail.failure.is_some() && **probe != Probe::Rights;
            hurries || trail.last_sent.is_none_or(|sent| now - sent >= PERIOD)
        };
        let due: Vec<_> = self.trails.iter().filter(is_due).map(|(probe, _)| *probe).collect();
        for probe in due {
            let trail = self.trails.entry(probe).or_default();
            trail.last_sent = Some(now);
            trail.awaited_since.get_or_insert(now);
            let outcome = timeout(LONGEST_WAIT, self.ask(probe));
            self.under_way
                .push(outcome.map(move |it| (probe, now, it.unwrap_or_else(|_| Err(silence())))).boxed());
        }
    }

    /// Takes in the next answer. Dropping the future loses nothing.
    pub async fn receive(&mut self) {
        let Some((probe, sent, outcome)) = self.under_way.next().await else {
            return std::future::pending().await;
        };
        // One that was overtaken by a later success says nothing of the present.
        let is_current =
            |trail: &&mut Trail| outcome.is_ok() || trail.awaited_since.is_some_and(|since| since <= sent);
        let Some(trail) = self.trails.get_mut(&probe).filter(is_current) else { return };
        match (probe, outcome.is_ok()) {
            (Probe::Read, true) => self.contact.confirm(),
            (Probe::Read, false) => self.contact.lose(),
            _ => {}
        }
        trail.failure = outcome.err();
        if trail.failure.is_none() {
            (trail.awaited_since, trail.latency) = (None, Some(sent.elapsed()));
            if probe == Probe::Rights {
                self.denied.clear();
            }
            if probe >= Probe::Write {
                self.trails.remove(&probe);
            }
        }
    }

    pub fn judge(&self, now: Instant) -> Finding {
        let findings = self.trails.values().map(|trail| {
            let waited = trail.awaited_since.map_or(Duration::ZERO, |since| now - since);
            let was_slow = trail.latency.is_some_and(|latency| latency >= SLOW);
            Finding::after(waited, || trail.failure.clone().unwrap_or_else(silence)).worse(if was_slow {
                Finding::Slow
            } else {
                Finding::Fine
            })
        });
        findings.fold(Finding::Fine, Finding::worse)
    }

    /// Why the last read failed, or that none has ended yet.
    pub fn read_trouble(&self) -> Option<String> {
        let trail = self.trails.get(&Probe::Read)?;
        let unreached = || trail.latency.is_none().then(|| "not reached yet".to_owned());
        trail.failure.as_ref().map(Problem::to_string).or_else(unreached)
    }

    /// Whether every probe that is wanted has succeeded once.
    pub fn have_all_answered(&self) -> bool {
        self.trails.iter().all(|(probe, trail)| *probe == Probe::Write || trail.latency.is_some())
    }

    fn ask(&self, probe: Probe) -> BoxFuture<'static, Result<(), Problem>> {
        let (live, sender) = (self.live.clone(), self.sender.clone());
        let outcome = match (probe, self.rights.keys().next().copied()) {
            (Probe::Read, _) => read(live, self.read.clone()).boxed(),
            (_, None) => std::future::ready(Ok(())).boxed(),
            (Probe::Identity, Some(account)) => async move { sender.probe_identity(account).await }.boxed(),
            (Probe::Write, Some(account)) => async move { sender.probe_write(account).await }.boxed(),
            (Probe::Rights, _) => return review(live.api, self.rights_in_doubt()).boxed(),
        };
        outcome.map(|outcome| outcome.or_else(judge_failure)).boxed()
    }

    fn rights_in_doubt(&self) -> Vec<(&'static str, Right)> {
        let of_account = |(account, rights): (&&'static str, &BTreeSet<Right>)| {
            let count =
                if self.denied.contains(account) { rights.len() } else { self.denied.is_empty().into() };
            rights.iter().take(count).map(|right| (*account, right.clone())).collect::<Vec<_>>()
        };
        self.rights.iter().flat_map(of_account).collect()
    }
}

async fn read(live: Live, subject: Option<Subject>) -> Result<(), ApiError> {
    let Some(Subject { kind, namespace, name }) = subject else { return Ok(()) };
    let query = Query::metadata(kind, &namespace, &name);
    // A connection can be closed just as it is used, which says nothing of the apiserver.
    let json = live.api.query(&query).or_else(|error| retry_unanswered(&live.api, &query, error)).await?;
    live.cache.note_version(kind, from_json::<Glance>(&json).unwrap_or_default().metadata.version);
    Ok(())
}

async fn retry_unanswered(api: &Api, query: &Query, error: ApiError) -> Result<bytes::Bytes, ApiError> {
    if error.code.is_none() { api.query(query).await } else { Err(error) }
}

/// All at once, so that a slow apiserver makes it no slower than any other probe.
async fn review(api: Api, rights: Vec<(&'static str, Right)>) -> Result<(), Problem> {
    try_join_all(rights.iter().map(|(account, right)| review_one(&api, account, right))).await.map(drop)
}

async fn review_one(api: &Api, account: &str, right: &Right) -> Result<(), Problem> {
    #[derive(Deserialize)]
    struct Review {
        status: Status,
    }
    #[derive(Deserialize)]
    struct Status {
        allowed: bool,
    }
    let Right { namespace, name, group, resource, verb } = right;
    let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let spec = json!({
        "user": user_of(account),
        "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        "resourceAttributes": {
            "verb": verb, "group": group, "resource": plural, "subresource": subresource,
            "namespace": namespace, "name": name,
        },
    });
    let reply = api.query(&Query::access_review(&spec)).await;
    let review: Review = match reply.and_then(|json| from_json(&json).map_err(ApiError::unreadable)) {
        Ok(review) => review,
        Err(error) => return judge_failure(error),
    };
    let lack = || format!("{account} may not {verb} {resource}; apply the output of `bulkhead rbac`");
    if review.status.allowed { Ok(()) } else { Err(Problem::new(Cause::MissingRight, lack())) }
}

fn silence() -> Problem {
    Problem::new(Cause::Unreachable, "no answer")
}

/// An answer that is about the probe itself, such as 404, shows that it got through.
fn judge_failure(error: ApiError) -> Result<(), Problem> {
    let cause = match error.code {
        Some(401) => Cause::Credentials,
        Some(403) => Cause::Forbidden,
        None | Some(408 | 429 | 500..) => Cause::Unreachable,
        Some(_) => return Ok(()),
    };
    Err(Problem::new(cause, error))
}
