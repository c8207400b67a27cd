//! Results, as a table or as JSON.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::arena::Contender;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// One line of the table: its label, the value, and how many decimals to show.
pub struct Row(pub String, pub f64, pub usize);

pub fn row(label: impl Into<String>, value: f64, decimals: usize) -> Row {
    Row(label.into(), value, decimals)
}

pub trait Measurements: Serialize {
    fn rows(&self) -> Vec<Row>;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<P, M> {
    pub benchmark: &'static str,
    pub parameters: P,
    pub workers: usize,
    pub runs: Vec<Run<M>>,
}

#[derive(Serialize)]
pub struct Run<M> {
    pub engine: Contender,
    #[serde(flatten)]
    pub measurements: M,
}

impl<P: Serialize, M: Measurements> Report<P, M> {
    pub fn print(&self, format: Format) -> Result<()> {
        match format {
            Format::Json => println!("{}", serde_json::to_string_pretty(self)?),
            Format::Table => {
                println!(
                    "{} {}, {} workers\n",
                    self.benchmark,
                    serde_json::to_string(&self.parameters)?,
                    self.workers
                );
                print!("{}", table(&self.runs));
            }
        }
        Ok(())
    }
}

/// A column per run, and Bulkhead's ratio to tuned stock if both ran.
fn table<M: Measurements>(runs: &[Run<M>]) -> String {
    let columns: Vec<_> = runs.iter().map(|run| run.measurements.rows()).collect();
    let column_of = |engine| runs.iter().position(|run| run.engine == engine);
    let compared = column_of(Contender::Bulkhead).zip(column_of(Contender::TunedStock));
    let mut labels: Vec<(&str, usize)> = Vec::new();
    for Row(label, _, decimals) in columns.iter().flatten() {
        if !labels.contains(&(label, *decimals)) {
            labels.push((label, *decimals));
        }
    }
    let line = |label: &str, cells: Vec<String>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:>15}")).collect();
        format!("{label:<52}{cells}\n")
    };
    let names = runs.iter().map(|run| run.engine.name()).chain(compared.map(|_| "ratio"));
    let mut text = line("", names.map(String::from).collect());
    for (label, decimals) in labels {
        let value = |rows: &Vec<Row>| rows.iter().find(|row| row.0 == label).map_or(f64::NAN, |row| row.1);
        let values: Vec<_> = columns.iter().map(value).collect();
        let ratio = compared.map(|(ours, theirs)| values[ours] / values[theirs]);
        let cell = |(value, decimals): (f64, usize)| {
            if value.is_finite() { format!("{value:.decimals$}") } else { "-".into() }
        };
        let cells = values.iter().map(|&value| (value, decimals)).chain(ratio.map(|ratio| (ratio, 2)));
        text += &line(label, cells.map(cell).collect());
    }
    text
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

    impl Measurements for f64 {
        fn rows(&self) -> Vec<Row> {
            vec![Row("time".into(), *self, 1)]
        }
    }

    #[test]
    fn the_ratio_is_bulkhead_over_tuned_stock_in_either_order() {
        let runs = [(Contender::Bulkhead, 2.0), (Contender::TunedStock, 8.0)];
        let text = table(&runs.map(|(engine, measurements)| Run { engine, measurements }));
        let words: Vec<_> = text.split_whitespace().collect();
        assert_eq!(words, ["bulkhead", "tuned-stock", "ratio", "time", "2.0", "8.0", "0.25"]);
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let latency = Latency::of([9, 1, 2].map(Duration::from_secs).into());
        assert_eq!(latency, Latency { samples: 3, p50: 2.0, p99: 9.0, max: 9.0 });
    }
}
