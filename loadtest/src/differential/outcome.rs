//! What a run examined and found.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::compare::Difference;
use super::record::Record;
use super::script::Script;

const DIFFERENCES_SHOWN: usize = 12;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub scripts: usize,
    pub stock: Examined,
    pub bulkhead: Examined,
    /// The scripts that differed at first, and not when they were played again.
    pub unconfirmed: Vec<String>,
    /// The scripts that showed a known difference, by its reason.
    pub known: BTreeMap<String, Vec<String>>,
    pub findings: Vec<Finding>,
}

/// Counted over the first take of each script.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Examined {
    /// Those that the apiserver accepted.
    pub steps: usize,
    pub objects: usize,
    pub acts: usize,
    /// The objects that the engine deleted, by the account that it used.
    pub deleted_by: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct Finding {
    /// The seed or the file.
    pub origin: String,
    pub script: Script,
    pub differences: Vec<Difference>,
}

impl Examined {
    pub(super) fn add(&mut self, record: &Record) {
        self.steps += record.answers.iter().filter(|answer| *answer == "done").count();
        self.objects += record.lives.len();
        self.acts += record.lives.iter().map(|life| life.acts.len()).sum::<usize>();
        record
            .deleters
            .values()
            .for_each(|account| *self.deleted_by.entry(account.clone()).or_default() += 1);
    }
}

impl Outcome {
    /// Fails on a difference, and also if there was nothing in which to find one.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.findings.is_empty(),
            "the engines differ in {} of {} scripts",
            self.findings.len(),
            self.scripts
        );
        for Examined { steps, objects, .. } in [&self.stock, &self.bulkhead] {
            ensure!(*steps > 0 && *objects > 0, "the run examined nothing");
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        for (reason, origins) in &self.known {
            writeln!(f, "known ({}): {reason}", origins.join(", "))?;
        }
        if !self.unconfirmed.is_empty() {
            writeln!(f, "differed, but not when played again: {}", self.unconfirmed.join(", "))?;
        }
        for (engine, Examined { steps, objects, acts, deleted_by }) in
            [("stock", &self.stock), ("Bulkhead", &self.bulkhead)]
        {
            let (deleted, accounts) = (deleted_by.values().sum::<usize>(), deleted_by.len());
            write!(f, "under {engine}: {steps} steps, {objects} objects, {acts} destructive acts; ")?;
            writeln!(f, "{accounts} controllers deleted {deleted} objects")?;
        }
        writeln!(f, "{} of {} scripts differ", self.findings.len(), self.scripts)
    }
}

/// A file for `--replay`, with the differences as comments.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {}", self.origin)?;
        self.differences.iter().take(DIFFERENCES_SHOWN).try_for_each(|it| writeln!(f, "#   {it}"))?;
        if self.differences.len() > DIFFERENCES_SHOWN {
            writeln!(f, "#   and {} more", self.differences.len() - DIFFERENCES_SHOWN)?;
        }
        write!(f, "{}", self.script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_fails_unless_it_examined_something_under_both_engines() {
        let some = || Examined { steps: 1, objects: 1, ..Examined::default() };
        assert!(Outcome { stock: some(), ..Outcome::default() }.check().is_err());
        assert!(Outcome { stock: some(), bulkhead: some(), ..Outcome::default() }.check().is_ok());
    }
}
