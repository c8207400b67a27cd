//! Value parsers for flags that are written as for Kubernetes' own programs.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use jiff::SignedDuration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDuration {
    #[error("expected a duration such as 500ms, 5s or 1h30m")]
    Malformed,
    #[error("a duration must not be negative")]
    Negative,
    #[error("must be above zero")]
    Zero,
    #[error("must be at most {0}")]
    TooLong(&'static str),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected true or false")]
pub struct BadBoolean;

#[derive(Debug, thiserror::Error)]
pub enum BadListenAddress {
    #[error("expected HOST:PORT ({0})")]
    Resolve(#[from] std::io::Error),
    #[error("the host has no address")]
    NoAddress,
}

/// A duration such as `500ms`, `5s` or `1h30m0s`.
pub fn duration(text: &str) -> Result<Duration, BadDuration> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let signed: SignedDuration = text.parse().map_err(|_| BadDuration::Malformed)?;
    signed.try_into().map_err(|_| BadDuration::Negative)
}

/// A duration that is not zero, for periods and time-outs.
pub fn positive_duration(text: &str) -> Result<Duration, BadDuration> {
    Some(duration(text)?).filter(|period| !period.is_zero()).ok_or(BadDuration::Zero)
}

/// Declare the flag with `num_args = 0..=1, require_equals = true, default_missing_value = "true"`, so
/// that `--flag`, `--flag=true` and `--flag=false` all work.
pub fn boolean(text: &str) -> Result<bool, BadBoolean> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(BadBoolean),
    }
}

/// `HOST:PORT`, or `:PORT` for every IPv4 interface.
pub fn listen_address(text: &str) -> Result<SocketAddr, BadListenAddress> {
    let addresses = match text.strip_prefix(':').map(str::parse::<u16>) {
        Some(Ok(port)) => return Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        _ => text.to_socket_addrs(),
    };
    addresses?.next().ok_or(BadListenAddress::NoAddress)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn durations_read_as_kubernetes_prints_them() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let [hours, minutes, millis] = [9000, 60, 60_000].map(|end| rng.random_range(0..end));
            let text = format!("{hours}h{minutes}m{}.{:03}s", millis / 1000, millis % 1000);
            assert_eq!(duration(&text), Ok(Duration::from_millis((hours * 60 + minutes) * 60_000 + millis)));
        }
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert_eq!(duration("250us"), Ok(Duration::from_micros(250)));
    }

    #[test]
    fn durations_need_a_unit_and_no_minus() {
        for text in ["", "5", "-5s", "1d", "fast"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(positive_duration("0s").is_err());
    }

    #[test]
    fn a_bare_port_listens_everywhere() {
        assert_eq!(listen_address(":80").unwrap(), "0.0.0.0:80".parse().unwrap());
        assert_eq!(listen_address("[::1]:80").unwrap(), "[::1]:80".parse().unwrap());
        assert!(listen_address("80").is_err());
    }
}
