//! Cron schedules, in the dialect of the Go library robfig/cron, which the apiserver and stock use.
//!
//! No crate follows it. `cronexpr` and `croner` keep to Vixie cron, where `*/2` still counts as a star when the
//! two day fields are combined, or where a fixed time that daylight saving skips is made up for; `jiff-cron`
//! numbers weekdays from one. A schedule must not change its meaning when the controller is swapped.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::batch::seconds_after;

/// A schedule that does not fire by the end of this many further years never does.
const HORIZON_YEARS: i16 = 5;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScheduleError {
    #[error("expected exactly 5 fields, found {0}")]
    FieldCount(usize),
    #[error("{item:?} is not a value, range or step within {min}-{max}")]
    Item { item: String, min: i8, max: i8 },
    #[error("unrecognized descriptor: {0}")]
    Descriptor(String),
    #[error("{0:?} is not a duration")]
    Duration(String),
    #[error("unknown time zone {0}")]
    Zone(String),
}

#[derive(Debug)]
pub enum Schedule {
    /// At this many seconds after the last time.
    Every(i64),
    Calendar(Calendar),
}

#[derive(Debug)]
pub struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
    zone: TimeZone,
}

pub fn zone_named(name: &str, local: &TimeZone) -> Result<TimeZone, ScheduleError> {
    match name {
        "" => Ok(TimeZone::UTC),
        "Local" => Ok(local.clone()),
        _ => TimeZone::get(name).map_err(|_| ScheduleError::Zone(name.to_owned())),
    }
}

impl Schedule {
    /// `zone` applies unless the text names its own.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Self, ScheduleError> {
        let (zone, text) = match ["TZ=", "CRON_TZ="].iter().find_map(|prefix| text.strip_prefix(prefix)) {
            Some(rest) => {
                let (name, text) = rest.split_once(' ').unwrap_or((rest, ""));
                (zone_named(name, zone)?, text.trim())
            }
            None => (zone.clone(), text),
        };
        if let Some(period) = text.strip_prefix("@every ") {
            let seconds = whole_seconds(period).ok_or_else(|| ScheduleError::Duration(period.to_owned()))?;
            return Ok(Self::Every(seconds.max(1)));
        }
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(ScheduleError::Descriptor(text.to_owned())),
            _ => text,
        };
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(ScheduleError::FieldCount(fields.len()));
        };
        Ok(Self::Calendar(Calendar {
            minutes: Field::parse(minutes, 0, 59, &[])?,
            hours: Field::parse(hours, 0, 23, &[])?,
            days: Field::parse(days, 1, 31, &[])?,
            months: Field::parse(months, 1, 12, &MONTHS)?,
            weekdays: Field::parse(weekdays, 0, 6, &WEEKDAYS)?,
            zone,
        }))
    }

    /// The first time after `since`. `None` if it never fires.
    pub fn next(&self, since: Timestamp) -> Option<Timestamp> {
        let since = Timestamp::from_second(since.as_second()).ok()?;
        match self {
            Self::Every(period) => Some(seconds_after(since, *period)),
            Self::Calendar(calendar) => calendar.first_from(seconds_after(since, 1)),
        }
    }

    /// The last time after `since` and up to `now`. The cost does not depend on how many lie between.
    pub fn latest(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let mut latest = self.next(since).filter(|first| *first <= now)?;
        if let Self::Every(period) = self {
            return Some(seconds_after(latest, now.duration_since(latest).as_secs() / period * period));
        }
        // Nothing fires after `end` and up to `now`.
        let mut end = now;
        while latest.as_second() < end.as_second() {
            let middle = seconds_after(latest, end.duration_since(latest).as_secs() / 2);
            match self.next(middle).filter(|time| *time <= now) {
                Some(later) => latest = later,
                None => end = middle,
            }
        }
        Some(latest)
    }
}

impl Calendar {
    /// Fires whenever the wall clock shows a matching minute: never in an hour that daylight saving skips, and
    /// twice in one that it repeats.
    fn first_from(&self, mut from: Timestamp) -> Option<Timestamp> {
        let last_year = self.zone.to_datetime(from).year() + HORIZON_YEARS;
        loop {
            let offset = self.zone.to_offset(from);
            let time = offset.to_timestamp(self.first_match(offset.to_datetime(from), last_year)?).ok()?;
            match self.zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= time => from = change,
                _ => return Some(time),
            }
        }
    }

    fn first_match(&self, from: DateTime, last_year: i16) -> Option<DateTime> {
        let dates = from.date().series(1.day()).take_while(|date| date.year() <= last_year);
        dates.filter(|date| self.fires_on(*date)).find_map(|date| {
            let times =
                self.hours.values().flat_map(|hour| self.minutes.values().map(move |minute| (hour, minute)));
            let times = times.filter_map(|(hour, minute)| Time::new(hour, minute, 0, 0).ok());
            times.map(|time| date.to_datetime(time)).find(|time| *time >= from)
        })
    }

    /// If both day fields are restricted, either is enough.
    fn fires_on(&self, date: Date) -> bool {
        let (day, weekday) =
            (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        let is_the_day =
            if self.days.has_star || self.weekdays.has_star { day && weekday } else { day || weekday };
        is_the_day && self.months.has(date.month())
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Field {
    bits: u64,
    /// One of its items is `*` or `?`, with no step above one.
    has_star: bool,
}

impl Field {
    /// `names` stand for the values from `min` up.
    fn parse(text: &str, min: i8, max: i8, names: &[&str]) -> Result<Self, ScheduleError> {
        text.split(',').filter(|item| !item.is_empty()).try_fold(Self::default(), |field, item| {
            let more = Self::item(item, min, max, names);
            let more = more.ok_or_else(|| ScheduleError::Item { item: item.to_owned(), min, max })?;
            Ok(Self { bits: field.bits | more.bits, has_star: field.has_star || more.has_star })
        })
    }

    fn item(text: &str, min: i8, max: i8, names: &[&str]) -> Option<Self> {
        let value = |word: &str| {
            let named = (min..=max).zip(names).find(|(_, name)| word.eq_ignore_ascii_case(name));
            named.map(|(value, _)| value).or(word.parse().ok()).filter(|value| (min..=max).contains(value))
        };
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?)),
            None => (text, None),
        };
        let (first, last, is_star) = match range.split('-').collect::<Vec<_>>()[..] {
            // Whatever follows a star in a range is accepted, and means nothing.
            ["*" | "?", ..] => (min, max, true),
            [first] if step.is_some() => (value(first)?, max, false),
            [only] => (value(only)?, value(only)?, false),
            [first, last] => (value(first)?, value(last)?, false),
            _ => return None,
        };
        let step = step.unwrap_or(1);
        let bits = (first..=last).step_by(step).map(|value| 1 << value).sum();
        (first <= last).then_some(Self { bits, has_star: is_star && step == 1 })
    }

    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    fn values(self) -> impl Iterator<Item = i8> {
        (0..60).filter(move |value| self.has(*value))
    }
}

/// A duration as Go reads it, which unlike jiff allows units in any order, and fractions in each.
fn whole_seconds(text: &str) -> Option<i64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut nanos = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanos += (number.parse::<f64>().ok()? * scale).round();
        rest = tail;
        if rest.is_empty() {
            let sign = if text.starts_with('-') { -1 } else { 1 };
            return (nanos < i64::MAX as f64).then_some(sign * (nanos / 1e9) as i64);
        }
    }
}
