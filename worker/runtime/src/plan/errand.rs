//! Writes that go on beside a key's later passes, for a key that has many independent things under way.

use std::sync::{Arc, OnceLock};

use bulkhead_feeds::ApiError;

use super::write::Write;

/// How an errand ended. It stops at the first write that fails.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Done,
    /// Its plan was dropped, or its shard has gone.
    Unsent,
    /// An object was not as the plan took it to be. The cache has been corrected.
    Stale,
    Refused(ApiError),
}

/// To be kept in the reconciler's memory.
pub struct Receipt(Arc<OnceLock<Fate>>);

impl Receipt {
    /// `None` while the errand is under way.
    pub fn fate(&self) -> Option<&Fate> {
        self.0.get()
    }
}

pub(crate) struct Errand {
    pub writes: Vec<Write>,
    fate: Arc<OnceLock<Fate>>,
}

impl Errand {
    pub(super) fn new(writes: Vec<Write>) -> (Self, Receipt) {
        let fate = Arc::<OnceLock<Fate>>::default();
        (Self { writes, fate: fate.clone() }, Receipt(fate))
    }

    /// Only the first fate counts.
    pub fn end(&self, fate: Fate) {
        self.fate.get_or_init(|| fate);
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.end(Fate::Unsent);
    }
}
