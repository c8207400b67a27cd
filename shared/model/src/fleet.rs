//! A fleet's name, which keeps it apart from the other fleets in a cluster.

use std::fmt;
use std::str::FromStr;

/// The default one is the fleet that stands in for kube-controller-manager.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetName(String);

impl FromStr for FleetName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_fine = name.len() <= 40
            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
            && !name.ends_with('-');
        is_fine.then(|| Self(name.to_owned())).ok_or("expected up to 40 lower-case letters, digits and '-'")
    }
}

impl fmt::Display for FleetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FleetName {
    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }

    /// What the names of its objects start with.
    pub fn stem(&self) -> String {
        if self.is_default() { "bulkhead".to_owned() } else { format!("bulkhead.{}", self.0) }
    }

    pub fn role(&self, part: &str) -> String {
        format!("{}:{part}", self.stem())
    }

    pub fn lease(&self) -> String {
        if self.is_default() { "kube-controller-manager".to_owned() } else { self.stem() }
    }
}
