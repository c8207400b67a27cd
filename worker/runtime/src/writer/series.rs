//! Folds one object's Events into few stored ones, by the thresholds of Kubernetes' own clients.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_model::shard::hash_name;
use jiff::Timestamp;

use crate::plan::Event;

/// The tenth different message with one reason, and all after it, share one Event.
const COMBINE_FROM: usize = 10;

/// An object gets this many writes at once for each type of Event, and one more per [`REFILL`].
const BURST: f64 = 25.0;
const REFILL: Duration = Duration::from_secs(300);

/// One stored Event, which counts its repeats.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub event: Event,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
    pub was_sent: bool,
    is_combined: bool,
}

pub struct History {
    series: Vec<Series>,
    /// For normal Events, and for warnings.
    allowance: [f64; 2],
    refilled: Timestamp,
}

impl Default for History {
    fn default() -> Self {
        Self { series: Vec::new(), allowance: [BURST; 2], refilled: Timestamp::UNIX_EPOCH }
    }
}

impl History {
    /// Returns what to store. While `busy`, a batch that would end up combined is combined from the start.
    pub fn fold(&mut self, batch: &[(Event, Timestamp)], busy: bool) -> Vec<Series> {
        let mut touched = BTreeSet::new();
        let distinct: BTreeSet<_> = batch.iter().map(|(event, _)| (sort_of(event), &event.message)).collect();
        for (event, time) in batch {
            let is_flood = busy
                && distinct
                    .iter()
                    .filter(|(sort, _)| *sort == sort_of(event))
                    .nth(COMBINE_FROM - 1)
                    .is_some();
            touched.extend(self.add(event, *time, is_flood));
        }
        let Some((_, now)) = batch.last() else { return Vec::new() };
        let earned = now.duration_since(self.refilled).as_secs_f64().max(0.0) / REFILL.as_secs_f64();
        (self.allowance, self.refilled) = (self.allowance.map(|left| BURST.min(left + earned)), *now);
        let afford = |at: usize| {
            let series = &mut self.series[at];
            let left = &mut self.allowance[usize::from(series.event.is_warning)];
            (*left >= 1.0).then(|| {
                *left -= 1.0;
                let due = series.clone();
                series.was_sent = true;
                due
            })
        };
        touched.into_iter().filter_map(afford).collect()
    }

    /// Returns the series that changed.
    fn add(&mut self, event: &Event, time: Timestamp, is_flood: bool) -> Option<usize> {
        let alike =
            || self.series.iter().enumerate().filter(|(_, series)| sort_of(&series.event) == sort_of(event));
        let repeated =
            alike().find(|(_, series)| !series.is_combined && series.event.message == event.message);
        if event.once && repeated.is_some() {
            return None;
        }
        let is_combined =
            repeated.is_none() && !event.once && (is_flood || alike().count() >= COMBINE_FROM - 1);
        let existing = repeated
            .or_else(|| alike().find(|(_, series)| is_combined && series.is_combined))
            .map(|(at, _)| at);
        let mut event = event.clone();
        if is_combined {
            event.message.insert_str(0, "(combined from similar events): ");
        }
        let at = existing.unwrap_or_else(|| {
            let name = name_of(&event, time, self.series.len());
            self.series.push(Series {
                name,
                event: event.clone(),
                count: 0,
                first: time,
                last: time,
                was_sent: false,
                is_combined,
            });
            self.series.len() - 1
        });
        let series = &mut self.series[at];
        (series.event, series.last, series.count) = (event, time, series.count + 1);
        Some(at)
    }
}

/// Events of one sort can be combined.
fn sort_of(event: &Event) -> (&'static str, bool) {
    (event.reason, event.is_warning)
}

/// Names sort by time. One that is recorded once is named by its content instead, so any worker can find it.
fn name_of(event: &Event, time: Timestamp, serial: usize) -> String {
    let suffix = match event.once {
        true => hash_name(&format!("{}/{}/{}", event.about.uid, event.reason, event.message)).into(),
        false => time.as_nanosecond() + serial as i128,
    };
    let object = &event.about.name;
    format!("{}.{suffix:x}", &object[..object.floor_char_boundary(236)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Target;
    use crate::{Kind, Meta};

    fn created(pods: impl IntoIterator<Item = u32>) -> Vec<(Event, Timestamp)> {
        let set = Target::new(Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets"), &Meta::default());
        pods.into_iter()
            .map(|pod| (Event::normal(&set, "Created", format!("pod {pod}")), Timestamp::UNIX_EPOCH))
            .collect()
    }

    fn summary(stored: Vec<Series>) -> Vec<(String, u32, bool)> {
        stored.into_iter().map(|series| (series.event.message, series.count, series.was_sent)).collect()
    }

    #[test]
    fn a_repeat_raises_the_count_of_the_stored_event() {
        let mut history = History::default();
        assert_eq!(
            summary(history.fold(&created([1, 2]), true)),
            [("pod 1".into(), 1, false), ("pod 2".into(), 1, false)]
        );
        assert_eq!(summary(history.fold(&created([1, 1]), true)), [("pod 1".into(), 3, true)]);
    }

    #[test]
    fn the_tenth_message_starts_a_combined_event() {
        let stored = summary(History::default().fold(&created(1..=25), false));
        assert_eq!(stored.len(), 10);
        assert_eq!(stored[8], ("pod 9".into(), 1, false));
        assert_eq!(stored[9], ("(combined from similar events): pod 25".into(), 16, false));
    }

    #[test]
    fn under_load_a_flood_is_one_write() {
        let stored = summary(History::default().fold(&created(1..=25), true));
        assert_eq!(stored, [("(combined from similar events): pod 25".into(), 25, false)]);
    }

    #[test]
    fn many_repeats_of_one_message_are_no_flood() {
        assert_eq!(summary(History::default().fold(&created([1; 12]), true)), [("pod 1".into(), 12, false)]);
    }

    #[test]
    fn a_hot_object_is_cut_off_after_its_burst() {
        let mut history = History::default();
        assert_eq!((0..100).flat_map(|_| history.fold(&created([1]), false)).count(), 25);
    }

    #[test]
    fn a_standing_state_has_one_name_and_is_not_repeated() {
        let (event, time) = created([1]).remove(0);
        let mut history = History::default();
        let first = history.fold(&[(event.clone().once(), time)], false);
        assert!(history.fold(&[(event.clone().once(), time)], false).is_empty());
        assert_eq!(History::default().fold(&[(event.once(), Timestamp::MAX)], false)[0].name, first[0].name);
    }
}
