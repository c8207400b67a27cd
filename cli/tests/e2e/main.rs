//! End-to-end scenarios on a real etcd and kube-apiserver. See `docs/testing.md`.
#![allow(clippy::unwrap_used, reason = "a panic fails only its own scenario")]

mod deployment;
mod dev;
mod harness;
mod replicas;
mod testbed;

fn main() -> anyhow::Result<std::process::ExitCode> {
    // One family a line, in alphabetical order.
    #[rustfmt::skip]
    let families = [
        deployment::scenarios(),
        dev::scenarios(),
        replicas::scenarios(),
        testbed::scenarios(),
    ];
    harness::run(families.concat())
}
