//! Metrics that controllers state in their plans.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bulkhead_feeds::Name;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::home::Home;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// The name of its one label, whose values must be few.
    pub label: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub metric: Metric,
    pub label: Name,
    pub value: f64,
}

impl Metric {
    pub fn of(self, label: &str, value: f64) -> Reading {
        Reading { metric: self, label: label.into(), value }
    }
}

type Series = BTreeMap<Metric, BTreeMap<Name, f64>>;

#[derive(Default)]
struct State {
    gauges: BTreeMap<(Home, &'static str), Vec<Reading>>,
    counters: Series,
}

#[derive(Clone, Default)]
pub(crate) struct Readings(Arc<Mutex<State>>);

fn add(series: &mut Series, Reading { metric, label, value }: &Reading) {
    *series.entry(*metric).or_default().entry(label.clone()).or_default() += value;
}

impl Readings {
    pub fn replace(&self, home: &Home, controller: &'static str, gauges: Vec<Reading>) {
        if !gauges.is_empty() {
            self.0.lock().gauges.insert((home.clone(), controller), gauges);
        }
    }

    pub fn add(&self, reading: &Reading) {
        add(&mut self.0.lock().counters, reading);
    }

    /// A gauge goes with its shard, or a sum over workers would count it twice.
    pub fn retain(&self, is_owned: impl Fn(&Home) -> bool) {
        self.0.lock().gauges.retain(|(home, _), _| is_owned(home));
    }
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Readings")
    }
}

impl Collector for Readings {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (state, mut gauges) = (self.0.lock(), Series::new());
        state.gauges.values().flatten().for_each(|reading| add(&mut gauges, reading));
        for (series, kind) in [(&gauges, MetricType::Gauge), (&state.counters, MetricType::Counter)] {
            for (metric, values) in series {
                let mut family = encoder.encode_descriptor(metric.name, metric.help, None, kind)?;
                for (label, value) in values {
                    // The encoder does not escape, and a label such as a zone is users' text.
                    let labels = [(metric.label, label.replace(['"', '\\', '\n'], "_"))];
                    let mut one = family.encode_family(&labels)?;
                    match kind {
                        MetricType::Counter => {
                            one.encode_counter::<[(&str, &str); 0], _, f64>(value, None)?
                        }
                        _ => one.encode_gauge(value)?,
                    }
                }
            }
        }
        Ok(())
    }
}
