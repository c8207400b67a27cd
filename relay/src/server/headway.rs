//! Whether a first list that has failed is still worth waiting for.
//!
//! The apiserver cuts a list off after a minute. If that sent the workers to list for themselves, an apiserver that was
//! too slow for the relays' lists would get one more from each of them.

use bulkhead_feeds::LONG_LIST;
use tokio::time::Instant;

use crate::wire::LONGEST_SILENT_LIST;

/// The next try is in pages, none of which is long. If that breaks too, the fault may be this relay's.
const MOST_BREAKS: u32 = 2;

#[derive(Default)]
pub struct Headway {
    /// When the first and the last sign of life came, of all tries.
    span: Option<(Instant, Instant)>,
    is_under_way: bool,
    breaks: u32,
}

impl Headway {
    pub fn on_sign_of_life(&mut self, now: Instant) {
        self.is_under_way = true;
        self.span.get_or_insert((now, now)).1 = now;
    }

    pub fn on_new_try(&mut self) {
        self.breaks = self.breaks.saturating_add(std::mem::take(&mut self.is_under_way).into());
    }

    pub fn is_worth_waiting(&self, now: Instant) -> bool {
        let is_long_and_alive = |(first, last)| last - first >= LONG_LIST && now - last < LONGEST_SILENT_LIST;
        self.breaks <= MOST_BREAKS && self.span.is_some_and(is_long_and_alive)
    }
}
