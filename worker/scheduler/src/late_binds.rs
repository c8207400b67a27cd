//! After a forced move, binds that the last owner sent may still land, on room that looks free.
//!
//! Each of them carries its pod's resourceVersion. So nothing is placed until every waiting pod has been written
//! to: that either voids the bind, or meets a conflict and shows that it has landed. A few pods that a webhook keeps
//! from being written to hold up only the pods that would not fit if those few were on the same node.

use std::collections::BTreeSet;

use bulkhead_runtime::{Fate, Name};
use jiff::Timestamp;

pub struct LateBinds {
    /// When no bind can land any more.
    pub until: Timestamp,
    /// A write has gone out, so the pods have been listed anew, and the last owner never saw those that come later.
    pub is_complete: bool,
    pub suspects: BTreeSet<Name>,
    /// The suspects that have not been written to.
    pub untouched: BTreeSet<Name>,
    /// The pods whose turn came, and that have to wait until no bind is late.
    pub put_off: BTreeSet<Name>,
}

impl LateBinds {
    pub fn new(until: Timestamp) -> Self {
        let (suspects, untouched, put_off) = Default::default();
        Self { until, is_complete: false, suspects, untouched, put_off }
    }

    pub fn suspects(&self, key: &str) -> bool {
        self.suspects.contains(key)
    }

    pub fn put_off(&mut self, key: &str) {
        self.put_off.insert(key.into());
    }

    pub fn suspect(&mut self, key: &str) {
        if !self.is_complete {
            self.suspects.insert(key.into());
            self.untouched.insert(key.into());
        }
    }

    pub fn clear(&mut self, key: &str) {
        self.suspects.remove(key);
        self.untouched.remove(key);
    }

    pub fn settle(&mut self, key: &str, fate: &Fate) {
        self.is_complete |= *fate != Fate::Unsent;
        match fate {
            Fate::Done => self.clear(key),
            Fate::Unsent | Fate::Stale => self.untouched.extend(self.suspects.get(key).cloned()),
            // Only time will tell.
            Fate::Refused(_) => {}
        }
    }
}
