//! A short chaos run. `loadtest chaos` makes long ones.

use clap::Parser;
use loadtest::chaos;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(one_fault_of_each_kind_breaks_no_rule)]
}

async fn one_fault_of_each_kind_breaks_no_rule(lab: &Lab) -> Result<()> {
    let options = chaos::Options::try_parse_from(["chaos", "--faults=16", "--namespaces=4"])?;
    let outcome = chaos::run(lab.dir(), lab.fleet_options(), &options, || ()).await?;
    outcome.check()?;
    ensure!(outcome.faults.len() == options.faults, "{outcome}");
    ensure!(outcome.incarnations > 3 && outcome.examined("no write after") > 0, "{outcome}");
    Ok(())
}
