//! A few short scripts under both engines. `loadtest differential` plays many long ones.

use clap::Parser;
use loadtest::differential;

use crate::harness::*;

/// None of these waits for a timer.
const SEEDS: &str = "2,30";

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(seeded_scripts_end_alike_under_both_engines).patient()]
}

async fn seeded_scripts_end_alike_under_both_engines(lab: &Lab) -> Result<()> {
    let options =
        differential::Options::try_parse_from(["differential", "--steps=4", "--shrink=0", "--seeds", SEEDS])?;
    let outcome = differential::run(lab.dir(), lab.fleet_options(), &options).await?;
    outcome.check().with_context(|| outcome.to_string())?;
    ensure!(!outcome.stock.deleted_by.is_empty() && !outcome.bulkhead.deleted_by.is_empty(), "{outcome}");
    Ok(())
}
