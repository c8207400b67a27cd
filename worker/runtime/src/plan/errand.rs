//! Writes that go on beside a key's later passes, for a key that has many independent things under way.

use std::sync::{Arc, OnceLock};

use super::{Plan, Step, Write};
use crate::api::ApiError;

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

/// To be [remembered](Plan::remember).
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

impl Plan {
    /// Has writes made in order, each as it was planned, without waiting for them. The key is woken when
    /// they have ended. A failure stops no other step and causes no back-off: the reconciler must read the receipt.
    pub fn errand(&mut self, writes: Vec<Write>) -> Receipt {
        let fate = Arc::<OnceLock<Fate>>::default();
        self.steps.push(Step::Errand(Arc::new(Errand { writes, fate: fate.clone() })));
        Receipt(fate)
    }
}
