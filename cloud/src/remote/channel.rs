//! The connection to a provider.

use std::net::IpAddr;
use std::time::Duration;

use bulkhead_provider::ProviderFlags;
use bulkhead_serve::tls::{Dialer, Identity};
use http::Uri;
use tonic::transport::Channel;

use crate::SetupError;

/// While calls are in flight, so that a dead connection is given up.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// Connects when first used, and again after a break.
pub fn open(url: &str, flags: &ProviderFlags, insecure: bool) -> Result<Channel, SetupError> {
    let address = url.parse::<Uri>()?;
    let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
    let dialer = if host.is_empty() {
        return Err(SetupError::NoHost);
    } else if address.scheme_str() == Some("https") {
        tls(flags)?
    } else if insecure || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        Dialer::default()
    } else {
        // Calls carry credentials, and a forged reply could delete Nodes.
        return Err(SetupError::PlainText);
    };
    Ok(dialer.channel(&address, |endpoint| endpoint.http2_keep_alive_interval(PING_INTERVAL)))
}

fn tls(flags: &ProviderFlags) -> Result<Dialer, SetupError> {
    let ca = flags.cloud_provider_ca_file.clone().ok_or(SetupError::NoCa)?;
    let pair = "--cloud-provider-cert-file and --cloud-provider-key-file";
    let identity =
        Identity::from_flags(&flags.cloud_provider_cert_file, &flags.cloud_provider_key_file, pair)?;
    Ok(Dialer::with_tls(ca, identity, None)?)
}
