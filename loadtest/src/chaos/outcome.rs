//! What a chaos run did and found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::User;
use serde::Serialize;

use super::checks::{Evidence, Verdict};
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
    checks: Vec<Verdict>,
}

impl Outcome {
    pub(super) fn new(
        options: &Options,
        schedule: &[Fault],
        evidence: &Evidence,
        [fault_time, convergence_time]: [Duration; 2],
        checks: Vec<Verdict>,
    ) -> Self {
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
            checks,
        }
    }

    /// Fails on any violation.
    pub fn check(&self) -> Result<()> {
        let mut text = String::new();
        for Verdict { name, violations, .. } in self.checks.iter().filter(|it| !it.violations.is_empty()) {
            text += &format!("\n{name}: {} violations", violations.len());
            text.extend(violations.iter().take(SHOWN).map(|violation| format!("\n  {violation}")));
        }
        ensure!(text.is_empty(), "some checks failed{text}");
        Ok(())
    }

    /// How many cases the check whose name starts so has looked at.
    pub fn examined(&self, check: &str) -> usize {
        self.checks.iter().find(|it| it.name.starts_with(check)).map_or(0, |it| it.examined)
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
        writeln!(f, "\n{:<60}{:>10}{:>12}", "check", "examined", "violations")?;
        for Verdict { name, examined, violations } in &self.checks {
            writeln!(f, "{name:<60}{examined:>10}{:>12}", violations.len())?;
        }
        Ok(())
    }
}
