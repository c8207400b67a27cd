//! What one run has measured.

use serde::{Serialize, Serializer};

use crate::contender::Contender;

/// One line of the table: its label, the value, and how many decimals to show. An indented label marks a
/// detail, which is not plotted.
pub struct Row(pub String, pub f64, pub usize);

pub fn row(label: impl Into<String>, value: f64, decimals: usize) -> Row {
    Row(label.into(), value, decimals)
}

pub trait Measurements: Serialize {
    fn rows(&self) -> Vec<Row>;
}

/// Measurements that are nothing but their rows.
#[derive(Default)]
pub struct Figures(pub Vec<Row>);

impl Measurements for Figures {
    fn rows(&self) -> Vec<Row> {
        self.0.iter().map(|Row(label, value, decimals)| row(label, *value, *decimals)).collect()
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|Row(label, value, _)| (label.trim(), value)))
    }
}

#[derive(Serialize)]
pub struct Run<M> {
    pub engine: Contender,
    #[serde(flatten)]
    pub measurements: M,
}
