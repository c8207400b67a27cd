//! How long a pod may still stay on a node with NoExecute taints.
//!
//! Its time runs from when a limit began to apply to it. For a pod that was never edited, that follows from the
//! Node's record. For any other it is stored on the pod, since nothing tells when its tolerations changed.

use std::time::Duration;

use bulkhead_runtime::Write;
use bulkhead_views::Pod;
use bulkhead_views::pod::EVICTION_COUNTDOWN;
use bulkhead_views::taints::{NO_EXECUTE, Taint, Toleration};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::flags::after;
use super::taint_times::{self, Record};

/// The limit that first applied, and since when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Countdown {
    since: Timestamp,
    seconds: u64,
}

impl Countdown {
    /// `None` beyond the end of time.
    fn end(self) -> Option<Timestamp> {
        after(self.since, Duration::from_secs(self.seconds))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    countdown: Countdown,
    /// Of the pod. An edit that nobody saw may have lifted the limit for a while.
    generation: i64,
}

/// What the last pass knew of a pod.
#[derive(Clone, Copy)]
pub enum Earlier {
    Nothing,
    NoLimit,
    Running(Countdown),
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Stays,
    Intolerant,
    Limited { countdown: Countdown, deadline: Timestamp },
}

impl Verdict {
    pub fn is_due(self, now: Timestamp) -> bool {
        match self {
            Self::Stays => false,
            Self::Intolerant => true,
            Self::Limited { deadline, .. } => deadline <= now,
        }
    }
}

/// As in stock, a running countdown is not cut short by a further taint that is tolerated, or by a lower limit.
pub fn judge(pod: &Pod, taints: &[&Taint], record: &Record, earlier: Earlier, now: Timestamp) -> Verdict {
    if taints.iter().any(|taint| toleration_of(pod, taint).is_none()) {
        return Verdict::Intolerant;
    }
    let shortest = taints.iter().filter_map(|taint| limit_for(pod, taint)).min();
    let first = taints.iter().filter_map(|taint| by_record(pod, taint, record, now)).min();
    let (Some(shortest), Some(first)) = (shortest, first) else { return Verdict::Stays };
    let starting_now = Countdown { since: now, seconds: shortest };
    let countdown = match earlier {
        Earlier::Running(countdown) => countdown,
        Earlier::NoLimit => starting_now,
        Earlier::Nothing if is_unedited(pod) => first,
        Earlier::Nothing => stored(pod).unwrap_or(starting_now),
    };
    // The limit may have been raised since, or the taint lifted and set again.
    let ends = [countdown, Countdown { seconds: shortest, ..countdown }, first].map(Countdown::end);
    match ends {
        [Some(as_begun), Some(as_raised), Some(as_recorded)] => {
            Verdict::Limited { countdown, deadline: as_begun.max(as_raised).max(as_recorded) }
        }
        _ => Verdict::Stays,
    }
}

/// Brings the pod's annotation up to date. It goes through the status, where a kubelet's edits also go.
pub fn store(pod: &Pod, countdown: Option<Countdown>) -> Option<Write> {
    let text = countdown
        .filter(|_| !is_unedited(pod))
        .map(|countdown| json!(Stored { countdown, generation: pod.meta.generation }).to_string());
    (text.as_deref() != pod.meta.annotations.get(EVICTION_COUNTDOWN)).then(|| {
        Write::patch(pod, json!({"metadata": {"annotations": {EVICTION_COUNTDOWN: text}}}))
            .subresource("status")
    })
}

fn stored(pod: &Pod) -> Option<Countdown> {
    let stored: Stored = serde_json::from_str(pod.meta.annotations.get(EVICTION_COUNTDOWN)?).ok()?;
    (stored.generation == pod.meta.generation).then_some(stored.countdown)
}

/// Before Kubernetes 1.33 pods have no generation, so any may have been edited.
fn is_unedited(pod: &Pod) -> bool {
    pod.meta.generation == 1
}

fn toleration_of<'a>(pod: &'a Pod, taint: &Taint) -> Option<&'a Toleration> {
    pod.spec.tolerations.iter().find(|toleration| toleration.may_tolerate(taint))
}

fn limit_for(pod: &Pod, taint: &Taint) -> Option<u64> {
    Some(u64::try_from(toleration_of(pod, taint)?.toleration_seconds?).unwrap_or(0))
}

/// The countdown that this taint started, if the pod's tolerations have always been what they are.
fn by_record(pod: &Pod, taint: &Taint, record: &Record, now: Timestamp) -> Option<Countdown> {
    let seconds = limit_for(pod, taint)?;
    let exact = Countdown { since: record.exact_since(taint).unwrap_or(now), seconds };
    let since_forerunner = || {
        let since = record.key_since(taint).filter(|since| *since < exact.since)?;
        Some(Countdown { since, seconds: seconds.max(limit_for_forerunner(pod, taint)?) })
    };
    let countdown = since_forerunner().unwrap_or(exact);
    let scheduled = pod.status.conditions.scheduled_changed;
    let bound = scheduled.into_iter().fold(pod.meta.created, Timestamp::max);
    // Stored times are cut to the second, and no pod is to get less than it asked for.
    Some(Countdown { since: countdown.since.max(after(bound, Duration::from_secs(1))?), ..countdown })
}

/// The limit under the taint that this one replaced: its twin, or itself with another value. `None` if there may
/// have been none.
fn limit_for_forerunner(pod: &Pod, taint: &Taint) -> Option<u64> {
    if let Some(twin) = taint_times::twin_of(&taint.key) {
        return limit_for(pod, &Taint { key: twin.into(), effect: NO_EXECUTE.into(), ..Taint::default() });
    }
    let minds_the_value = |it: &Toleration| it.key == taint.key && it.operator != "Exists";
    limit_for(pod, taint).filter(|_| !pod.spec.tolerations.iter().any(minds_the_value))
}
