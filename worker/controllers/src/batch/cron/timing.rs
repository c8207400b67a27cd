//! Which start a CronJob owes, and when it owes the next.

use bulkhead_runtime::{Event, Plan, Reason, World};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::schedule::{Schedule, zone_named};
use super::view::CronJob;
use crate::batch::seconds_after;

/// Missing more starts than this draws a warning. The latest is made all the same.
const MANY_MISSES: i64 = 100;

pub struct Start {
    pub time: Timestamp,
    /// In RFC 3339, in the zone that `spec.timeZone` names.
    pub text: String,
}

/// The latest time since `last` that is due. Whatever keeps the schedule from working becomes a warning, and
/// then nothing but an edit wakes the CronJob.
pub fn due(
    cron: &CronJob,
    last: Timestamp,
    local: &TimeZone,
    world: &World<'_>,
    plan: &mut Plan,
) -> Option<Start> {
    let (spec, text, now) = (&cron.spec, &cron.spec.schedule, world.now());
    let mut warn = |reason, message: String| plan.event(Event::warning(cron, reason, message).once());
    let zone = match &spec.time_zone {
        Some(name) => Some(
            zone_named(name, local)
                .map_err(|error| warn("UnknownTimeZone", format!("invalid timeZone: {name:?}: {error}")))
                .ok()?,
        ),
        None => None,
    };
    if spec.suspend {
        world.explain(|| Reason::cause(cron, "Suspended", "is suspended"));
        return None;
    }
    if text.contains("TZ") {
        let advice =
            "see https://kubernetes.io/docs/concepts/workloads/controllers/cron-jobs/ for more details";
        let message =
            format!("CRON_TZ or TZ used in schedule {text:?} is not officially supported, {advice}");
        warn("UnsupportedSchedule", message);
    }
    let schedule = Schedule::parse(text, zone.as_ref().unwrap_or(local))
        .map_err(|error| warn("UnparseableSchedule", format!("unparseable schedule: {text:?} : {error}")))
        .ok()?;
    let Some(next) = schedule.next(schedule.latest(last, now).unwrap_or(last)) else {
        // Stock's words for a schedule that never fires.
        let cause = "time difference between two schedules is less than 1 second";
        warn("InvalidSchedule", format!("invalid schedule: {text} : {cause}"));
        return None;
    };

    let deadline = spec.starting_deadline_seconds.map(|seconds| seconds_after(now, seconds.saturating_neg()));
    let since = deadline.map_or(last, |deadline| deadline.max(last));
    if estimated_misses(&schedule, since, now) > Some(MANY_MISSES) {
        let advice = "Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        warn("TooManyMissedTimes", format!("too many missed start times. {advice}"));
    }
    plan.wake_at(next);
    let Some(time) = schedule.latest(since, now) else {
        world.explain(|| match schedule.latest(last, now).zip(spec.starting_deadline_seconds) {
            Some((missed, seconds)) => {
                let text = format!("has skipped its start at {missed}, since its startingDeadlineSeconds of {seconds} had passed, and waits");
                Reason::cause(cron, "MissedDeadline", text).until(next)
            }
            None => Reason::note(cron, "Scheduled", "starts no Job").until(next),
        });
        return None;
    };
    let offset = zone.unwrap_or(TimeZone::UTC).to_offset(time);
    let text = if offset.is_zero() { time.to_string() } else { time.display_with_offset(offset).to_string() };
    Some(Start { time, text })
}

/// As if all starts were as far apart as the first two.
fn estimated_misses(schedule: &Schedule, since: Timestamp, now: Timestamp) -> Option<i64> {
    let first = schedule.next(since)?;
    let period = schedule.next(first)?.duration_since(first).as_secs();
    Some(now.duration_since(first).as_secs().checked_div(period)? + 1)
}
