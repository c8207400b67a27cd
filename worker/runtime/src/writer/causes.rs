//! Which traced write last touched an object, so that the reconciles that it wakes join its trace.

use std::collections::HashMap;
use std::time::Duration;

use bulkhead_feeds::{Kind, Name};
use bulkhead_support::trace::Trace;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::plan::Target;

/// A key that is woken later than this after a write was woken by something else.
const ECHO: Duration = Duration::from_secs(2);
/// Room for a key's wait in its queue.
const KEPT_FOR: Duration = Duration::from_secs(60);
const MOST_KEPT: usize = 20_000;

type Object = (Kind, Name, Name);

#[derive(Default)]
pub struct Causes(Mutex<HashMap<Object, (Trace, Instant)>>);

impl Causes {
    /// Call it before sending: the watch can be quicker than the reply.
    pub fn note(&self, Target { kind, namespace, name, .. }: &Target) {
        let Some(trace) = Trace::current() else { return };
        let mut causes = self.0.lock();
        if causes.len() < MOST_KEPT {
            causes.insert((*kind, namespace.clone(), name.clone()), (trace, Instant::now()));
        }
    }

    pub fn of(&self, kind: Kind, namespace: &str, name: &str, waited: Duration) -> Option<Trace> {
        let (trace, time) = *self.0.lock().get(&(kind, namespace.into(), name.into()))?;
        (time.elapsed() < waited + ECHO).then_some(trace)
    }

    pub fn sweep(&self) {
        self.0.lock().retain(|_, (_, time)| time.elapsed() < KEPT_FOR);
    }
}
