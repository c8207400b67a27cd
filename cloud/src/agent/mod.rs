//! `bulkhead node-agent`: sets up the Node of the machine that it runs on, and keeps its addresses fresh.

mod args;
mod azure;
mod metadata_service;
mod own_node;

use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::provider::InstanceMetadata;
use bulkhead_provider::node::CloudNode;
use bulkhead_provider::set_up::{Rules, SetUpError};
use bulkhead_provider::{Provider, ProviderError};
use bulkhead_runtime::Grant;
use bulkhead_serve::cluster::{self, ConnectError};
use bulkhead_serve::http::{self, ListenError};
use bulkhead_support::health::{Check, Readiness};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::SetupError;
pub use args::Args;
use metadata_service::MetadataService;
use own_node::{OwnNode, Patch, RETRY};

/// A new Node is written by many.
const MOST_CONFLICTS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
}

/// Why one attempt failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Node(#[from] own_node::NodeError),
    #[error(transparent)]
    MetadataService(#[from] azure::AzureError),
    #[error("cannot read the machine's metadata from the provider: {0}")]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    SetUp(#[from] SetUpError),
    #[error("the Node changed during each of {MOST_CONFLICTS} attempts to write it")]
    Conflicts,
}

impl Failure {
    /// As long as the server has asked to be left alone.
    fn pause(&self) -> Duration {
        match self {
            Self::MetadataService(azure::AzureError::Refused(refusal)) => refusal.pause(),
            _ => Duration::ZERO,
        }
    }
}

enum Source {
    MetadataService(MetadataService),
    Provider(Arc<dyn Provider>),
}

impl Source {
    fn new(args: &Args) -> Result<Self, SetupError> {
        if args.use_instance_metadata {
            let url = args.metadata_url.clone().ok_or(SetupError::NoMetadataUrl)?;
            return MetadataService::new(url).map(Self::MetadataService);
        }
        let cloud = crate::open(&args.provider, args.insecure, None)?;
        cloud.map(|cloud| Self::Provider(cloud.provider)).ok_or(SetupError::NoProvider)
    }

    async fn describe(&self, node: &CloudNode) -> Result<InstanceMetadata, Failure> {
        match self {
            Self::MetadataService(service) => Ok(azure::describe(service, &node.described()).await?),
            Self::Provider(provider) => {
                Ok(provider.instance_metadata(&Grant::default(), node.described()).await?)
            }
        }
    }
}

pub async fn run(args: Args, shutdown: CancellationToken) -> Result<(), Error> {
    let name = args.node_name().ok_or(SetupError::NoNodeName)?;
    let source = Source::new(&args)?;
    let client = cluster::connect(args.kubeconfig.as_deref(), args.master.as_ref()).await?;
    let server = http::Server::bind(&args.serving, 10263, args.insecure, client.clone()).await?;
    let (readiness, mut registry) = (Readiness::default(), Registry::default());
    let agent = Agent {
        node: OwnNode::new(client.clone(), &name),
        source,
        rules: Rules {
            sets_beta_labels: args.enable_deprecated_beta_topology_labels,
            prefers_provided_ips: false,
        },
        waits_for_routes: args.wait_routes,
        needs_set_up: Notify::new(),
        is_in_step: readiness.check("node"),
        syncs: Family::default(),
    };
    registry.register(
        "bulkhead_node_agent_syncs",
        "Attempts to bring the Node into line with its machine",
        agent.syncs.clone(),
    );
    tracing::info!(node = name, "node agent started");
    tokio::select! {
        () = agent.keep_in_step(args.node_status_update_frequency) => {}
        () = agent.node.watch_for_taint(&agent.needs_set_up) => {}
        () = server.serve(readiness, registry, Default::default()) => {}
        () = shutdown.cancelled() => {}
    }
    Ok(())
}

struct Agent {
    node: OwnNode,
    source: Source,
    rules: Rules,
    waits_for_routes: bool,
    needs_set_up: Notify,
    is_in_step: Check,
    syncs: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Agent {
    async fn keep_in_step(&self, period: Duration) {
        let mut retry = RETRY;
        loop {
            let outcome = self.sync().await;
            self.syncs.get_or_create(&[("outcome", if outcome.is_ok() { "done" } else { "failed" })]).inc();
            match outcome {
                Ok(()) => {
                    retry.reset();
                    let _ = tokio::time::timeout(period, self.needs_set_up.notified()).await;
                }
                Err(failure) => {
                    let (cause, pause) = (failure.to_string(), failure.pause());
                    tracing::warn!(cause, "cannot bring the Node up to date; retrying");
                    self.is_in_step.fail(cause);
                    tokio::join!(retry.wait(), tokio::time::sleep(pause));
                }
            }
        }
    }

    async fn sync(&self) -> Result<(), Failure> {
        let mut known = None;
        for _ in 0..MOST_CONFLICTS {
            let Some(mut node) = self.node.get().await? else {
                tracing::info!("waiting for the kubelet to register the Node");
                self.is_in_step.fail("the Node does not exist");
                return Ok(());
            };
            let is_new = node.is_uninitialized();
            let condition =
                node.waiting_for_routes(jiff::Timestamp::now()).filter(|_| is_new && self.waits_for_routes);
            if !self.node.apply(&mut node, condition.map(Patch::Condition)).await? {
                continue;
            }
            let instance = match &mut known {
                Some(instance) => instance,
                unknown => unknown.insert(self.source.describe(&node).await?),
            };
            let patches = self.rules.patches(&node, instance)?;
            if self.node.apply(&mut node, patches.status.map(Patch::Status)).await?
                && self.node.apply(&mut node, patches.node.map(Patch::Node)).await?
            {
                if is_new {
                    tracing::info!(provider_id = instance.provider_id, "initialized the Node");
                }
                self.is_in_step.pass();
                return Ok(());
            }
        }
        Err(Failure::Conflicts)
    }
}
