//! Stock's flags for leader election.

use std::time::Duration;

use bulkhead_support::flags::{self, BadDuration};
use clap::ArgAction;

use crate::command::is_label;

/// kube-controller-manager's flags for its Lease.
#[derive(Clone, Debug, clap::Args)]
pub struct LeaderElection {
    /// Hold kube-controller-manager's Lease; if false, nothing keeps a stock manager from writing too
    #[arg(long = "leader-elect", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true",
        value_parser = flags::boolean)]
    pub enabled: bool,

    /// The name of that Lease
    #[arg(long = "leader-elect-resource-name", value_name = "NAME",
        default_value = "kube-controller-manager", value_parser = object_name)]
    pub resource_name: String,

    /// The namespace of that Lease
    #[arg(long = "leader-elect-resource-namespace",
        value_name = "NAME", default_value = "kube-system", value_parser = object_name)]
    pub resource_namespace: String,

    /// The kind of lock
    #[arg(long = "leader-elect-resource-lock", value_name = "KIND",
        default_value = "leases", value_parser = ["leases"])]
    pub resource_lock: String,

    /// How long other managers wait after the last renewal
    #[arg(long = "leader-elect-lease-duration",
        value_name = "DURATION", default_value = "15s", value_parser = up_to_an_hour)]
    pub lease_duration: Duration,

    /// How long workers may write after the last renewal
    #[arg(long = "leader-elect-renew-deadline",
        value_name = "DURATION", default_value = "10s", value_parser = up_to_an_hour)]
    pub renew_deadline: Duration,

    /// How often the Lease is read and renewed
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION",
        default_value = "2s", value_parser = up_to_an_hour)]
    pub retry_period: Duration,
}

fn object_name(text: &str) -> Result<String, &'static str> {
    let is_fine = text.len() <= 253 && text.split('.').all(is_label);
    is_fine.then(|| text.to_owned()).ok_or("expected a name of lower-case letters, digits, '-' and '.'")
}

pub fn up_to_an_hour(text: &str) -> Result<Duration, BadDuration> {
    Some(flags::positive_duration(text)?)
        .filter(|time| time.as_secs() <= 3600)
        .ok_or(BadDuration::TooLong("1h"))
}
