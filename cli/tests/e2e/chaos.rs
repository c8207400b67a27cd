//! A short chaos run. `loadtest chaos` makes long ones.

use clap::Parser;
use loadtest::chaos;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(one_fault_of_each_kind_breaks_no_rule)]
}

async fn one_fault_of_each_kind_breaks_no_rule(lab: &Lab) -> Result<()> {
    // The trial is one that a build without the fence and the deadline cannot pass.
    let flags = ["chaos", "--faults=30", "--fault-ms=900", "--namespaces=4", "--trials=stale-owner"];
    let options = chaos::Options::try_parse_from(flags)?;
    let outcome =
        chaos::run(lab.dir(), FleetOptions { relays: 2, ..lab.fleet_options() }, &options, || ()).await?;
    outcome.check()?;
    ensure!(outcome.faults.len() == options.faults, "{outcome}");
    ensure!(outcome.incarnations > 3, "{outcome}");
    Ok(())
}
