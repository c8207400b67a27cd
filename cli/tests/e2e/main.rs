//! End-to-end scenarios on a real etcd and kube-apiserver. See `docs/testing.md`.
#![allow(clippy::unwrap_used, reason = "a panic fails only its own scenario")]

mod accounts;
mod autoscaling;
mod chaos;
mod cron_job;
mod daemon_set;
mod deployment;
mod dev;
mod differential;
mod disruption;
mod endpoints;
mod fleet;
mod harness;
mod job;
mod life_cycle;
mod nodes;
mod replicas;
mod revisions;
mod stateful_set;
mod swap;
mod testbed;

fn main() -> anyhow::Result<std::process::ExitCode> {
    // One family a line, in alphabetical order.
    #[rustfmt::skip]
    let families = [
        accounts::scenarios(),
        autoscaling::scenarios(),
        chaos::scenarios(),
        cron_job::scenarios(),
        daemon_set::scenarios(),
        deployment::scenarios(),
        dev::scenarios(),
        differential::scenarios(),
        disruption::scenarios(),
        endpoints::scenarios(),
        fleet::scenarios(),
        job::scenarios(),
        life_cycle::scenarios(),
        nodes::scenarios(),
        replicas::scenarios(),
        revisions::scenarios(),
        stateful_set::scenarios(),
        swap::scenarios(),
        testbed::scenarios(),
    ];
    harness::run(families.concat())
}
