//! The policy: a KubeSchedulerConfiguration, checked and reduced to what the scheduler reads.

mod arguments;
mod checks;
mod points;
mod profile;
mod spelling;
#[cfg(test)]
mod tests;

use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::arguments::{Strategy, Weighted};
pub use self::checks::scheduler_name;
use self::checks::{API_VERSION, BadConfig, KIND, MOST_SECONDS, within};
pub use self::profile::Profile;
use self::profile::StatedProfile;
use crate::queue::Backoff;

pub const DEFAULT_NAME: &str = "default-scheduler";
const STOCK_LEASE: &str = "kube-scheduler";
const DEFAULT_BACKOFF_SECONDS: (i64, i64) = (1, 10);

#[derive(Clone, Debug)]
pub struct Config {
    /// At least one.
    pub profiles: Vec<Profile>,
    pub backoff: Backoff,
    /// The Lease in kube-system that must be held while the scheduler runs.
    pub lease: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        let (initial, longest) = DEFAULT_BACKOFF_SECONDS;
        let backoff = Backoff {
            initial: SignedDuration::from_secs(initial),
            longest: SignedDuration::from_secs(longest),
        };
        Self { profiles: vec![Profile::default()], backoff, lease: None }
    }
}

impl Config {
    pub fn read(path: &str) -> Result<Self, BadConfig> {
        bulkhead_support::files::read_yaml::<File>(path)?.try_into()
    }

    /// Gives `name` to a profile without one.
    pub fn named(mut self, name: &str) -> Self {
        self.profiles
            .iter_mut()
            .filter(|profile| profile.name.is_empty())
            .for_each(|profile| profile.name = name.into());
        let replaces_stock = self.profile(DEFAULT_NAME).is_some();
        Self { lease: self.lease.or(replaces_stock.then(|| STOCK_LEASE.into())), ..self }
    }

    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    api_version: String,
    kind: String,
    profiles: Option<Vec<StatedProfile>>,
    extenders: Option<Vec<IgnoredAny>>,
    leader_election: Option<LeaderElection>,
    percentage_of_nodes_to_score: Option<i64>,
    pod_initial_backoff_seconds: Option<i64>,
    pod_max_backoff_seconds: Option<i64>,
    // These concern kube-scheduler's process, and no placement.
    client_connection: IgnoredAny,
    delay_cache_until_active: IgnoredAny,
    enable_contention_profiling: IgnoredAny,
    enable_profiling: IgnoredAny,
    parallelism: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct LeaderElection {
    leader_elect: Option<bool>,
    resource_name: String,
    resource_namespace: String,
    // The coordinator times its Leases itself.
    lease_duration: IgnoredAny,
    renew_deadline: IgnoredAny,
    resource_lock: IgnoredAny,
    retry_period: IgnoredAny,
}

impl LeaderElection {
    fn lease(self) -> Result<Option<String>, BadConfig> {
        if self.leader_elect == Some(false) {
            return Ok(None);
        } else if !matches!(self.resource_namespace.as_str(), "" | "kube-system") {
            return Err(BadConfig::LeaseNamespace);
        }
        (!self.resource_name.is_empty()).then(|| scheduler_name(&self.resource_name)).transpose()
    }
}

impl TryFrom<File> for Config {
    type Error = BadConfig;

    fn try_from(file: File) -> Result<Self, BadConfig> {
        if (file.api_version.as_str(), file.kind.as_str()) != (API_VERSION, KIND) {
            return Err(BadConfig::Header);
        } else if file.extenders.is_some_and(|extenders| !extenders.is_empty()) {
            return Err(BadConfig::Extenders);
        }
        let stated = file
            .profiles
            .filter(|profiles| !profiles.is_empty())
            .unwrap_or_else(|| vec![StatedProfile::default()]);
        let resolve = |stated: StatedProfile| stated.resolve(file.percentage_of_nodes_to_score);
        let profiles = stated.into_iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
        for (at, Profile { name, .. }) in profiles.iter().enumerate() {
            if name.is_empty() && profiles.len() > 1 {
                return Err(BadConfig::UnnamedProfile);
            } else if profiles[..at].iter().any(|earlier| earlier.name == name) {
                return Err(BadConfig::RepeatedProfile(name.to_string()));
            }
        }
        let initial = file.pod_initial_backoff_seconds.unwrap_or(DEFAULT_BACKOFF_SECONDS.0);
        let longest = file.pod_max_backoff_seconds.unwrap_or(DEFAULT_BACKOFF_SECONDS.1);
        let backoff = Backoff {
            initial: SignedDuration::from_secs(within(
                "podInitialBackoffSeconds",
                initial,
                1..=MOST_SECONDS,
            )?),
            longest: SignedDuration::from_secs(within(
                "podMaxBackoffSeconds",
                longest,
                initial..=MOST_SECONDS,
            )?),
        };
        Ok(Self { profiles, backoff, lease: file.leader_election.unwrap_or_default().lease()? })
    }
}
