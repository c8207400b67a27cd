//! What a benchmark compares.

use bulkhead_testbed::StockOptions;
use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// kube-controller-manager at 5,000 requests a second and 50 syncs per controller
    TunedStock,
    /// kube-controller-manager with its default limits
    DefaultStock,
    /// A coordinator and workers, with their defaults
    Bulkhead,
    /// No controllers: the load generator does their work.
    #[value(skip)]
    Floor,
    /// Whatever an operator's own cluster runs.
    #[value(skip)]
    Existing,
}

impl Contender {
    pub fn stock_options(self) -> StockOptions {
        StockOptions { tuned: self == Self::TunedStock, ..StockOptions::default() }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TunedStock => "tuned-stock",
            Self::DefaultStock => "default-stock",
            Self::Bulkhead => "bulkhead",
            Self::Floor => "floor",
            Self::Existing => "existing",
        }
    }
}
