//! Gives every Node the same capacity, as a local cluster does to look larger than its machine.

use std::collections::BTreeMap;
use std::process::ExitCode;

use bulkhead_worker::{Context, Controller, Error, Plan, Scope, Worker};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::json;

/// Write amounts as the apiserver does (`2`, not `2000m`), since they are compared as text.
#[derive(clap::Args)]
struct Flags {
    /// Each Node's processors
    #[arg(long, default_value = "64")]
    cpu: String,
    /// Each Node's memory
    #[arg(long, default_value = "256Gi")]
    memory: String,
}

fn reconcile(node: &Node, context: &Context<'_>) -> Result<Plan, Error> {
    let Flags { cpu, memory } = context.flags();
    let wanted = BTreeMap::from([("cpu", cpu), ("memory", memory)]);
    let is_set = |amounts: &Option<BTreeMap<String, Quantity>>| {
        wanted.iter().all(|(name, amount)| {
            amounts.as_ref().and_then(|all| all.get(*name)).is_some_and(|set| set.0 == **amount)
        })
    };
    if node.status.as_ref().is_some_and(|status| is_set(&status.capacity) && is_set(&status.allocatable)) {
        return Ok(Plan::new());
    }
    Ok(Plan::new().patch_status(node, json!({"capacity": wanted, "allocatable": wanted})))
}

fn main() -> ExitCode {
    let controller = Controller::new("node-capacity", Scope::Node, reconcile).may_patch_status::<Node>();
    Worker::for_fleet("capacity").flags::<Flags>().controller(controller).main()
}
