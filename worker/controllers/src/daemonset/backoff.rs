//! Slows down the replacement of pods that keep failing on a node, usually because its kubelet rejects them.

use std::collections::HashMap;

use bulkhead_runtime::{Name, Uid, World};
use bulkhead_views::pod::Phase;
use bulkhead_views::{Node, Pod};
use jiff::{SignedDuration, Timestamp};

use super::daemon::{Daemon, Fit};

const FIRST: SignedDuration = SignedDuration::from_secs(1);
const LONGEST: SignedDuration = SignedDuration::from_mins(15);
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_mins(30);

/// Stored times are cut to whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// The last removal of a failed pod from a node.
struct Strike {
    pod: Uid,
    at: Timestamp,
    pause: SignedDuration,
}

#[derive(Default)]
pub struct Backoff {
    by_node: HashMap<Name, Strike>,
}

impl Backoff {
    /// For an owner that remembers nothing. A failed pod that is still there was probably being held back. Pauses
    /// double, so its pause cannot be much longer than the time that template and node had existed before it, and
    /// that bound is what it is given.
    pub fn inherit(daemon: &Daemon<'_>, pods: &[&Pod], world: &World<'_>) -> Self {
        let strike = |pod: &&Pod| {
            let name = pod.target_node().filter(|name| daemon.fit_by_name(name, world) != Fit::Unknown)?;
            let node = world.get::<Node>(name)?;
            let before = pod.meta.created.duration_since(daemon.since.max(node.meta.created));
            let pause = (before + FIRST + ROUNDING).clamp(FIRST, LONGEST);
            let strike = Strike { pod: Uid::default(), at: pod.meta.created, pause };
            (strike.ends()? > world.now()).then(|| (node.meta.name.clone(), strike))
        };
        let failed = pods.iter().filter(|pod| pod.status.phase == Phase::Failed && daemon.is_current(pod));
        Self { by_node: failed.filter_map(strike).collect() }
    }

    /// Until when a failed pod stays, if it does.
    pub fn holds(&self, node: &str, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        self.by_node.get(node).filter(|strike| strike.pod != pod.meta.uid)?.ends().filter(|end| *end > now)
    }

    /// Notes that a failed pod is being removed. Planning that twice counts once.
    pub fn strike(&mut self, node: &str, pod: &Pod, now: Timestamp) {
        let last = self.by_node.get(node).filter(|last| !last.is_forgotten(now));
        if last.is_none_or(|last| last.pod != pod.meta.uid) {
            let pause = last.map_or(FIRST, |last| (last.pause * 2).min(LONGEST));
            self.by_node.insert(node.into(), Strike { pod: pod.meta.uid.clone(), at: now, pause });
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.by_node.remove(node);
    }
}

impl Strike {
    fn ends(&self) -> Option<Timestamp> {
        self.at.checked_add(self.pause).ok()
    }

    fn is_forgotten(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > FORGOTTEN_AFTER
    }
}
