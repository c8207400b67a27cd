//! What a chaos run did and found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::User;
use serde::Serialize;

use super::checks::{Evidence, Verdict, longest_wait};
use super::court::Tried;
use super::options::Options;
use super::schedule::Fault;

/// How many of one check's violations are put into words. The JSON has all of them.
const SHOWN: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    parameters: Options,
    /// By kind.
    pub faults: BTreeMap<String, usize>,
    fault_seconds: f64,
    convergence_seconds: f64,
    /// Those that had a write accepted.
    pub incarnations: usize,
    /// A refused impersonation leaves no impersonated user in the log.
    writes_refused_by_the_fence: usize,
    /// From the beginning of a fault until some namespace's next repair.
    longest_wait_seconds: f64,
    trials: Vec<Tried>,
    checks: Vec<Verdict>,
}

impl Outcome {
    pub(super) fn new(
        options: &Options,
        schedule: &[Fault],
        evidence: &Evidence,
        [fault_time, convergence_time]: [Duration; 2],
        trials: Vec<Tried>,
        mut checks: Vec<Verdict>,
    ) -> Self {
        let late = trials.iter().filter(|tried| tried.served_after_seconds > tried.bound_seconds);
        let late = late.map(|tried| format!("{:?} took {:.1} s", tried.trial, tried.served_after_seconds));
        checks.push(Verdict::new("every trial ends within its bound", trials.len(), late));
        let mut faults = BTreeMap::new();
        schedule.iter().for_each(|fault| *faults.entry(fault.kind()).or_default() += 1);
        let writers = evidence.audit.iter().filter(|it| it.was_accepted()).filter_map(|it| it.incarnation());
        let refused =
            evidence.audit.iter().filter(|it| it.code() == 403 && it.account() == User::Worker.name());
        Self {
            parameters: options.clone(),
            faults,
            fault_seconds: fault_time.as_secs_f64(),
            convergence_seconds: convergence_time.as_secs_f64(),
            incarnations: writers.collect::<BTreeSet<_>>().len(),
            writes_refused_by_the_fence: refused.count(),
            longest_wait_seconds: longest_wait(evidence).as_secs_f64(),
            trials,
            checks,
        }
    }

    /// Fails on any violation, and on any check that had nothing to examine.
    pub fn check(&self) -> Result<()> {
        let mut text = String::new();
        for Verdict { name, violations, .. } in self.checks.iter().filter(|it| !it.violations.is_empty()) {
            text += &format!("\n{name}: {} violations", violations.len());
            text.extend(violations.iter().take(SHOWN).map(|violation| format!("\n  {violation}")));
        }
        text.extend(
            self.checks
                .iter()
                .filter(|it| it.examined == 0)
                .map(|it| format!("\n{}: nothing was examined", it.name)),
        );
        ensure!(text.is_empty(), "some checks failed{text}");
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { parameters: Options { seed, faults, .. }, fault_seconds, convergence_seconds, .. } = self;
        writeln!(
            f,
            "chaos, seed {seed}: {faults} faults in {fault_seconds:.0} s, then {convergence_seconds:.0} s to converge\n"
        )?;
        for (kind, count) in &self.faults {
            writeln!(f, "{kind:<60}{count:>10}")?;
        }
        writeln!(f, "\n{:<60}{:>10}", "incarnations that wrote", self.incarnations)?;
        writeln!(f, "{:<60}{:>10}", "writes refused by the fence", self.writes_refused_by_the_fence)?;
        writeln!(f, "{:<60}{:>10.1}", "longest wait of a namespace (s)", self.longest_wait_seconds)?;
        writeln!(f, "\n{:<60}{:>10}{:>12}", "trial", "served (s)", "bound (s)")?;
        for Tried { trial, served_after_seconds, bound_seconds } in &self.trials {
            writeln!(f, "{:<60}{served_after_seconds:>10.1}{bound_seconds:>12}", format!("{trial:?}"))?;
        }
        writeln!(f, "\n{:<60}{:>10}{:>12}", "check", "examined", "violations")?;
        for Verdict { name, examined, violations } in &self.checks {
            writeln!(f, "{name:<60}{examined:>10}{:>12}", violations.len())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_run_that_examined_nothing_fails() {
        let (options, evidence) = (Options::parse_from(["chaos"]), Evidence::default());
        let verdicts = crate::chaos::checks::ALL.iter().map(|(_, check)| check(&evidence)).collect();
        let outcome = Outcome::new(&options, &[], &evidence, [Duration::ZERO; 2], Vec::new(), verdicts);
        let failure = outcome.check().unwrap_err().to_string();
        assert_eq!(failure.matches("nothing was examined").count(), outcome.checks.len());
    }
}
