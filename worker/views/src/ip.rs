//! IP addresses, as the API holds them.

use std::fmt;
use std::net::IpAddr;

use bulkhead_runtime::Name;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    IPv4,
    IPv6,
    /// Such as a slice of host names.
    #[serde(other)]
    Other,
}

impl Family {
    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An address, or `None` for text that is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Name")]
pub struct LenientIp(pub Option<IpAddr>);

impl From<Name> for LenientIp {
    fn from(text: Name) -> Self {
        Self(parse(&text))
    }
}

/// The API still accepts leading zeros, which are decimal, and IPv4 addresses that are mapped into IPv6.
pub fn parse(text: &str) -> Option<IpAddr> {
    let with_leading_zeros = || {
        let octets: Option<Vec<u8>> = text.split('.').map(|octet| octet.parse().ok()).collect();
        <[u8; 4]>::try_from(octets?).ok().map(IpAddr::from)
    };
    text.parse().ok().or_else(with_leading_zeros).map(|ip: IpAddr| ip.to_canonical())
}

/// A CIDR in any spelling that [`parse`] takes, without its host bits.
pub fn parse_range(text: &str) -> Option<IpNet> {
    let (address, prefix) = text.split_once('/')?;
    let (ip, prefix): (_, u8) = (parse(address)?, prefix.parse().ok()?);
    let is_mapped = ip.is_ipv4() && address.contains(':');
    let prefix = if is_mapped { prefix.checked_sub(96)? } else { prefix };
    Some(IpNet::new(ip, prefix).ok()?.trunc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn irregular_addresses_become_canonical() {
        for (text, canonical) in
            [("010.0.0.001", "10.0.0.1"), ("::ffff:10.0.0.1", "10.0.0.1"), ("FD00:0:0::01", "fd00::1")]
        {
            assert_eq!(parse(text).unwrap().to_string(), canonical);
        }
        for text in ["", "10.0.0", "10.0.0.256", "web"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn irregular_ranges_become_canonical() {
        for text in ["10.8.1.0/24", "010.008.1.7/024", "::ffff:10.8.1.0/120"] {
            assert_eq!(parse_range(text).unwrap().to_string(), "10.8.1.0/24", "{text}");
        }
        for text in ["10.8.1.0", "10.8.1.0/33", "::ffff:10.8.1.0/24"] {
            assert_eq!(parse_range(text), None, "{text}");
        }
    }
}
