//! What a worker knows of its own ability to work.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Room for any of the apiserver's usual messages.
const LONGEST_DETAIL: usize = 400;

/// For each kind, as kubectl names it, the newest version that any of its objects is known to have had.
pub type NewestVersions = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vitals {
    pub health: Health,
    /// The other workers tell by these whether their own feeds keep up.
    pub newest: NewestVersions,
}

/// The gap between healthy and unhealthy is wide, so that an apiserver that is slow for all makes no worker look better
/// off than another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Everything has been prompt for a while.
    #[default]
    Healthy,
    /// It has just started, something is slow, or it has only just recovered.
    Unsure,
    Unhealthy(Problem),
}

impl Health {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Unhealthy(problem) => Some(problem),
            Self::Healthy | Self::Unsure => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub cause: Cause,
    pub detail: String,
}

impl Problem {
    /// The detail is often another program's text, and ends up in logs.
    pub fn new(cause: Cause, detail: impl Display) -> Self {
        Self {
            cause,
            detail: detail.to_string().replace(char::is_control, " ").chars().take(LONGEST_DETAIL).collect(),
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::Unreachable => "its requests to the apiserver fail",
            Cause::Credentials => "the apiserver does not accept its credentials",
            Cause::Forbidden => "the apiserver denies it its basic rights",
            Cause::MissingRight => "a controller lacks a right",
            Cause::StalledFeed => "a watch has stopped delivering",
            Cause::Stuck => "it is stuck",
            Cause::BrokenKind => "the apiserver fails to list or watch a kind",
        };
        write!(f, "{cause} ({})", self.detail)
    }
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Unreachable,
    Credentials,
    Forbidden,
    MissingRight,
    StalledFeed,
    Stuck,
    BrokenKind,
}

impl Cause {
    /// Whether it stops every controller, and not only some.
    pub fn is_total(self) -> bool {
        matches!(self, Self::Unreachable | Self::Credentials | Self::Forbidden)
    }

    /// Whether any other manager would suffer from it too, so that making way for one cannot help.
    pub fn is_the_clusters(self) -> bool {
        self == Self::BrokenKind
    }
}
