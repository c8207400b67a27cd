//! Scenarios, and the modes in which they run.

use std::sync::Arc;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::{Cx, Lab};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Stock,
    Bulkhead,
    /// Bulkhead, while the shards in use keep moving.
    Moving,
    /// The scenario builds its own set-up.
    Own,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Bulkhead => "bulkhead",
            Self::Moving => "moving",
            Self::Own => "own",
        }
    }
}

type Function<T> = Arc<dyn for<'a> Fn(&'a T) -> LocalBoxFuture<'a, Result<()>> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Body {
    Shared(Function<Cx>),
    Own(Function<Lab>),
}

#[derive(Clone)]
pub struct Scenario {
    /// The function's path: `deployment::rolls_back`.
    pub(super) name: &'static str,
    pub(super) modes: Vec<Mode>,
    pub(super) exclusive: bool,
    pub(super) slow: bool,
    /// The first minor version of Kubernetes on which it can pass, and on which it can with stock.
    pub(super) since: u32,
    pub(super) stock_since: u32,
    pub(super) body: Body,
}

/// Runs in every mode, beside other scenarios on a shared cluster, in a namespace of its own.
pub fn scenario<F: AsyncFn(&Cx) -> Result<()> + Copy + Send + Sync + 'static>(body: F) -> Scenario {
    let modes = vec![Mode::Stock, Mode::Bulkhead, Mode::Moving];
    Scenario {
        name: name_of::<F>(),
        modes,
        exclusive: false,
        slow: false,
        since: 0,
        stock_since: 0,
        body: Body::Shared(erase(body)),
    }
}

/// Runs once and alone, and starts what it needs. That costs about ten seconds, so use it sparingly.
pub fn own_cluster<F: AsyncFn(&Lab) -> Result<()> + Copy + Send + Sync + 'static>(body: F) -> Scenario {
    Scenario {
        name: name_of::<F>(),
        modes: vec![Mode::Own],
        exclusive: true,
        slow: false,
        since: 0,
        stock_since: 0,
        body: Body::Own(erase(body)),
    }
}

impl Scenario {
    /// Demands something that stock does not do.
    pub fn ours(self) -> Self {
        self.not_in(Mode::Stock)
    }

    /// Has the shared cluster to itself, and may break it: faults are lifted and processes restarted
    /// afterwards. Nothing overlaps with it, so each second that it takes is added to the whole run.
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// For a scenario with its own cluster that mostly waits: it runs beside the others that do.
    pub fn patient(self) -> Self {
        Self { exclusive: false, ..self }
    }

    /// Waits long for a timer, so it starts first and the others run meanwhile.
    pub fn slow(self) -> Self {
        Self { slow: true, ..self }
    }

    /// Needs an API that came with Kubernetes 1.`minor`. On an older one it is reported as ignored, with that reason.
    pub fn since(self, minor: u32) -> Self {
        Self { since: minor, ..self }
    }

    /// Likewise, where only stock fails on an older one.
    pub fn stock_since(self, minor: u32) -> Self {
        Self { stock_since: minor, ..self }
    }

    /// Leaves out a mode: for one, `Moving`, if the scenario is about who owns a shard.
    pub fn not_in(mut self, mode: Mode) -> Self {
        self.modes.retain(|&other| other != mode);
        self
    }

    pub fn only_in(self, mode: Mode) -> Self {
        Self { modes: vec![mode], ..self }
    }
}

fn erase<T>(body: impl AsyncFn(&T) -> Result<()> + Copy + Send + Sync + 'static) -> Function<T> {
    Arc::new(move |argument| Box::pin(async move { body(argument).await }))
}

fn name_of<F>() -> &'static str {
    std::any::type_name::<F>().trim_start_matches("e2e::")
}
