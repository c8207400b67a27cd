use jiff::Timestamp;
use jiff::tz::TimeZone;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::schedule::{Schedule, ScheduleError};
use crate::batch::seconds_after;

fn parse(text: &str) -> Result<Schedule, ScheduleError> {
    Schedule::parse(text, &TimeZone::UTC)
}

/// The next `N` times, in UTC and to the minute.
fn times<const N: usize>(text: &str, since: &str) -> [String; N] {
    let (schedule, mut time) = (parse(text).unwrap(), format!("{since}Z").parse().unwrap());
    [(); N].map(|()| {
        time = schedule.next(time).unwrap();
        time.strftime("%FT%R").to_string()
    })
}

#[test]
fn fields_and_macros_mean_what_they_do_in_stock() {
    // From a Tuesday.
    for (text, expected) in [
        ("* * ? * ?", ["2030-01-01T00:01", "2030-01-01T00:02"]),
        ("50/9 * * * *", ["2030-01-01T00:50", "2030-01-01T00:59"]),
        ("+5,,07 1-20/19 * * *", ["2030-01-01T01:05", "2030-01-01T01:07"]),
        ("*/999  *-3 * * *", ["2030-01-01T01:00", "2030-01-01T02:00"]),
        ("0 0 1 FEB-dec/3 *", ["2030-02-01T00:00", "2030-05-01T00:00"]),
        ("0 0 * * Fri/1", ["2030-01-04T00:00", "2030-01-05T00:00"]),
        ("0 0 29 2 *", ["2032-02-29T00:00", "2036-02-29T00:00"]),
        ("@weekly", ["2030-01-06T00:00", "2030-01-13T00:00"]),
        ("@monthly", ["2030-02-01T00:00", "2030-03-01T00:00"]),
        ("@annually", ["2031-01-01T00:00", "2032-01-01T00:00"]),
        ("@every 1h30m", ["2030-01-01T01:30", "2030-01-01T03:00"]),
        ("CRON_TZ=Asia/Kathmandu  @midnight", ["2030-01-01T18:15", "2030-01-02T18:15"]),
    ] {
        assert_eq!(times(text, "2030-01-01T00:00"), expected, "{text}");
    }
}

#[test]
fn either_day_field_is_enough_unless_one_is_a_star_without_a_step() {
    for (fields, days) in [
        ("3 * 1", ["03", "07", "14"]),
        ("* * 1", ["07", "14", "21"]),
        ("*/1 * 1", ["07", "14", "21"]),
        ("3,* * 1", ["07", "14", "21"]),
        ("*/10 * 1", ["07", "11", "14"]),
        ("1-31 * 1", ["02", "03", "04"]),
        ("2 * */6", ["02", "05", "06"]),
    ] {
        assert_eq!(
            times(&format!("0 0 {fields}"), "2030-01-01T00:00"),
            days.map(|day| format!("2030-01-{day}T00:00"))
        );
    }
}

#[test]
fn a_skipped_time_is_left_out_and_a_repeated_one_fires_twice() {
    let spring = times("TZ=America/New_York 30 2 * * *", "2030-03-09T00:00");
    assert_eq!(spring, ["2030-03-09T07:30", "2030-03-11T06:30"]);
    let autumn = times("TZ=America/New_York 30 1 * * *", "2030-11-03T00:00");
    assert_eq!(autumn, ["2030-11-03T05:30", "2030-11-03T06:30", "2030-11-04T06:30"]);
}

#[test]
fn periods_are_whole_seconds_and_at_least_one() {
    for (text, seconds) in
        [("4.35m", 261), ("30s.5h1.s", 1831), ("1999ms", 1), ("5\u{b5}s", 1), ("0", 1), ("-1h", 1)]
    {
        assert!(
            matches!(parse(&format!("@every {text}")), Ok(Schedule::Every(period)) if period == seconds),
            "{text}"
        );
    }
}

#[test]
fn other_dialects_are_refused() {
    let fields =
        ["", "* * * *", "* * * * * *", "60 * * * *", "* * 0 * *", "* * * * 7", "* * L * *", "* * * * 1#2"];
    let items =
        ["5-1 * * * *", "*/0 * * * *", "1/2/3 * * * *", "1-2-3 * * * *", "/5 * * * *", "* * * * monday"];
    let others = [
        "@reboot",
        "@Daily",
        "@every",
        "@every 5",
        "@every 1d",
        "@every 9999999h",
        "TZ=UTC",
        "TZ=Mars @daily",
    ];
    for text in [&fields[..], &items, &others].concat() {
        assert!(parse(text).is_err(), "{text}");
    }
}

#[test]
fn no_text_makes_it_panic_or_go_backwards() {
    let pieces =
        ["*", "?", "0", "1", "31", "59", "-", "/", ",", "99999999999999999999", "feb", "\u{e9}", "h", "."];
    let mut rng = StdRng::seed_from_u64(1);
    let mut valid = 0;
    for _ in 0..5000 {
        let junk: String = (0..rng.random_range(1..5)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        let mut fields = ["*"; 5];
        fields[rng.random_range(0..5)] = &junk;
        for schedule in [fields.join(" "), format!("@every {junk}")].iter().flat_map(|text| parse(text)) {
            valid += 1;
            let since = Timestamp::from_second(rng.random_range(0..1 << 37)).unwrap();
            assert!(schedule.next(since).is_none_or(|next| next > since), "{junk}");
        }
    }
    assert!(valid > 500);
}

#[test]
fn it_agrees_with_watching_the_wall_clock_across_its_changes() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..60 {
        let zones = ["America/New_York", "America/Santiago", "Australia/Lord_Howe", "Europe/London"];
        let zone = TimeZone::get(zones.choose(&mut rng).unwrap()).unwrap();
        let change = zone
            .following(Timestamp::from_second(rng.random_range(1_000_000_000..2_000_000_000)).unwrap())
            .next();
        let since = seconds_after(change.unwrap().timestamp(), -60 * rng.random_range(0..1500));
        let (minute, step, hour) = (rng.random_range(0..60), rng.random_range(1..40), rng.random_range(0..4));
        let schedule = Schedule::parse(&format!("{minute}/{step} {hour},23 * * *"), &zone).unwrap();
        let mut last = None;
        for now in (1..3000).map(|minutes| seconds_after(since, minutes * 60)) {
            let clock = zone.to_datetime(now);
            if [hour, 23].contains(&clock.hour())
                && clock.minute() >= minute
                && (clock.minute() - minute) % step == 0
            {
                assert_eq!(schedule.next(last.unwrap_or(since)), Some(now));
                last = Some(now);
            }
            if rng.random_ratio(1, 300) {
                assert_eq!(schedule.latest(since, now), last);
            }
        }
    }
}
