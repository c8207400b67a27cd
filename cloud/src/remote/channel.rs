//! The connection to a provider.

use std::net::IpAddr;
use std::time::Duration;

use bulkhead_controllers::cloud::ProviderFlags;
use bulkhead_serve::tls::{Dialer, Identity};
use http::Uri;
use tonic::transport::Channel;

use crate::SetupError;

/// While calls are in flight, so that a dead connection is given up.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// Connects when first used, and again after a break.
pub fn open(url: &str, flags: &ProviderFlags, insecure: bool) -> Result<Channel, SetupError> {
    let unusable = |cause: &str| SetupError(format!("cannot use --cloud-provider: {cause}"));
    let address = url.parse::<Uri>().map_err(|error| unusable(&error.to_string()))?;
    let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
    let dialer = if host.is_empty() {
        return Err(unusable("the URL has no host"));
    } else if address.scheme_str() == Some("https") {
        tls(flags).map_err(SetupError)?
    } else if insecure || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        Dialer::default()
    } else {
        // Calls carry credentials, and a forged reply could delete Nodes.
        return Err(unusable("http:// is for a provider on loopback; use https://, or --insecure"));
    };
    Ok(dialer.channel(&address, |endpoint| endpoint.http2_keep_alive_interval(PING_INTERVAL)))
}

fn tls(flags: &ProviderFlags) -> Result<Dialer, String> {
    let ca =
        flags.cloud_provider_ca_file.clone().ok_or("an https:// provider needs --cloud-provider-ca-file")?;
    let pair = "--cloud-provider-cert-file and --cloud-provider-key-file";
    let identity =
        Identity::from_flags(&flags.cloud_provider_cert_file, &flags.cloud_provider_key_file, pair)?;
    Dialer::with_tls(ca, identity, None)
}
