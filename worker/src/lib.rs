//! The worker process: the controllers, the runtime that runs them, and the link that brings it shards.

mod args;
mod link;
pub mod rbac;

use std::collections::BTreeSet;
use std::sync::Arc;

use bulkhead_controllers::Selection;
use bulkhead_runtime::{Runtime, Scope};
use bulkhead_shared::cluster::{self, ConnectError};
use bulkhead_shared::health::Readiness;
use bulkhead_shared::http::{self, ListenError};
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

pub use args::Args;
use link::{Link, LinkConfig, LinkError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Flags(String),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("a task of the runtime died")]
    Runtime(#[source] tokio::task::JoinError),
}

/// Works until `shutdown`, and then hands its shards over.
pub async fn run(mut args: Args, shutdown: CancellationToken) -> Result<(), Error> {
    args.settings.check().map_err(Error::Flags)?;
    let client = cluster::connect(args.kubeconfig.as_deref(), args.master.as_ref()).await?;
    args.settings.set_own_root_ca(cluster::root_ca(args.kubeconfig.as_deref()));
    let listener = http::listen(args.http_listen).await?;
    let Selection { controllers, missing, limits } = args.settings.select();
    let duties = controllers.iter().filter_map(|controller| match controller.scope() {
        Scope::Duty(duty) => Some(duty.to_owned()),
        _ => None,
    });
    let names: BTreeSet<_> = controllers.iter().map(|controller| controller.name().to_owned()).collect();
    let config = LinkConfig {
        name: args.name.clone(),
        coordinators: args.coordinator.clone(),
        duties: duties.collect(),
        controllers: names.into_iter().collect(),
        controllers_flag: args.settings.choices(),
        missing_controllers: missing,
        limits,
        side_leases: controllers
            .iter()
            .filter_map(|controller| controller.lease())
            .map(str::to_owned)
            .collect(),
    };

    let (readiness, mut registry) = (Readiness::default(), Registry::default());
    let runtime = Arc::new(Runtime::new(
        client.clone(),
        controllers,
        &args.runtime_options(),
        &readiness,
        &mut registry,
    ));
    let link = Link::new(config, runtime.clone(), client, &readiness, &mut registry)?;

    tracing::info!(name = args.name, http = %args.http_listen, "worker started");
    tokio::select! {
        outcome = link.run(shutdown) => Ok(outcome?),
        death = runtime.run() => Err(Error::Runtime(death)),
        () = http::serve(listener, readiness, registry) => Ok(()),
    }
}
