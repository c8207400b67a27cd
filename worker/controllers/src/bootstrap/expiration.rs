//! Reads a token's expiration as the apiserver does, so that a token is deleted, and loses its signature, exactly when
//! the apiserver stops accepting it. Go's RFC 3339 is stricter than jiff's in some ways and laxer in others.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

/// `None` if the apiserver cannot read it either. A fraction of a second counts as a whole one.
pub fn parse(text: &str) -> Option<Timestamp> {
    let (date, rest) = text.split_once('T')?;
    let (time, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let (time, fraction) = time.split_once(['.', ',']).unwrap_or((time, "0"));
    if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let [year, month, day] = numbers(date, '-', [4, 2, 2])?;
    let [hour, minute, second] = numbers(time, ':', [2, 2, 2]).or(numbers(time, ':', [1, 2, 2]))?;
    let local =
        DateTime::new(year, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0).ok()?;

    let has_fraction = fraction.bytes().any(|digit| digit != b'0');
    let since_epoch = local.duration_since(Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH)) - offset(zone)?;
    // The last day of 9999, which users write for "never", is past what a `Timestamp` holds.
    Some(Timestamp::from_second(since_epoch.as_secs() + i64::from(has_fraction)).unwrap_or(Timestamp::MAX))
}

fn offset(zone: &str) -> Option<SignedDuration> {
    let (sign, amount) = match zone.split_at_checked(1)? {
        ("Z", "") => return Some(SignedDuration::ZERO),
        ("+", amount) => (1, amount),
        ("-", amount) => (-1, amount),
        _ => return None,
    };
    let [hours, minutes] = numbers(amount, ':', [2, 2])?;
    (hours <= 24 && minutes <= 60).then(|| SignedDuration::from_mins(sign * i64::from(hours * 60 + minutes)))
}

fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i16; N]> {
    let parts: Vec<&str> = text.split(separator).collect();
    let is_laid_out = parts.iter().map(|part| part.len()).eq(widths)
        && parts.iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    let numbers: Vec<i16> = parts.iter().filter_map(|part| part.parse().ok()).collect();
    numbers.try_into().ok().filter(|_| is_laid_out)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::ago;

    use super::*;

    #[test]
    fn whatever_the_apiserver_reads_has_its_time() {
        for (text, seconds) in [
            ("2030-01-01T00:00:00Z", 0),
            ("2030-01-01T1:00:00Z", 3600),
            ("2030-01-01T00:00:00,0000000001Z", 1),
            ("2030-01-01T00:00:00.000-01:30", 5400),
            ("2030-01-02T01:00:00+24:60", 0),
        ] {
            assert_eq!(parse(text), Some(ago(-seconds)), "{text}");
        }
        assert_eq!(parse("9999-12-31T23:59:59Z"), Some(Timestamp::MAX));
    }

    #[test]
    fn what_only_others_read_has_none() {
        for text in [
            "2030-01-01 00:00:00Z",
            "2030-01-01t00:00:00z",
            "20300101T000000Z",
            "2030-01-01T00:00Z",
            "2030-01-01T00:00:60Z",
            "2030-01-01T00:00:00.Z",
            "2030-01-01T00:00:00+0100",
            "2030-01-01T00:00:00Z[UTC]",
            "2030-01-01T00:00:00Z\n",
            "2030-02-30T00:00:00Z",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
