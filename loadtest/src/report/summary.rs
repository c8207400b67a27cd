//! Repeated runs, boiled down to a median and a range for each figure and engine.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::measurements::{Measurements, Row, Run};
use crate::contender::Contender;

/// What Bulkhead is divided by.
const BASELINES: [Contender; 2] = [Contender::TunedStock, Contender::Floor];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.retain(|value| value.is_finite());
        values.sort_by(f64::total_cmp);
        let (min, max) = (*values.first()?, *values.last()?);
        Some(Self { median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), min, max })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figure {
    pub label: String,
    #[serde(skip)]
    pub decimals: usize,
    pub engines: BTreeMap<Contender, Spread>,
    /// Ratios of medians.
    bulkhead_over: BTreeMap<Contender, f64>,
}

#[derive(Serialize)]
pub struct Summary {
    /// How often each engine ran.
    pub runs: BTreeMap<Contender, usize>,
    pub figures: Vec<Figure>,
}

impl Summary {
    pub fn of<M: Measurements>(runs: &[Run<M>]) -> Self {
        let mut counts = BTreeMap::new();
        let mut rows: Vec<(Contender, Row)> = Vec::new();
        for run in runs {
            *counts.entry(run.engine).or_default() += 1;
            rows.extend(run.measurements.rows().into_iter().map(|row| (run.engine, row)));
        }
        let mut figures: Vec<Figure> = Vec::new();
        for (_, Row(label, _, decimals)) in &rows {
            if figures.iter().any(|figure| figure.label == *label) {
                continue;
            }
            let spread = |engine: &Contender| {
                let own = rows.iter().filter(|(of, row)| of == engine && row.0 == *label);
                Some((*engine, Spread::of(own.map(|(_, row)| row.1).collect())?))
            };
            let engines: BTreeMap<_, _> = counts.keys().filter_map(spread).collect();
            let ratio = |baseline| {
                let ratio = engines.get(&Contender::Bulkhead)?.median / engines.get(&baseline)?.median;
                ratio.is_finite().then_some((baseline, ratio))
            };
            let bulkhead_over = BASELINES.into_iter().filter_map(ratio).collect();
            figures.push(Figure { label: label.clone(), decimals: *decimals, engines, bulkhead_over });
        }
        Self { runs: counts, figures }
    }

    /// The table's cells, with the heading first.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let is_used =
            |baseline: &_| self.figures.iter().any(|figure| figure.bulkhead_over.contains_key(baseline));
        let baselines: Vec<_> = BASELINES.into_iter().filter(is_used).collect();
        let mut heading = vec![String::new()];
        heading.extend(self.runs.iter().map(|(engine, runs)| format!("{} x{runs}", engine.name())));
        heading.extend(baselines.iter().map(|baseline| format!("bulkhead/{}", baseline.name())));
        let line = |Figure { label, decimals, engines, bulkhead_over }: &Figure| {
            let show = |Spread { median, min, max }: &Spread| match min < max {
                true => format!("{median:.decimals$} ({min:.decimals$} to {max:.decimals$})"),
                false => format!("{median:.decimals$}"),
            };
            let values = self.runs.keys().map(|engine| engines.get(engine).map(show));
            let ratios = baselines
                .iter()
                .map(|baseline| bulkhead_over.get(baseline).map(|ratio| format!("{ratio:.2}")));
            [label.clone()]
                .into_iter()
                .chain(values.chain(ratios).map(|cell| cell.unwrap_or("-".into())))
                .collect()
        };
        [heading].into_iter().chain(self.figures.iter().map(line)).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.cells();
        for line in &lines {
            for (column, cell) in line.iter().enumerate() {
                let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
                if column == 0 { write!(f, "{cell:<width$}")? } else { write!(f, "   {cell:>width$}")? }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::report::{Figures, row};

    pub fn summary(label: &str, runs: &[(Contender, f64)]) -> Summary {
        let run = |&(engine, value): &_| Run { engine, measurements: Figures(vec![row(label, value, 1)]) };
        Summary::of(&runs.iter().map(run).collect::<Vec<_>>())
    }

    #[test]
    fn the_ratio_is_of_medians_whatever_the_order() {
        let (ours, theirs) = (Contender::Bulkhead, Contender::TunedStock);
        let runs = [(ours, 9.0), (theirs, 7.0), (theirs, 9.0), (ours, 1.0), (ours, 2.0)];
        let expected = [
            ["", "tuned-stock x2", "bulkhead x3", "bulkhead/tuned-stock"],
            ["time", "8.0 (7.0 to 9.0)", "2.0 (1.0 to 9.0)", "0.25"],
        ];
        assert_eq!(summary("time", &runs).cells(), expected);
    }

    #[test]
    fn what_was_not_measured_has_no_value_and_no_ratio() {
        let runs = [(Contender::TunedStock, f64::NAN), (Contender::Bulkhead, 1.0)];
        assert_eq!(summary("time", &runs).cells()[1], ["time", "-", "1.0"]);
    }
}
