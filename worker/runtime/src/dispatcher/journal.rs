//! How one controller's latest passes ended, for `explain`.

use std::num::NonZeroUsize;

use bulkhead_support::trace::Trace;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::queue::Key;

/// Apart, so that a busy tenant's successes cannot push out another's failure.
const MOST_TROUBLED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MOST_CALM: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// A refusal may quote a whole object.
const LONGEST_TROUBLE: usize = 1024;

#[derive(Clone)]
pub struct LastPass {
    pub at: Instant,
    pub outcome: &'static str,
    pub trouble: Option<Box<str>>,
    pub trace: Option<Trace>,
}

pub struct Journal(Mutex<[LruCache<Key, LastPass>; 2]>);

impl Default for Journal {
    fn default() -> Self {
        // Unlike `LruCache::new`, this allocates nothing for a controller that has no keys.
        let empty = |most| {
            let mut passes = LruCache::unbounded();
            passes.resize(most);
            passes
        };
        Self([MOST_TROUBLED, MOST_CALM].map(empty).into())
    }
}

impl Journal {
    pub(super) fn note(&self, key: &Key, mut pass: LastPass) {
        pass.trouble = pass.trouble.map(|text| text[..text.floor_char_boundary(LONGEST_TROUBLE)].into());
        let [troubled, calm] = &mut *self.0.lock();
        let (into, out_of) = if pass.trouble.is_some() { (troubled, calm) } else { (calm, troubled) };
        out_of.pop(key);
        into.put(key.clone(), pass);
    }

    pub fn last(&self, key: &Key) -> Option<LastPass> {
        self.0.lock().iter().find_map(|passes| passes.peek(key)).cloned()
    }
}
