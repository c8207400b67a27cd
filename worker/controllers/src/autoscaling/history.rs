//! The recent recommendations and scalings that stabilization windows and policies look back on.
//!
//! Memory alone would not do: each move would start the windows again, and frequent moves would never let a target
//! shrink. So whatever still holds a decision back is also kept in an annotation. A steady autoscaler has none of
//! that, and needs no writes.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const ANNOTATION: &str = "bulkhead.internal/scaling-history";

/// How long each part of a history matters.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub up_window: Duration,
    pub down_window: Duration,
    pub longest_policy: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The target's size, by which a scaling that this history missed is noticed.
    replicas: i32,
    /// The latest recommendation. It has no time, so repeating it changes nothing.
    recommended: i32,
    /// Earlier ones above all that followed, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    higher: Vec<Past>,
    /// Earlier ones below all that followed, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lower: Vec<Past>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scalings: Vec<Scaling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Past {
    replicas: i32,
    until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Scaling {
    from: i32,
    to: i32,
    at: Timestamp,
}

impl History {
    /// One in which nothing but `recommended` was ever recommended.
    pub fn steady(replicas: i32, recommended: i32) -> Self {
        Self { replicas, recommended, higher: Vec::new(), lower: Vec::new(), scalings: Vec::new() }
    }

    /// `None` if the text is not a history, or all of it had lapsed by `stale_at`: nobody has kept it up since.
    pub fn decode(text: &str, horizon: Horizon, stale_at: Timestamp) -> Option<Self> {
        let mut history: Self = serde_json::from_str(text).ok()?;
        history.forget(horizon, stale_at);
        history.holds_back().then_some(history)
    }

    /// `None` if nothing is worth storing.
    pub fn encode(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| self.holds_back())
    }

    fn holds_back(&self) -> bool {
        !(self.higher.is_empty() && self.lower.is_empty() && self.scalings.is_empty())
    }

    /// Whether the target has a size that this history does not account for.
    pub fn has_missed(&self, replicas: i32) -> bool {
        replicas != self.replicas && self.scalings.last().is_none_or(|last| last.to != replicas)
    }

    /// Adds a recommendation. The one before it was last made at `until`.
    pub fn recommend(&mut self, replicas: i32, until: Timestamp) {
        let past = Past { replicas: std::mem::replace(&mut self.recommended, replicas), until };
        self.higher.push(past);
        self.higher.retain(|past| past.replicas > replicas);
        self.lower.push(past);
        self.lower.retain(|past| past.replicas < replicas);
    }

    /// Notes the target's size. A scaling is recorded before it is made, so one that left no trace is dropped.
    pub fn observe(&mut self, replicas: i32, last_scaled: Option<Timestamp>) {
        let was_reported = |at: Timestamp| last_scaled.is_some_and(|time| time.as_second() >= at.as_second());
        self.scalings.pop_if(|last| last.from == replicas && !was_reported(last.at));
        self.replicas = replicas;
    }

    pub fn intend(&mut self, to: i32, at: Timestamp) {
        self.scalings.push(Scaling { from: self.replicas, to, at });
    }

    pub fn forget(&mut self, horizon: Horizon, now: Timestamp) {
        self.higher.retain(|past| is_within(horizon.down_window, past.until, now));
        self.lower.retain(|past| is_within(horizon.up_window, past.until, now));
        self.scalings.retain(|scaling| is_within(horizon.longest_policy, scaling.at, now));
    }

    /// The lowest and the highest recommendation that are not forgotten.
    pub fn range(&self) -> (i32, i32) {
        let oldest = |list: &[Past]| list.first().map_or(self.recommended, |past| past.replicas);
        (oldest(&self.lower), oldest(&self.higher))
    }

    /// The target's size `period` ago, as far as the autoscaler changed it.
    pub fn size_before(&self, period: Duration, now: Timestamp) -> i32 {
        let recent = self.scalings.iter().filter(|scaling| is_within(period, scaling.at, now));
        recent
            .fold(self.replicas, |size, scaling| size.saturating_sub(scaling.to.saturating_sub(scaling.from)))
    }
}

fn is_within(span: Duration, time: Timestamp, now: Timestamp) -> bool {
    !span.is_zero() && time.checked_add(span).is_ok_and(|end| end > now)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::ago;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_range_is_that_of_every_sample_in_its_window() {
        let [up, down] = [4, 9];
        let [up_window, down_window] = [up, down].map(Duration::from_secs);
        let horizon = Horizon { up_window, down_window, longest_policy: Duration::ZERO };
        let mut rng = StdRng::seed_from_u64(1);
        let (mut history, mut samples) = (History::steady(3, 3), vec![3]);
        for second in 1..2000 {
            samples.push(if rng.random_bool(0.3) {
                rng.random_range(0..8)
            } else {
                samples[samples.len() - 1]
            });
            history.recommend(samples[samples.len() - 1], ago(1 - second));
            history.forget(horizon, ago(-second));
            let last = |count: u64| samples.iter().rev().take(count as usize).copied();
            assert_eq!(history.range(), (last(up).min().unwrap(), last(down).max().unwrap()));
            if let Some(text) = history.encode() {
                assert_eq!(History::decode(&text, horizon, ago(-second)).as_ref(), Some(&history));
            }
        }
    }
}
