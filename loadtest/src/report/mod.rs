//! Results: a table or JSON on standard output, and files with plots.

mod measurements;
mod page;
mod plot;
mod summary;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub use self::measurements::{Figures, Measurements, Row, Run, row};
use self::summary::Summary;
use crate::contender::Contender;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the results
    #[arg(short = 'o', long = "output", global = true, value_enum, default_value_t)]
    pub format: Format,

    /// Also write <benchmark>.json, .html and .svg into this directory
    #[arg(long, global = true, value_name = "DIR")]
    report: Option<PathBuf>,
}

impl Output {
    /// Fails before a long run, not after it.
    pub fn prepare(&self) -> Result<()> {
        let Some(dir) = &self.report else { return Ok(()) };
        fs::create_dir_all(dir).with_context(|| format!("--report: cannot create {}", dir.display()))
    }
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<P, M> {
    pub benchmark: &'static str,
    pub parameters: P,
    pub workers: usize,
    /// In the order in which they ran.
    pub runs: Vec<Run<M>>,
}

impl<P: Serialize, M: Measurements> Report<P, M> {
    pub fn print(&self, output: &Output) -> Result<()> {
        #[derive(Serialize)]
        struct Document<'a, R> {
            #[serde(flatten)]
            report: &'a R,
            machine: &'a str,
            summary: &'a Summary,
        }
        let (summary, machine) = (Summary::of(&self.runs), machine());
        let json =
            serde_json::to_string_pretty(&Document { report: self, machine: &machine, summary: &summary })?;
        let workers = if self.workers > 0 { format!(", {} workers", self.workers) } else { String::new() };
        let setting = format!("{}{workers}, on {machine}", serde_json::to_string(&self.parameters)?);
        match output.format {
            Format::Json => println!("{json}"),
            Format::Table => print!("{} {setting}\n\n{summary}", self.benchmark),
        }
        let Some(dir) = &output.report else { return Ok(()) };
        let page = page::render(self.benchmark, &setting, &summary);
        for (extension, text) in [("json", json), ("html", page.0), ("svg", plot::render(&summary).0)] {
            let path = dir.join(self.benchmark).with_extension(extension);
            fs::write(&path, text + "\n").with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1));
    format!("{cores} cores of {}", model.unwrap_or(std::env::consts::ARCH).trim())
}

/// A bar on standard error that goes when it is dropped.
pub fn progress(contender: Contender, what: &'static str, total: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix}: {msg} {wide_bar} {pos}/{len} {elapsed}")?;
    let bar = ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let bar = bar.with_prefix(contender.name()).with_message(what);
    if bar.is_hidden() {
        eprintln!("{}: {what}", contender.name());
    }
    bar.enable_steady_tick(Duration::from_millis(500));
    Ok(bar)
}

/// Latencies, in seconds.
#[derive(Debug, PartialEq, Serialize)]
pub struct Latency {
    pub samples: usize,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    /// By nearest rank, so with under 100 samples p99 is the worst.
    pub fn of(mut samples: Vec<Duration>) -> Self {
        samples.sort();
        let rank = |percent: usize| (samples.len() * percent).div_ceil(100).saturating_sub(1);
        let at = |percent| samples.get(rank(percent)).map_or(f64::NAN, Duration::as_secs_f64);
        Self { samples: samples.len(), p50: at(50), p99: at(99), max: at(100) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let latency = Latency::of([9, 1, 2].map(Duration::from_secs).into());
        assert_eq!(latency, Latency { samples: 3, p50: 2.0, p99: 9.0, max: 9.0 });
    }
}
