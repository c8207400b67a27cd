//! Reads what the apiserver writes and serde would refuse.

use bulkhead_feeds::Name;
use bulkhead_protobuf::{FAR_FUTURE, FAR_PAST};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// For `deserialize_with`: the apiserver writes some empty lists and times as `null`.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// For `deserialize_with`. Users choose times such as "9999-12-31" for never, and one that is too late or too early
/// for [`Timestamp`] must not make its whole object unreadable.
pub fn any_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let parse = |text: Name| {
        let year = text.split('-').next().and_then(|year| year.parse::<u64>().ok());
        text.parse().or_else(|error| match year {
            Some(9999..) => Ok(FAR_FUTURE),
            None if text.starts_with('-') => Ok(FAR_PAST),
            _ => Err(error),
        })
    };
    Option::deserialize(deserializer)?.map(parse).transpose().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_time_that_is_out_of_range_is_replaced() {
        assert_eq!(FAR_FUTURE.to_string(), "9999-01-01T00:00:00Z");
        for late in ["9999-12-31T23:59:59Z", "33714-09-27T01:46:40Z"] {
            assert_eq!(any_time(json!(late)).unwrap(), Some(FAR_FUTURE));
        }
        assert_eq!(any_time(json!("1970-01-01T00:00:00Z")).unwrap(), Some(Timestamp::UNIX_EPOCH));
        assert_eq!(any_time(json!("-31719-01-01T00:00:00Z")).unwrap(), Some(FAR_PAST));
        assert_eq!(any_time(json!(null)).unwrap(), None);
        assert!(any_time(json!("2030-13-01T00:00:00Z")).is_err());
    }
}
