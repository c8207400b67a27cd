//! A pulse in every namespace.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action};
use futures::future::{LocalBoxFuture, ready};

use super::workload::Workload;
use crate::pulse::{self, Pulse};

const EVERY: Duration = Duration::from_millis(300);

pub struct Repairs {
    cluster: Arc<Cluster>,
    namespaces: Vec<String>,
    pulse: Option<Pulse>,
}

impl Repairs {
    pub fn start(cluster: Arc<Cluster>, namespaces: &[String]) -> Self {
        Self {
            pulse: Some(Pulse::start(&cluster, namespaces, EVERY)),
            namespaces: namespaces.into(),
            cluster,
        }
    }
}

impl Workload for Repairs {
    /// The pulse runs by itself.
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>> {
        Box::pin(ready(Ok(Duration::MAX)))
    }

    fn stop(&mut self) {
        self.pulse = None;
    }

    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            for path in self.namespaces.iter().map(|namespace| pulse::path(namespace)) {
                api::call(self.cluster.client(), &path, Action::Get).await.context(path)?;
            }
            Ok(())
        })
    }
}
