//! Which controllers run, given `--controllers` and the other flags.

use bulkhead_model::features::Gates;
use bulkhead_runtime::Controller;

use crate::choice::Choice;
use crate::registry::{Entry, REGISTRY};
use crate::settings::{BadSettings, Settings};

#[derive(Default)]
pub struct Selection {
    pub controllers: Vec<Controller>,
    /// What stock would run and this worker does not, unless it was turned off by name. Each has its reason.
    pub missing: Vec<(String, String)>,
    /// They override the apiserver's.
    pub feature_gates: Gates,
}

impl Settings {
    pub fn select(&self) -> Selection {
        let mut selection =
            Selection { feature_gates: self.families.gates.split().0, ..Selection::default() };
        for entry in REGISTRY.iter().filter(|entry| entry.build.is_some()) {
            let concurrency = self.concurrency.0.get(entry.name);
            let by_name = self.choice_of(entry);
            if !by_name.unwrap_or(entry.is_on_by_default) || !(entry.applies)(&self.families) {
                continue;
            }
            let reason = match (entry.lacks)(&self.families) {
                _ if by_name.is_none() && !self.controllers.contains(&Choice::Defaults) => {
                    "not in --controllers".to_owned()
                }
                Some(flag) => format!("needs {flag}"),
                None => {
                    let tuned = |part| concurrency.into_iter().copied().fold(part, Controller::concurrency);
                    selection.controllers.extend(entry.parts(&self.families).into_iter().map(tuned));
                    continue;
                }
            };
            // Whether stock would run it depends on the server. A list without `*` leaves it out there too.
            if !entry.is_gated {
                selection.missing.push((entry.name.to_owned(), reason));
            }
        }
        selection
    }

    pub(crate) fn check_choices(&self) -> Result<(), BadSettings> {
        match REGISTRY.iter().find(|entry| entry.build.is_none() && self.choice_of(entry) == Some(true)) {
            Some(Entry { name, is_gated: true, .. }) => Err(BadSettings::Gated(name)),
            Some(Entry { name, .. }) => Err(BadSettings::NoCounterpart(name)),
            None => Ok(()),
        }
    }

    /// Every controller that exists, whether it is on or not.
    pub fn all_controllers(&self) -> Vec<Controller> {
        REGISTRY.iter().flat_map(|entry| entry.parts(&self.families)).collect()
    }

    /// The items of `--controllers`.
    pub fn choices(&self) -> Vec<String> {
        self.controllers.iter().filter(|choice| **choice != Choice::Nothing).map(Choice::to_string).collect()
    }

    /// As in stock, the first item that names a controller decides.
    fn choice_of(&self, entry: &Entry) -> Option<bool> {
        self.controllers.iter().find_map(|choice| match *choice {
            Choice::On(name) if name == entry.name => Some(true),
            Choice::Off(name) if name == entry.name => Some(false),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(flags: &[&str]) -> Selection {
        Settings::parse(flags.iter().copied()).unwrap().select()
    }

    fn runs(selection: &Selection, name: &str) -> bool {
        selection.controllers.iter().any(|controller| controller.name() == name)
    }

    fn reason<'a>(selection: &'a Selection, name: &str) -> Option<&'a str> {
        selection.missing.iter().find(|(missing, _)| missing == name).map(|(_, reason)| reason.as_str())
    }

    #[test]
    fn a_controller_that_is_turned_off_by_name_is_not_missed() {
        let selection = select(&["--controllers", "-replicaset,*"]);
        assert!(
            !runs(&selection, "replicaset-controller")
                && runs(&selection, "replicationcontroller-controller")
        );
        assert_eq!(reason(&selection, "replicaset-controller"), None);
    }

    #[test]
    fn in_a_pod_the_root_ca_publisher_needs_its_flag() {
        for (is_in_pod, missing) in [(true, Some("needs --root-ca-file")), (false, None)] {
            let mut settings = Settings::parse([]).unwrap();
            settings.set_own_root_ca("a bundle".to_owned(), is_in_pod);
            assert_eq!(reason(&settings.select(), "root-ca-certificate-publisher-controller"), missing);
        }
    }

    #[test]
    fn without_a_star_only_the_named_controllers_run() {
        let selection = select(&["--controllers=replicaset-controller"]);
        assert_eq!(
            selection.controllers.iter().map(Controller::name).collect::<Vec<_>>(),
            ["replicaset-controller"]
        );
        assert_eq!(reason(&selection, "replicationcontroller-controller"), Some("not in --controllers"));
        assert_eq!(reason(&selection, "token-cleaner-controller"), None);
    }

    #[test]
    fn asking_for_a_controller_that_bulkhead_lacks_is_an_error_that_says_why() {
        let check = |flag| Settings::parse([flag]).unwrap().check().map_err(|error| error.to_string());
        assert_eq!(check("--controllers=*,-svm,bootstrapsigner,tokencleaner"), Ok(()));
        assert!(check("--controllers=*,storage-version-gc").unwrap_err().contains("feature gate"));
        assert!(check("--controllers=selinux-warning-controller").unwrap_err().contains("no counterpart"));
    }

    #[test]
    fn all_that_stock_runs_by_default_is_built() {
        assert!(REGISTRY.iter().all(|entry| entry.build.is_some() || !entry.is_on_by_default));
    }

    #[test]
    fn bad_values_are_refused() {
        for flag in [
            "--controllers=*,-nonesuch",
            "--concurrent-rc-syncs=0",
            "--cluster-cidr=10.0.0.0/33",
            "--node-monitor-period=5",
        ] {
            assert!(Settings::parse([flag]).is_err(), "{flag}");
        }
    }

    #[test]
    fn every_controller_is_built_under_its_registered_name() {
        let settings = Settings::parse([]).unwrap();
        for entry in REGISTRY {
            for part in entry.parts(&settings.families) {
                assert_eq!(part.name(), entry.name);
            }
        }
    }
}
