//! Plays seeded scripts under stock and under Bulkhead, and reports where the settled objects or the destructive acts
//! differ. A difference is confirmed by playing it again, and then shrunk to a few steps.
//!
//! To extend it, add kinds, values or themes to `catalog.yaml`.

mod catalog;
mod compare;
mod digest;
mod generate;
mod ledger;
mod outcome;
mod performance;
mod player;
mod record;
mod script;
mod shrink;
mod stage;
mod timers;
mod trials;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::FleetOptions;

use self::catalog::Catalog;
use self::compare::{Difference, Known};
use self::outcome::Finding;
pub use self::outcome::Outcome;
use self::script::Script;
use self::shrink::Candidate;
use self::trials::Trials;
use crate::arena::size;

#[derive(Clone, clap::Parser)]
pub struct Options {
    /// The seeds to draw scripts from, such as 1-50,77
    #[arg(long, value_delimiter = ',', default_value = "1-200", value_parser = seed_range)]
    seeds: Vec<RangeInclusive<u64>>,

    /// Steps in a script, after those that create its first objects
    #[arg(long, default_value_t = 8, value_parser = size().range(1..=100))]
    steps: usize,

    /// Play the scripts in these files, as an earlier run printed them, instead of seeds
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "seeds")]
    replay: Vec<PathBuf>,

    /// Print the scripts, and play nothing
    #[arg(long)]
    pub print: bool,

    /// The most scripts that are played side by side; there are fewer while the engine is slow to answer
    #[arg(long, default_value_t = 100, value_parser = size().range(1..=500))]
    at_once: usize,

    /// How often a script must differ under both engines before it is reported
    #[arg(long, default_value_t = 3, value_parser = size().range(1..=20))]
    takes: usize,

    /// How many of the scripts that differ are shrunk
    #[arg(long, default_value_t = 3)]
    shrink: usize,

    /// Keep each play's record here, and reuse those of the same programs: a run can be resumed, and stock need
    /// not play again for another build of Bulkhead
    #[arg(long, value_name = "DIR")]
    records: Option<PathBuf>,

    /// Kinds, values and themes to use instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,

    /// Known differences to use instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
}

fn seed_range(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse::<u64>()?..=last.parse()?;
    ensure!(!range.is_empty() && range.end() - range.start() < 100_000, "a range has 1 to 100,000 seeds");
    Ok(range)
}

impl Options {
    /// What `--print` prints.
    pub fn listing(&self) -> Result<String> {
        let scripts = self.scripts(&self.read_catalog()?)?;
        Ok(scripts.iter().map(|script| format!("{script}\n")).collect())
    }

    fn read_catalog(&self) -> Result<Catalog> {
        self.catalog
            .as_ref()
            .map_or_else(|| Catalog::parse(catalog::BUILT_IN), |file| read(file, Catalog::parse))
    }

    fn read_known(&self) -> Result<Vec<Known>> {
        self.known.as_ref().map_or_else(|| Known::parse(compare::BUILT_IN), |file| read(file, Known::parse))
    }

    /// Each script, as a finding in which nothing has been found yet.
    fn scripts(&self, catalog: &Catalog) -> Result<Vec<Finding>> {
        let untried = |origin: String, script: Script| Finding { origin, script, differences: Vec::new() };
        if self.replay.is_empty() {
            let draw = |seed: u64| untried(format!("seed {seed}"), generate::draw(catalog, seed, self.steps));
            return Ok(self.seeds.iter().cloned().flatten().map(draw).collect());
        }
        self.replay
            .iter()
            .map(|file| Ok(untried(file.display().to_string(), read(file, Script::parse)?)))
            .collect()
    }
}

fn read<T>(file: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let parsed = fs::read_to_string(file).map_err(Into::into).and_then(|text| parse(&text));
    parsed.with_context(|| format!("cannot read {}", file.display()))
}

/// Runs on fresh clusters in `dir`. An error means that the run broke; differences are in the outcome.
pub async fn run(dir: &Path, fleet: FleetOptions, options: &Options) -> Result<Outcome> {
    ensure!(fleet.workers > 1, "shards can move only between two or more workers");
    let (catalog, known) = (options.read_catalog()?, options.read_known()?);
    let records = options.records.clone().unwrap_or_else(|| dir.join("records"));
    let judge = Judge { trials: Trials::new(&catalog, dir, &records, fleet, options.at_once).await?, known };

    let mut outcome = judge.survey(options.scripts(&catalog)?).await?;
    judge.retry(&mut outcome.findings, options.takes).await?;
    let unconfirmed = outcome.findings.extract_if(.., |finding| finding.differences.is_empty());
    outcome.unconfirmed = unconfirmed.map(|finding| finding.origin).collect();

    outcome.findings.sort_by_key(|finding| !finding.differences.iter().any(Difference::is_act));
    let shrunk = options.shrink.min(outcome.findings.len());
    judge.shrink(&mut outcome.findings[..shrunk]).await?;
    Ok(outcome)
}

struct Judge<'a> {
    trials: Trials<'a>,
    known: Vec<Known>,
}

impl Judge<'_> {
    /// Plays each script once, and keeps those that differ.
    async fn survey(&self, untried: Vec<Finding>) -> Result<Outcome> {
        let scripts: Vec<_> = untried.iter().map(|finding| &finding.script).collect();
        let trials = self.trials.run(&scripts, 1).await?;
        let mut outcome = Outcome { scripts: untried.len(), ..Outcome::default() };
        for (mut finding, trial) in untried.into_iter().zip(trials) {
            outcome.stock.add(&trial.records[0]);
            outcome.bulkhead.add(&trial.records[1]);
            for known in &self.known {
                if trial.differences.iter().any(|difference| known.covers(&finding.script, difference)) {
                    outcome.known.entry(known.reason.clone()).or_default().push(finding.origin.clone());
                }
            }
            finding.differences = self.unknown(&finding.script, trial.differences);
            if !finding.differences.is_empty() {
                outcome.findings.push(finding);
            }
        }
        Ok(outcome)
    }

    /// Leaves each finding with the differences that hold over this many takes.
    async fn retry(&self, findings: &mut [Finding], takes: usize) -> Result<()> {
        let scripts: Vec<_> = findings.iter().map(|finding| &finding.script).collect();
        let differences = self.differences(&scripts, takes).await?;
        findings
            .iter_mut()
            .zip(differences)
            .for_each(|(finding, differences)| finding.differences = differences);
        Ok(())
    }

    /// A shorter script must show what came first among the differences, which is a destructive act if there is one.
    async fn shrink(&self, findings: &mut [Finding]) -> Result<()> {
        let mut scripts: Vec<_> = findings.iter().map(|finding| finding.script.clone()).collect();
        let shows = async |candidates: &[Candidate], takes: usize| {
            let scripts: Vec<_> = candidates.iter().map(|candidate| &candidate.script).collect();
            let shown = candidates.iter().zip(self.differences(&scripts, takes).await?);
            let is_same = |(candidate, shown): (&Candidate, Vec<Difference>)| {
                let sought = findings[candidate.origin].differences.first();
                sought.is_some_and(|sought| shown.iter().any(|difference| difference.is_like(sought)))
            };
            anyhow::Ok(shown.map(is_same).collect())
        };
        shrink::shrink(&mut scripts, shows).await?;
        findings.iter_mut().zip(scripts).for_each(|(finding, script)| finding.script = script);
        self.retry(findings, shrink::TAKES).await
    }

    async fn differences(&self, scripts: &[&Script], takes: usize) -> Result<Vec<Vec<Difference>>> {
        let trials = self.trials.run(scripts, takes).await?;
        Ok(scripts
            .iter()
            .zip(trials)
            .map(|(script, trial)| self.unknown(script, trial.differences))
            .collect())
    }

    fn unknown(&self, script: &Script, mut differences: Vec<Difference>) -> Vec<Difference> {
        differences.retain(|difference| !self.known.iter().any(|known| known.covers(script, difference)));
        differences
    }
}
