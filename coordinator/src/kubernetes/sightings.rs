//! What the apiservers behind one address have lately said of themselves. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_model::features::{Gates, UNBUILT, changes_controllers};
use tokio::time::Instant;

/// A balancer may pass an apiserver over many times. One that has not answered for this long has gone.
const FORGET_AFTER: Duration = Duration::from_secs(180);

/// All of the apiservers, as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub minor: u16,
    pub gates: Gates,
    /// Why no apiserver's gates are known.
    pub problem: Option<String>,
}

/// One run of one apiserver: the second in which it started.
pub type Run = u64;

#[derive(Default)]
pub struct Sightings {
    minors: BTreeMap<u16, Instant>,
    runs: BTreeMap<Run, (Instant, Gates)>,
}

impl Sightings {
    pub fn note_version(&mut self, minor: u16, now: Instant) {
        self.minors.insert(minor, now);
        self.minors.retain(|_, seen| now - *seen < FORGET_AFTER);
    }

    /// Returns whether its gates are known.
    pub fn note_run(&mut self, run: Run, now: Instant) -> bool {
        let Some((seen, _)) = self.runs.get_mut(&run) else { return false };
        *seen = now;
        self.runs.retain(|_, (seen, _)| now - *seen < FORGET_AFTER);
        true
    }

    /// `metrics` is an apiserver's whole page.
    pub fn note_gates(&mut self, metrics: &str, now: Instant) {
        let gate = |line: &str| {
            let (labels, value) = line.strip_prefix("kubernetes_feature_enabled{")?.split_once("} ")?;
            let name = labels.split(',').find_map(|label| label.strip_prefix("name="))?.trim_matches('"');
            changes_controllers(name).then(|| (name.to_owned(), value == "1"))
        };
        self.runs.insert(run_of(metrics), (now, metrics.lines().filter_map(gate).collect()));
    }

    /// The oldest version. A gate that is built counts if it is on in all, and one that is not if it is on in any.
    pub fn server(&self, problem: Option<String>) -> Option<Server> {
        let mut gates = Gates::new();
        for (name, is_on) in self.runs.values().flat_map(|(_, gates)| gates) {
            let all = gates.entry(name.clone()).or_insert(*is_on);
            *all = if UNBUILT.contains(&name.as_str()) { *all || *is_on } else { *all && *is_on };
        }
        let problem = problem.filter(|_| self.runs.is_empty());
        Some(Server { minor: *self.minors.keys().next()?, gates, problem })
    }
}

pub fn run_of(metrics: &str) -> Run {
    let start = metrics
        .lines()
        .find_map(|line| line.strip_prefix("process_start_time_seconds ")?.parse::<f64>().ok());
    start.unwrap_or_default() as Run
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(start: &str, value: u8) -> String {
        let gate = |name| format!("kubernetes_feature_enabled{{name=\"{name}\",stage=\"ALPHA\"}} {value}\n");
        let gates = ["HPAScaleToZero", "GenericWorkload", "WatchList"].map(gate).concat();
        format!("{gates}process_start_time_seconds {start}\n")
    }

    #[test]
    fn the_oldest_server_counts_until_it_has_gone() {
        let (mut sightings, now) = (Sightings::default(), Instant::now());
        assert_eq!(sightings.server(None), None);
        assert!(!sightings.note_run(1_700_000_000, now));
        for (minor, page) in [(36, page("1.70000000025e+09", 1)), (35, page("1.6e+09", 0))] {
            sightings.note_version(minor, now);
            sightings.note_gates(&page, now);
        }
        let server = |minor, zero| {
            let gates = [("GenericWorkload".into(), true), ("HPAScaleToZero".into(), zero)].into();
            Some(Server { minor, gates, problem: None })
        };
        assert_eq!(sightings.server(Some("a hiccup".into())), server(35, false));

        sightings.note_version(36, now + FORGET_AFTER);
        assert!(sightings.note_run(1_700_000_000, now + FORGET_AFTER));
        assert_eq!(sightings.server(None), server(36, true));
    }
}
