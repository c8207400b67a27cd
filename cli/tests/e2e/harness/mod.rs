//! Everything a scenario needs: `use crate::harness::*`.

mod accounts;
mod builders;
mod context;
mod faults;
mod lab;
mod objects;
mod runner;
mod scenario;
mod waiting;

pub use std::time::Duration;

pub use anyhow::{Context as _, Result, bail, ensure};
pub use bulkhead_testbed::api::Action;
pub use bulkhead_testbed::proxy::{Calls, Effect, Verb, Write};
pub use bulkhead_testbed::{
    Cluster, ClusterOptions, Engine, Fleet, FleetOptions, Mock, NodeSpec, Steer, Stock, StockOptions,
};
pub use kube::ResourceExt as _;
pub use serde_json::{Value, json};

pub use self::accounts::{Account, output, words};
pub use self::builders::*;
pub use self::context::Cx;
pub use self::lab::{Lab, NODE_GRACE};
pub use self::objects::{Kind, refused_with};
pub use self::runner::{kubernetes_minor, run};
pub use self::scenario::{Mode, Scenario, own_cluster, scenario};
pub use self::waiting::eventually;
