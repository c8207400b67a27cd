//! The certifier's flags, and the certificates that they stand for.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_serve::telemetry::LogFlags;
use bulkhead_support::flags;

use crate::holder::Holder;

const LIFETIMES: std::ops::RangeInclusive<u64> = 10..=100 * 365 * 24 * 3600;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Credentials for the apiserver [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The namespace of the fleet's Services and Secrets
    #[arg(long, value_name = "NAME")]
    pub(crate) namespace: String,
    /// What their names start with
    #[arg(long, value_name = "NAME", default_value = "bulkhead")]
    pub(crate) prefix: String,
    /// Which authorities to keep, each with the certificates that it signs
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "fleet,etcd")]
    pub(crate) authorities: Vec<Realm>,
    /// How long a certificate lasts. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = lifetime)]
    pub(crate) lifetime: Duration,
    /// How long an authority lasts. The next one is trusted after half of that, and signs after three quarters
    #[arg(long, value_name = "DURATION", default_value = "87600h", value_parser = lifetime)]
    pub(crate) authority_lifetime: Duration,
    #[command(flatten)]
    pub logs: LogFlags,
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = flags::duration(text).ok().filter(|it| LIFETIMES.contains(&it.as_secs()));
    lifetime.ok_or("expected a duration from 10s to a hundred years, such as 2160h")
}

/// etcd has an authority of its own, because it admits any certificate that its authority has signed.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Realm {
    Fleet,
    Etcd,
}

impl Realm {
    pub fn secret(self, prefix: &str) -> String {
        match self {
            Self::Fleet => format!("{prefix}-fleet-authority"),
            Self::Etcd => format!("{prefix}-etcd-authority"),
        }
    }

    /// Where the chart of 0.1.0 kept it. Going on with that one lets old and new pods work together.
    pub fn first_secret(self, prefix: &str) -> String {
        match self {
            Self::Fleet => format!("{prefix}-ca"),
            Self::Etcd => format!("{prefix}-etcd-ca"),
        }
    }

    pub fn holders(self, prefix: &str, namespace: &str) -> Vec<Holder> {
        let host = |service: &str| format!("{prefix}-{service}.{namespace}.svc");
        let holder = |role: &str, hosts: &[&str]| Holder {
            secret: format!("{prefix}-{role}-cert"),
            name: format!("bulkhead-{role}"),
            hosts: hosts.iter().copied().map(String::from).collect(),
        };
        match self {
            Self::Fleet => vec![
                holder("coordinator", &[&host("coordinator"), "localhost"]),
                holder("worker", &[&host("worker")]),
                holder("admin", &[]),
            ],
            Self::Etcd => vec![
                holder("etcd", &[&host("etcd"), &format!("*.{}", host("etcd")), "localhost"]),
                holder("etcd-client", &[]),
            ],
        }
    }
}
