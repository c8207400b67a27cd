//! The items of `--controllers`.

use std::fmt;
use std::str::FromStr;

use crate::registry::full_name;

/// One item of `--controllers`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Choice {
    /// The one item of an empty list, with which no controller runs.
    Nothing,
    Defaults,
    On(&'static str),
    Off(&'static str),
}

#[derive(Debug, thiserror::Error)]
#[error("there is no controller called {0:?}")]
pub(crate) struct UnknownController(String);

impl FromStr for Choice {
    type Err = UnknownController;

    fn from_str(item: &str) -> Result<Self, UnknownController> {
        let known = |name: &str| full_name(name).ok_or_else(|| UnknownController(name.to_owned()));
        match item.trim() {
            "" => Ok(Self::Nothing),
            "*" => Ok(Self::Defaults),
            item => item
                .strip_prefix('-')
                .map_or_else(|| known(item).map(Self::On), |name| known(name).map(Self::Off)),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => Ok(()),
            Self::Defaults => f.write_str("*"),
            Self::On(name) => f.write_str(name),
            Self::Off(name) => write!(f, "-{name}"),
        }
    }
}
