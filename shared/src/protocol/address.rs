//! Addresses of gRPC servers.

use std::time::Duration;

use tonic::transport::Endpoint;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAddress {
    #[error("{0:?} is not an address such as http://127.0.0.1:7070")]
    Malformed(String),
    #[error("{0:?} asks for TLS, which is not built yet; use http://")]
    Tls(String),
}

/// Parses `http://HOST:PORT`, or just `HOST:PORT`.
pub fn endpoint(address: &str) -> Result<Endpoint, BadAddress> {
    let malformed = || BadAddress::Malformed(address.to_owned());
    let authority = match address.split_once("://") {
        None => address,
        Some(("http", rest)) => rest.strip_suffix('/').unwrap_or(rest),
        Some(("https", _)) => return Err(BadAddress::Tls(address.to_owned())),
        Some(_) => return Err(malformed()),
    };
    let (host, port) = authority.rsplit_once(':').ok_or_else(malformed)?;
    if host.is_empty() || authority.contains(['/', '@', '?', '#']) || port.parse::<u16>().is_err() {
        return Err(malformed());
    }
    let endpoint = Endpoint::from_shared(format!("http://{authority}")).map_err(|_| malformed())?;
    Ok(endpoint.connect_timeout(Duration::from_secs(3)))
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
            assert_eq!(endpoint(bad).unwrap_err(), BadAddress::Malformed(bad.to_owned()));
        }
        assert!(matches!(endpoint("https://a:1"), Err(BadAddress::Tls(_))));
    }
}
