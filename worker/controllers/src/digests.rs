//! Digests of the settings that shape writes, by which a coordinator finds workers that disagree. They tell nothing of
//! a key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bulkhead_support::files::read_text;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::family_flags::FamilyFlags;

/// These say how often or by which way something is done, and not what. Every other flag of a controller counts.
const NOT_SHAPING: [&str; 13] = [
    "cloud-provider-ca-file",
    "cloud-provider-cert-file",
    "cloud-provider-key-file",
    "cloud-provider-timeout",
    "endpoint-updates-batch-period",
    "endpointslice-updates-batch-period",
    "horizontal-pod-autoscaler-sync-period",
    "mirroring-endpointslice-updates-batch-period",
    "namespace-sync-period",
    "node-monitor-period",
    "node-status-update-frequency",
    "resource-quota-sync-period",
    "route-reconciliation-period",
];

/// By flag, of those that are not at their default.
#[derive(Clone, Debug, Default)]
pub struct Digests {
    fixed: BTreeMap<String, u64>,
    /// The files that are opened each time that they are used.
    reread: BTreeMap<String, PathBuf>,
}

impl Digests {
    pub fn current(&self) -> BTreeMap<String, u64> {
        let reread = self.reread.iter().map(|(flag, path)| (flag.clone(), of_file(path)));
        self.fixed.clone().into_iter().chain(reread).collect()
    }

    pub(crate) fn set(&mut self, flag: &str, text: &str) {
        self.fixed.insert(flag.to_owned(), of_text(text));
    }
}

/// Line ends make no difference.
fn of_text(text: &str) -> u64 {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let hash = digest(&SHA256, lines.join("\n").as_bytes());
    hash.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn of_file(path: impl AsRef<std::path::Path>) -> u64 {
    of_text(&read_text(path).unwrap_or_default())
}

/// The same for the ways in which one value can be written.
fn spelling(matches: &ArgMatches, id: &str) -> String {
    fn typed<T: std::fmt::Debug + Clone + Send + Sync + 'static>(
        matches: &ArgMatches,
        id: &str,
    ) -> Option<String> {
        Some(format!("{:?}", matches.try_get_one::<T>(id).ok()??))
    }
    let as_given = || {
        let values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
        values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(",")
    };
    let parsers = [typed::<Duration>, typed::<bool>, typed::<f64>];
    parsers.iter().find_map(|parse| parse(matches, id)).unwrap_or_else(as_given)
}

/// It declares no flags, and reads those of [`FamilyFlags`].
impl Args for Digests {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Digests {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let command = FamilyFlags::augment_args(Command::new(""));
        let (defaults, mut digests) = (command.clone().try_get_matches_from([""])?, Self::default());
        for argument in command.get_arguments() {
            let id = argument.get_id().as_str();
            let Some(flag) = argument.get_long().filter(|flag| !NOT_SHAPING.contains(flag)) else { continue };
            let value = spelling(matches, id);
            if value == spelling(&defaults, id) {
                continue;
            }
            if let Ok(Some(path)) = matches.try_get_one::<PathBuf>(id) {
                digests.reread.insert(flag.to_owned(), path.clone());
            } else if argument.get_value_names().is_some_and(|names| names == ["FILE"]) {
                digests.fixed.insert(flag.to_owned(), of_file(value));
            } else {
                digests.set(flag, &value);
            }
        }
        Ok(digests)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|digests| *self = digests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn digests(flags: &[&str]) -> Digests {
        Settings::parse(flags.iter().copied()).unwrap().digests()
    }

    #[test]
    fn values_count_and_their_spelling_does_not() {
        let current = |flags| digests(flags).current();
        assert_eq!(current(&["--node-monitor-grace-period=50000ms", "--node-monitor-period=1s"]), [].into());
        assert_eq!(
            current(&["--node-eviction-rate=1", "--allocate-node-cidrs"]),
            current(&["--node-eviction-rate=1.0", "--allocate-node-cidrs=T"])
        );
        assert_ne!(
            current(&["--node-monitor-grace-period=40s"]),
            current(&["--node-monitor-grace-period=41s"])
        );
        assert_ne!(current(&["--cluster-cidr=10.0.0.0/8"]), current(&["--cluster-cidr=10.0.0.0/9"]));
    }

    #[test]
    fn a_file_counts_by_its_contents_as_they_are_when_it_is_used() {
        let folder = tempfile::tempdir().unwrap();
        let with_file = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            digests(&[&format!("--cluster-signing-key-file={}", folder.path().join(name).display())])
        };
        let (first, second) = (with_file("a", "one\ntwo\n"), with_file("b", "\u{feff}one\r\ntwo"));
        assert_eq!(first.current(), second.current());
        with_file("b", "three");
        assert_ne!(first.current(), second.current());
    }

    #[test]
    fn what_is_exempt_exists() {
        let command = FamilyFlags::augment_args(Command::new(""));
        assert!(NOT_SHAPING.iter().all(|flag| command.get_arguments().any(|it| it.get_long() == Some(flag))));
    }
}
