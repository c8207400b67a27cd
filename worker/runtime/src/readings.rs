//! Metrics that controllers state in their plans.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use bulkhead_feeds::Name;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::home::Home;

/// A label's name, and its values if they are known beforehand.
pub type Label = (&'static str, &'static [&'static str]);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Gauge,
    Counter,
    /// Each bucket ends at twice the one before.
    Histogram {
        first: f64,
        buckets: u16,
    },
}

#[derive(Debug, PartialEq)]
pub struct Metric {
    name: &'static str,
    help: &'static str,
    labels: &'static [Label],
    shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    metric: &'static Metric,
    labels: Box<[Name]>,
    value: f64,
}

/// How the carrying out of a plan ended.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    pub seconds: f64,
    pub has_failed: bool,
}

impl Metric {
    pub const fn gauge(name: &'static str, help: &'static str, labels: &'static [Label]) -> Self {
        Self { name, help, labels, shape: Shape::Gauge }
    }

    /// `name` is without `_total`.
    pub const fn counter(name: &'static str, help: &'static str, labels: &'static [Label]) -> Self {
        Self { name, help, labels, shape: Shape::Counter }
    }

    pub const fn histogram(
        name: &'static str,
        help: &'static str,
        labels: &'static [Label],
        (first, buckets): (f64, u16),
    ) -> Self {
        Self { name, help, labels, shape: Shape::Histogram { first, buckets } }
    }

    /// `labels` are in the order of their names.
    pub fn of(&'static self, labels: &[&str], value: f64) -> Reading {
        debug_assert_eq!(labels.len(), self.labels.len(), "{}", self.name);
        // The encoder does not escape, and a label such as a zone is users' text.
        let plain = |label: &&str| label.replace(['"', '\\', '\n'], "_").into();
        Reading { metric: self, labels: labels.iter().map(plain).collect(), value }
    }

    /// Every combination of the known values. There is none if some label's are unknown.
    fn known_series(&self) -> Vec<Box<[Name]>> {
        self.labels.iter().fold(vec![Box::default()], |series, (_, values)| {
            let longer = |start: &[Name], value: &str| start.iter().cloned().chain([value.into()]).collect();
            series.iter().flat_map(|start| values.iter().map(move |value| longer(start, value))).collect()
        })
    }
}

/// As `name{value,value} 1`.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{{{}}} {}", self.metric.name, self.labels.join(","), self.value)
    }
}

enum Value {
    Sum(f64),
    Spread(Histogram),
}

type Series = BTreeMap<Box<[Name]>, Value>;

#[derive(Default)]
struct Families(BTreeMap<&'static str, (&'static Metric, Series)>);

impl Families {
    fn series(&mut self, metric: &'static Metric, labels: Box<[Name]>) -> &mut Value {
        let (_, series) = self.0.entry(metric.name).or_insert((metric, Series::new()));
        series.entry(labels).or_insert_with(|| match metric.shape {
            Shape::Histogram { first, buckets } => {
                Value::Spread(Histogram::new(exponential_buckets(first, 2.0, buckets)))
            }
            Shape::Gauge | Shape::Counter => Value::Sum(0.0),
        })
    }

    fn start(&mut self, metric: &'static Metric) {
        metric.known_series().into_iter().for_each(|labels| _ = self.series(metric, labels));
    }

    fn add(&mut self, Reading { metric, labels, value }: Reading) {
        match self.series(metric, labels) {
            Value::Sum(sum) => *sum += value,
            Value::Spread(histogram) => histogram.observe(value),
        }
    }

    fn encode(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for (metric, series) in self.0.values() {
            let kind = match metric.shape {
                Shape::Gauge => MetricType::Gauge,
                Shape::Counter => MetricType::Counter,
                Shape::Histogram { .. } => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, kind)?;
            for (values, value) in series {
                let names = metric.labels.iter().map(|(name, _)| *name);
                let labels: Vec<_> = names.zip(values.iter().map(Name::as_str)).collect();
                let mut one = family.encode_family(&labels)?;
                match (value, metric.shape) {
                    (Value::Spread(histogram), _) => histogram.encode(one)?,
                    (Value::Sum(sum), Shape::Gauge) => one.encode_gauge(sum)?,
                    (Value::Sum(sum), _) => one.encode_counter::<[(&str, &str); 0], _, f64>(sum, None)?,
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct State {
    gauges: Vec<&'static Metric>,
    /// By the controller and the key whose last plan showed them.
    shown: HashMap<(Home, &'static str, Name), Box<[Reading]>>,
    counted: Families,
}

#[derive(Clone, Default)]
pub(crate) struct Readings(Arc<Mutex<State>>);

impl Readings {
    /// Its known series start at zero, so that a rate sees their first step.
    pub fn declare(&self, metric: &'static Metric) {
        match metric.shape {
            Shape::Gauge => self.0.lock().gauges.push(metric),
            _ => self.0.lock().counted.start(metric),
        }
    }

    pub fn replace(&self, home: &Home, controller: &'static str, key: &str, gauges: Vec<Reading>) {
        let (place, shown) = ((home.clone(), controller, key.into()), &mut self.0.lock().shown);
        match gauges.is_empty() {
            true => shown.remove(&place),
            false => shown.insert(place, gauges.into()),
        };
    }

    pub fn add(&self, readings: impl IntoIterator<Item = Reading>) {
        readings.into_iter().for_each(|reading| self.0.lock().counted.add(reading));
    }

    /// A gauge goes with its shard, or a sum over workers would count it twice.
    pub fn retain(&self, is_owned: impl Fn(&Home) -> bool) {
        self.0.lock().shown.retain(|(home, ..), _| is_owned(home));
    }
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Readings")
    }
}

impl Collector for Readings {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (state, mut gauges) = (self.0.lock(), Families::default());
        state.gauges.iter().for_each(|metric| gauges.start(metric));
        state.shown.values().flatten().for_each(|reading| gauges.add(reading.clone()));
        gauges.encode(&mut encoder)?;
        state.counted.encode(&mut encoder)
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Space;
    use prometheus_client::registry::Registry;

    use super::*;

    static SIZE: Metric = Metric::gauge("size", "", &[]);
    static RUNS: Metric = Metric::counter("runs", "", &[("a", &["1", "2"]), ("b", &["x"])]);
    static TIME: Metric = Metric::histogram("time", "", &[("zone", &[])], (1.0, 1));

    fn samples(readings: &Readings) -> Vec<String> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(readings.clone()));
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace("{}", "")).collect()
    }

    #[test]
    fn known_series_start_at_zero_and_a_label_stays_text() {
        let readings = Readings::default();
        [&SIZE, &RUNS, &TIME].into_iter().for_each(|metric| readings.declare(metric));
        let zeros = ["size 0.0", r#"runs_total{a="1",b="x"} 0.0"#, r#"runs_total{a="2",b="x"} 0.0"#];
        assert_eq!(samples(&readings), zeros);
        readings.add([TIME.of(&["a\"\nb"], 0.5)]);
        assert!(samples(&readings).contains(&r#"time_count{zone="a__b"} 1"#.to_owned()));
    }

    #[test]
    fn a_gauge_is_the_sum_over_the_keys_of_owned_homes() {
        let readings = Readings::default();
        let [shop, lab] = ["shop", "lab"].map(|name| Home::new(Space::Namespace, name));
        for (home, key, size) in [(&shop, "a", 9.0), (&shop, "a", 1.0), (&shop, "b", 2.0), (&lab, "a", 4.0)] {
            readings.replace(home, "sizer", key, vec![SIZE.of(&[], size)]);
        }
        assert_eq!(samples(&readings), ["size 7.0"]);
        readings.replace(&shop, "sizer", "b", Vec::new());
        readings.retain(|home| *home == shop);
        assert_eq!(samples(&readings), ["size 1.0"]);
    }
}
