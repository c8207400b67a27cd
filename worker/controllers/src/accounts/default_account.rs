//! Gives each namespace the account that pods use when they name none.

use bulkhead_runtime::{Controller, Outcome, Scope, View, World, Write};
use bulkhead_views::Namespace;
use serde_json::json;

use super::is_open;
use super::views::ServiceAccount;

const DEFAULT: &str = "default";

pub fn default_accounts() -> Controller {
    Controller::new("serviceaccount-controller", Scope::Namespace, reconcile)
        .account("service-account-controller")
        .reconciles::<Namespace>()
        .watches_if::<ServiceAccount>(
            |change| change.new.is_none(),
            |_, world, keys| keys.add(world.namespace()),
        )
        .may(&["create"], ServiceAccount::KIND)
}

fn reconcile(namespace: &str, world: &World<'_>) -> Outcome {
    let is_missing = is_open(world) && world.get::<ServiceAccount>(DEFAULT).is_none();
    let create = || Write::create(ServiceAccount::KIND, namespace, json!({"metadata": {"name": DEFAULT}}));
    Ok(is_missing.then(create).into())
}
