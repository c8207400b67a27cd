//! The flags that choose a provider.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bulkhead_support::flags;

/// Providers remember a caller for 15 minutes, which a call's wait for its turn and its run must stay well within.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cloud")]
pub struct ProviderFlags {
    /// `static`, or a provider's URL. Empty or `external` leaves the cloud to another program
    #[arg(long, value_name = "PROVIDER", default_value = "", hide_default_value = true)]
    pub cloud_provider: ProviderChoice,
    /// The static provider's pools and inventory, or a file whose text is sent to the provider
    #[arg(long, value_name = "FILE")]
    pub cloud_config: Option<String>,
    /// The cluster's name, as the provider is told it
    #[arg(long, value_name = "NAME", default_value = "kubernetes")]
    pub cluster_name: String,
    /// The deadline of each call to the provider; at most 5m
    #[arg(long, value_name = "DURATION", value_parser = timeout, default_value = "1m")]
    pub cloud_provider_timeout: Duration,
    /// The CA bundle by which an https:// provider is known
    #[arg(long, value_name = "FILE")]
    pub cloud_provider_ca_file: Option<PathBuf>,
    /// The client certificate to show to an https:// provider
    #[arg(long, value_name = "FILE")]
    pub cloud_provider_cert_file: Option<PathBuf>,
    /// The key of --cloud-provider-cert-file
    #[arg(long, value_name = "FILE")]
    pub cloud_provider_key_file: Option<PathBuf>,
}

impl ProviderFlags {
    /// As in stock, an empty value names no file.
    pub fn config_file(&self) -> Option<&str> {
        self.cloud_config.as_deref().filter(|path| !path.is_empty())
    }
}

fn timeout(text: &str) -> Result<Duration, flags::BadDuration> {
    Some(flags::positive_duration(text)?)
        .filter(|timeout| *timeout <= LONGEST_TIMEOUT)
        .ok_or(flags::BadDuration::TooLong("5m"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderChoice {
    None,
    Static,
    Url(String),
}

impl FromStr for ProviderChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" | "external" => Ok(Self::None),
            "static" => Ok(Self::Static),
            _ if text.starts_with("http://") || text.starts_with("https://") => {
                Ok(Self::Url(text.to_owned()))
            }
            _ => Err(
                "expected static, external, or a provider's http:// or https:// URL; no cloud is built in",
            ),
        }
    }
}
