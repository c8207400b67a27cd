//! End-to-end scenarios on a real etcd and kube-apiserver. See `docs/testing.md`.
#![allow(clippy::unwrap_used, reason = "a panic fails only its own scenario")]

mod accounts;
mod autoscaling;
mod certificates;
mod chaos;
mod chart;
mod cloud;
mod cluster;
mod cron_job;
mod daemon_set;
mod deployment;
mod dev;
mod differential;
mod disruption;
mod endpoints;
mod flags;
mod fleet;
mod harness;
mod insight;
mod isolation;
mod job;
mod library;
mod life_cycle;
mod metrics;
mod networks;
mod newer;
mod nodes;
mod protobuf;
mod replicas;
mod revisions;
mod scheduler;
mod secure;
mod stateful_set;
mod storage;
mod swap;
mod testbed;
mod workloads;

fn main() -> anyhow::Result<std::process::ExitCode> {
    // One family a line, in alphabetical order.
    #[rustfmt::skip]
    let families = [
        accounts::scenarios(),
        autoscaling::scenarios(),
        certificates::scenarios(),
        chaos::scenarios(),
        chart::scenarios(),
        cluster::scenarios(),
        cloud::scenarios(),
        cron_job::scenarios(),
        daemon_set::scenarios(),
        deployment::scenarios(),
        dev::scenarios(),
        differential::scenarios(),
        disruption::scenarios(),
        endpoints::scenarios(),
        flags::scenarios(),
        fleet::scenarios(),
        insight::scenarios(),
        isolation::scenarios(),
        job::scenarios(),
        library::scenarios(),
        life_cycle::scenarios(),
        metrics::scenarios(),
        networks::scenarios(),
        newer::scenarios(),
        nodes::scenarios(),
        protobuf::scenarios(),
        replicas::scenarios(),
        revisions::scenarios(),
        scheduler::scenarios(),
        secure::scenarios(),
        stateful_set::scenarios(),
        storage::scenarios(),
        swap::scenarios(),
        testbed::scenarios(),
        workloads::scenarios(),
    ];
    harness::run(families.concat())
}
