//! Addresses of gRPC servers.

use std::time::Duration;

use tonic::transport::Endpoint;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address such as https://127.0.0.1:7070")]
pub struct BadAddress(String);

/// Parses `https://HOST:PORT`, `http://HOST:PORT`, or just `HOST:PORT`.
pub fn endpoint(address: &str) -> Result<Endpoint, BadAddress> {
    let malformed = || BadAddress(address.to_owned());
    let (scheme, authority) = match address.split_once("://") {
        None => ("http", address),
        Some((scheme @ ("http" | "https"), rest)) => (scheme, rest.strip_suffix('/').unwrap_or(rest)),
        Some(_) => return Err(malformed()),
    };
    let (host, port) = authority.rsplit_once(':').ok_or_else(malformed)?;
    if host.is_empty() || authority.contains(['/', '@', '?', '#']) || port.parse::<u16>().is_err() {
        return Err(malformed());
    }
    let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}")).map_err(|_| malformed())?;
    Ok(endpoint.connect_timeout(CONNECT_TIMEOUT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_a_port_and_nothing_else() {
        for good in ["http://a.b:7070", "http://a.b:7070/", "a.b:7070"] {
            assert_eq!(endpoint(good).unwrap().uri(), "http://a.b:7070/");
        }
        assert!(endpoint("[::1]:1").is_ok());
        for bad in ["", "a", "http://a", ":1", "a:99999", "ftp://a:1", "a:1/b", "a b:1", "u@a:1"] {
            assert_eq!(endpoint(bad).unwrap_err(), BadAddress(bad.to_owned()));
        }
        assert_eq!(endpoint("https://a:1").unwrap().uri(), "https://a:1/");
    }
}
