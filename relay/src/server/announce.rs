//! Keeps the relay in the coordinators' directory. Workers that have found it go on using it without them.

use std::error::Error;
use std::time::Duration;

use bulkhead_feeds::{Kind, Query, from_json};
use bulkhead_proto::worker::AnnounceRequest;
use bulkhead_proto::worker::fleet_client::FleetClient;
use bulkhead_serve::tls::Dialer;
use bulkhead_support::backoff::Backoff;
use bulkhead_support::error::one_line;
use bulkhead_support::health::Check;
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use super::topics::Topics;

const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(250));
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("the coordinator refuses this relay: {0}")]
pub struct Refused(String);

pub struct Announcer {
    pub name: String,
    pub address: String,
    pub coordinators: Vec<Endpoint>,
    pub dialer: Dialer,
    pub check: Check,
}

impl Announcer {
    pub async fn run(&self, topics: &Topics, shutdown: &CancellationToken) -> Result<(), Refused> {
        let mut last = None;
        shutdown.run_until_cancelled(self.keep_announcing(topics, &mut last)).await.transpose()?;
        if let Some((mut fleet, request)) = last {
            // The entry stays for one more lease, so that workers which start meanwhile wait for a restarted relay.
            let farewell = AnnounceRequest { stopping: true, workers: 0, problem: None, ..request };
            drop(timeout(CALL_TIMEOUT, fleet.announce(farewell)).await);
        }
        Ok(())
    }

    async fn keep_announcing(
        &self,
        topics: &Topics,
        last: &mut Option<(FleetClient<Channel>, AnnounceRequest)>,
    ) -> Result<(), Refused> {
        self.check.fail("waiting for the apiserver");
        let (cluster, mut retry) = (cluster_id(topics).await, RETRY);
        for coordinator in self.coordinators.iter().cycle() {
            let mut fleet = FleetClient::new(self.dialer.channel(coordinator.uri(), |endpoint| endpoint));
            let status = loop {
                let request = self.request(topics, &cluster);
                match timeout(CALL_TIMEOUT, fleet.announce(request.clone())).await {
                    Ok(Ok(response)) => {
                        *last = Some((fleet.clone(), request));
                        retry.reset();
                        self.check.pass();
                        sleep(Duration::from_millis(response.get_ref().lease_ms.into()) / 5).await;
                    }
                    Ok(Err(status)) => break status,
                    Err(_) => break Status::deadline_exceeded("no answer"),
                }
            };
            if matches!(status.code(), Code::InvalidArgument | Code::PermissionDenied) {
                return Err(Refused(status.message().to_owned()));
            }
            let cause = status.source().map_or_else(|| status.message().to_owned(), one_line);
            if retry.failures() == 0 {
                tracing::warn!(address = %coordinator.uri(), "no coordinator takes this relay: {cause}; retrying");
            }
            self.check.fail(cause);
            retry.wait().await;
        }
        Ok(())
    }

    fn request(&self, topics: &Topics, cluster: &str) -> AnnounceRequest {
        AnnounceRequest {
            name: self.name.clone(),
            address: self.address.clone(),
            cluster: cluster.to_owned(),
            workers: topics.metrics.workers.get().try_into().unwrap_or_default(),
            collections: topics.metrics.collections.get().try_into().unwrap_or_default(),
            problem: topics.problem.borrow().clone().flatten(),
            stopping: false,
        }
    }
}

/// Empty if the workers of this fleet may not read it.
async fn cluster_id(topics: &Topics) -> String {
    #[derive(Default, Deserialize)]
    struct Namespace {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    struct Metadata {
        uid: String,
    }
    let mut retry = RETRY;
    loop {
        match topics.upstream.api.query(&Query::metadata(Kind::NAMESPACE, "", "kube-system")).await {
            Ok(json) => return from_json::<Namespace>(&json).unwrap_or_default().metadata.uid,
            Err(error) if error.code == Some(403) => return String::new(),
            Err(_) => retry.wait().await,
        }
    }
}
