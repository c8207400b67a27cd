//! Where an autoscaler's history comes from: memory, else its annotation, else a cautious guess.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_runtime::{Uid, World};
use jiff::Timestamp;

use super::conditions::{ABLE_TO_SCALE, RESCALED, SCALING_LIMITED};
use super::history::{ANNOTATION, History, Horizon};
use super::views::Autoscaler;
use super::{AutoscalerFlags, limits};

/// Beyond two sync periods, how long after its lapse an annotation is still believed.
const GRACE: Duration = Duration::from_secs(60);

pub struct Recalled {
    pub uid: Uid,
    pub history: History,
    pub last_recommended: Timestamp,
}

pub struct Recall<'a> {
    autoscaler: &'a Autoscaler,
    world: &'a World<'a>,
    pub last: Option<Arc<Recalled>>,
    pub horizon: Horizon,
    /// The annotation, without what has lapsed.
    stored: Option<History>,
}

impl<'a> Recall<'a> {
    pub fn new(
        autoscaler: &'a Autoscaler,
        last: Option<Arc<Recalled>>,
        world: &'a World<'a>,
        flags: &AutoscalerFlags,
    ) -> Self {
        let horizon = limits::horizon(&autoscaler.spec, flags);
        let grace = flags.sync_period.saturating_mul(2).saturating_add(GRACE);
        let stale_at = world.now().checked_sub(grace).unwrap_or(Timestamp::MIN);
        let text = autoscaler.meta.annotations.get(ANNOTATION);
        let mut stored = text.and_then(|text| History::decode(text, horizon, stale_at));
        stored.iter_mut().for_each(|stored| stored.forget(horizon, world.now()));
        let last = last.filter(|last| last.uid == autoscaler.meta.uid);
        Self { autoscaler, world, last, horizon, stored }
    }

    /// The history up to now, with this pass's recommendation if it has one.
    pub fn with(&self, current: i32, recommended: Option<i32>) -> History {
        let now = self.world.now();
        let (mut history, until) = match (&self.last, self.stored.clone()) {
            (Some(memory), _) => (memory.history.clone(), memory.last_recommended),
            (None, Some(mut stored)) => {
                if stored.has_missed(current) {
                    stored.recommend(current, now);
                }
                (stored, now)
            }
            (None, None) => {
                // As far as anyone knows, the present size was wanted until this moment.
                let earlier =
                    recommended.filter(|wanted| self.rests_at_limit(current, *wanted)).unwrap_or(current);
                (History::steady(current, earlier), now)
            }
        };
        history.observe(current, self.autoscaler.status.last_scale_time);
        recommended.into_iter().for_each(|replicas| history.recommend(replicas, until));
        history.forget(self.horizon, now);
        history
    }

    /// Whether the status already says that nothing but a limit keeps the target where it is. Starting a window
    /// then would change no decision, only the status, and would do so after every move.
    fn rests_at_limit(&self, current: i32, recommended: i32) -> bool {
        let Autoscaler { spec, status, .. } = self.autoscaler;
        let steady = History::steady(current, recommended);
        let (limited, (reason, _)) = limits::limit(spec, &steady, current, recommended, self.world.now());
        limited == current
            && [limits::READY.0, RESCALED].contains(&status.reason(ABLE_TO_SCALE))
            && status.reason(SCALING_LIMITED) == reason
    }

    /// Whether the annotation would mislead the next owner. What has merely lapsed does not, and is not worth a write.
    pub fn is_outdated_by(&self, history: &History) -> bool {
        match &self.stored {
            Some(stored) => stored != history,
            None => history.encode().is_some(),
        }
    }
}
