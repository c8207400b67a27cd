//! What each namespace has lately made this worker do, for `top`. A quiet one costs nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Kind, Name};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::plan::Target;
use crate::writer::{Author, Sent};

/// Rates are of the running period and the one before.
const PERIOD: Duration = Duration::from_secs(5);
const PERIODS_OF_HISTORY: usize = 36;
/// A key that causes more than one in this many of a namespace's writes is sure to be among them.
const MOST_CULPRITS: usize = 8;

#[derive(Clone)]
pub struct Activity {
    began: Instant,
    tenants: Arc<Mutex<HashMap<Name, Tenant>>>,
}

#[derive(Default)]
struct Tenant {
    period: u64,
    /// Of the period before, and of that one.
    counts: [Counts; 2],
    culprits: Vec<Culprit>,
    /// The writes of each period that has ended, since the first that had any.
    history: VecDeque<u32>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    writes: u32,
    passes: u32,
    errors: u32,
    waited: Duration,
}

#[derive(Clone)]
pub struct Culprit {
    pub controller: &'static str,
    pub subject: Option<Kind>,
    pub key: Name,
    /// For a key that is no object's name.
    pub first_written: (Kind, Name),
    writes: [u32; 2],
}

/// One namespace's rates, a second.
pub struct Rates {
    pub writes: f64,
    pub passes: f64,
    pub errors: f64,
    pub mean_wait: Duration,
    pub culprit: Option<(Culprit, f64)>,
    pub history: Vec<f32>,
}

impl Default for Activity {
    fn default() -> Self {
        Self { began: Instant::now(), tenants: Arc::default() }
    }
}

impl Activity {
    pub(super) fn count_pass(&self, namespace: &str, waited: Duration, has_failed: bool) {
        self.change(namespace, |Tenant { counts: [_, now], .. }| {
            now.passes += 1;
            now.errors += u32::from(has_failed);
            now.waited += waited;
        });
    }

    pub(super) fn count_write(&self, author: &Author, key: &str, target: &Target, sent: &Sent) {
        if !matches!(sent, Sent::Applied(_) | Sent::Refused(_)) {
            return;
        }
        self.change(target.tenant(), |Tenant { counts: [_, now], culprits, .. }| {
            now.writes += 1;
            if let Some(known) = culprits.iter_mut().find(|it| it.controller == author.name && it.key == key)
            {
                return known.writes[1] += 1;
            }
            // Metwally's Space-Saving: the newcomer takes over the place and the count of the least.
            culprits.sort_by_key(|culprit| std::cmp::Reverse(culprit.total()));
            let [before, now] =
                culprits.drain(culprits.len().min(MOST_CULPRITS - 1)..).next().map_or([0; 2], |it| it.writes);
            culprits.push(Culprit {
                controller: author.name,
                subject: author.subject,
                key: key.into(),
                first_written: (target.kind, target.name.clone()),
                writes: [before, now + 1],
            });
        });
    }

    /// Forgets the namespaces that have been quiet.
    pub fn sweep(&self) {
        let (period, mut tenants) = (self.period(), self.tenants.lock());
        tenants.retain(|_, tenant| {
            tenant.advance(period);
            !tenant.history.is_empty() || tenant.counts.iter().any(|counts| counts.passes + counts.writes > 0)
        });
        tenants.shrink_to(64);
    }

    pub fn rates(&self) -> HashMap<Name, Rates> {
        let period = self.period();
        let seconds = PERIOD.as_secs_f64() + self.began.elapsed().as_secs_f64() % PERIOD.as_secs_f64();
        let rates = |tenant: &mut Tenant| {
            tenant.advance(period);
            let [before, now] = tenant.counts;
            let busiest = tenant.culprits.iter().max_by_key(|culprit| culprit.total());
            let quiet = if tenant.history.is_empty() { 0 } else { PERIODS_OF_HISTORY - tenant.history.len() };
            let history = std::iter::repeat_n(0, quiet).chain(tenant.history.iter().copied());
            Rates {
                writes: f64::from(before.writes + now.writes) / seconds,
                passes: f64::from(before.passes + now.passes) / seconds,
                errors: f64::from(before.errors + now.errors) / seconds,
                mean_wait: (before.waited + now.waited) / (before.passes + now.passes).max(1),
                culprit: busiest.map(|culprit| (culprit.clone(), f64::from(culprit.total()) / seconds)),
                history: history.map(|writes| writes as f32 / PERIOD.as_secs_f32()).collect(),
            }
        };
        self.tenants.lock().iter_mut().map(|(name, tenant)| (name.clone(), rates(tenant))).collect()
    }

    fn period(&self) -> u64 {
        self.began.elapsed().as_secs() / PERIOD.as_secs()
    }

    fn change(&self, namespace: &str, change: impl FnOnce(&mut Tenant)) {
        let (period, mut tenants) = (self.period(), self.tenants.lock());
        let tenant =
            tenants.entry(namespace.into()).or_insert_with(|| Tenant { period, ..Tenant::default() });
        tenant.advance(period);
        change(tenant);
    }
}

impl Tenant {
    fn advance(&mut self, period: u64) {
        for _ in (self.period..period).take(PERIODS_OF_HISTORY + 1) {
            self.history.push_back(self.counts[1].writes);
            while self.history.len() > PERIODS_OF_HISTORY || self.history.front() == Some(&0) {
                self.history.pop_front();
            }
            self.counts = [self.counts[1], Counts::default()];
            self.culprits.iter_mut().for_each(|culprit| culprit.writes = [culprit.writes[1], 0]);
            self.culprits.retain(|culprit| culprit.total() > 0);
        }
        self.period = self.period.max(period);
    }
}

impl Culprit {
    fn total(&self) -> u32 {
        self.writes[0] + self.writes[1]
    }
}
