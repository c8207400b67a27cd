//! End-to-end scenarios on a real etcd and kube-apiserver. See `docs/testing.md`.
#![allow(clippy::unwrap_used, reason = "a panic fails only its own scenario")]

mod accounts;
mod autoscaling;
mod cron_job;
mod deployment;
mod dev;
mod disruption;
mod endpoints;
mod fleet;
mod harness;
mod job;
mod replicas;
mod testbed;

fn main() -> anyhow::Result<std::process::ExitCode> {
    // One family a line, in alphabetical order.
    #[rustfmt::skip]
    let families = [
        accounts::scenarios(),
        autoscaling::scenarios(),
        cron_job::scenarios(),
        deployment::scenarios(),
        dev::scenarios(),
        disruption::scenarios(),
        endpoints::scenarios(),
        fleet::scenarios(),
        job::scenarios(),
        replicas::scenarios(),
        testbed::scenarios(),
    ];
    harness::run(families.concat())
}
