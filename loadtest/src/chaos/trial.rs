//! Faults that strike a fleet which is otherwise well, and last until every namespace is served again. Each has its bound.

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Trial {
    /// A worker reaches the apiserver and no coordinator, well past its lease. An unfenced build fails this
    StaleOwner,
    /// A worker reaches its coordinator and not the apiserver
    CutOff,
    /// The same, silently
    BlackHole,
    /// A worker's credentials are refused
    Credentials,
    /// A worker's rights are gone
    Rights,
    /// A worker's watches deliver nothing, and nor do the relays'
    StoppedWatches,
    /// A worker is killed while the webhook on ClusterRoles is dead
    DeadWebhook,
    /// The same while it hangs
    HangingWebhook,
    /// No worker reaches the apiserver, so the spare must step in
    AllCutOff,
    /// Every relay is killed
    RelaysKilled,
    /// Every relay is paused
    RelaysStalled,
    /// No relay's watches deliver anything
    RelaysLag,
}

impl Trial {
    pub fn bound(self) -> Duration {
        Duration::from_secs(match self {
            Self::DeadWebhook | Self::HangingWebhook => 60,
            Self::AllCutOff => 90,
            _ if self.is_of_relays() => 5,
            _ => 20,
        })
    }

    pub fn is_of_relays(self) -> bool {
        matches!(self, Self::RelaysKilled | Self::RelaysStalled | Self::RelaysLag)
    }
}
