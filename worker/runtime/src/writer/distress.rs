//! Signs that writes do not get through. They only prompt probes, since one tenant's webhook can cause them too.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_feeds::ApiError;
use parking_lot::Mutex;
use tokio::time::Instant;

const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Distress(Mutex<Signs>);

#[derive(Default)]
struct Signs {
    /// When the first write was sent after the last that got through.
    unanswered_since: Option<Instant>,
    denied_accounts: BTreeSet<&'static str>,
}

impl Distress {
    pub(super) fn note_sent(&self) {
        self.0.lock().unanswered_since.get_or_insert_with(Instant::now);
    }

    pub(super) fn note_reply(&self, account: &'static str, error: Option<&ApiError>) {
        let mut signs = self.0.lock();
        if error.is_none_or(|error| error.rejects_object() || matches!(error.code, Some(404 | 409))) {
            signs.unanswered_since = None;
        } else if error.is_some_and(ApiError::lacks_right) {
            signs.denied_accounts.insert(account);
        }
    }

    /// Whether no write has got through for a while, although some were sent. It then starts to wait again.
    pub fn take_silence(&self) -> bool {
        self.0.lock().unanswered_since.take_if(|since| since.elapsed() >= PATIENCE).is_some()
    }

    /// The accounts that authorization has refused since the last call.
    pub fn take_denied_accounts(&self) -> BTreeSet<&'static str> {
        std::mem::take(&mut self.0.lock().denied_accounts)
    }
}
