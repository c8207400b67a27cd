//! A cluster far larger than a real apiserver here could hold. **It is a model**: a generator stands in for the apiserver,
//! and the coordinator, the relays and the workers are real.

mod args;
mod call;
mod life;
mod original;
mod reads;
mod server;
mod stencil;
mod store;
mod trial;

use anyhow::{Result, ensure};

pub use self::args::Args;
use self::original::{Original, PODS_EACH};
use crate::arena::Arena;
use crate::contender::Contender;
use crate::report::{Figures, Report, Row, row};

/// Stock's default, in simulated seconds.
const NODE_GRACE: usize = 50;

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    ensure!((args.nodes as usize).is_multiple_of(PODS_EACH), "--nodes must be a multiple of {PODS_EACH}");
    // No range of addresses has room for so many nodes.
    let grace = NODE_GRACE * args.slowdown;
    let flags =
        vec!["--controllers=*,-node-ipam-controller".into(), format!("--node-monitor-grace-period={grace}s")];
    let compare = async || {
        let (original, mut rows) =
            (Original::make(arena.shared_dir(), flags.clone(), arena.limit()).await?, Vec::new());
        for &workers in &args.fleets {
            let labelled =
                |Row(label, value, decimals)| row(format!("{workers} workers: {label}"), value, decimals);
            rows.extend(trial::measure(arena, &original, &args, workers).await?.into_iter().map(labelled));
        }
        Ok(Figures(rows))
    };
    let mut runs = Vec::new();
    for _ in arena.contenders().iter().filter(|engine| **engine == Contender::Bulkhead) {
        runs.push(arena.run(Contender::Bulkhead, compare()).await?);
    }
    Ok(Report { benchmark: "horizon", workers: 0, parameters: args, runs })
}
