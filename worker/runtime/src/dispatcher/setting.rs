//! What a pass works with, and how it can end.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::ApiError;
use jiff::Timestamp;
use tokio::time::Instant;

use super::activity::Activity;
use super::calls::Calls;
use super::runner::{Notes, Runner};
use crate::cache::Live;
use crate::clock::{Contact, Seen};
use crate::home::Home;
use crate::metrics::Metrics;
use crate::reconciler::Context;
use crate::writer::{Ticket, Writer};

/// A wake-up further off is brought forward, which is harmless, and bounds the effect of a step in the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// The dispatcher's two neighbours, which it reads from and writes through.
pub struct Dispatcher {
    /// For traces.
    pub worker: String,
    pub live: Live,
    pub writer: Arc<Writer>,
    pub contact: Arc<Contact>,
    pub calls: Calls,
    pub activity: Activity,
    pub metrics: Metrics,
}

/// One pass over one key.
pub(super) struct Pass<'a> {
    pub dispatcher: &'a Dispatcher,
    pub runner: &'a Arc<Runner>,
    pub ticket: Ticket,
    pub key: &'a str,
    pub notes: &'a mut Notes,
    pub started: Instant,
    pub wake: Option<Instant>,
    /// How long the last call of the reconciler took.
    pub cost: Duration,
}

pub(super) enum End {
    Done,
    /// It gave way to other homes with work left.
    Yielded,
    /// It planned from an object that has changed since.
    Stale,
    Failed(String),
    Refused(ApiError),
    Paused,
    /// A namespace has used up its limit.
    Limited,
    /// The shard is not ours, or not listed yet. Gaining or listing it seeds the key again.
    Skipped,
}

pub(super) fn to_instant(time: Timestamp) -> Instant {
    let wait = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    // A time that has passed must not make a busy loop.
    Instant::now() + wait.clamp(Duration::from_millis(10), LONGEST_SLEEP)
}

pub fn to_timestamp(instant: Instant) -> Timestamp {
    let now = Instant::now();
    Timestamp::now() + instant.saturating_duration_since(now) - now.saturating_duration_since(instant)
}

impl Dispatcher {
    /// Sets the context's times to the present, and its doubts to those of `home`.
    pub fn bring_up_to_date(&self, context: &mut Context, home: &Home) {
        context.now = Timestamp::now();
        context.clock_step = context.now.duration_since(Seen::default().0);
        context.in_touch_since = self.contact.since().0 + context.clock_step;
        let doubts = self.writer.sender.ownership.doubts(home);
        context.doubts = doubts.into_iter().map(|(target, until)| (target, to_timestamp(until))).collect();
    }
}
