//! What every workload does.

use std::time::Duration;

use anyhow::Result;
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use futures::future::LocalBoxFuture;

pub trait Workload {
    /// Asks for one more thing, and says how long to wait before the next.
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>>;

    /// The faults are over.
    fn stop(&mut self) {}

    /// After that, it sees to it that its checks have something to examine, whatever the faults have let happen.
    fn round_off(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Fails with what is not as it was last asked to be.
    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>>;
}

/// Repeats a write until it is known to have landed, since the apiserver may be restarting.
pub(super) async fn insist(cluster: &Cluster, path: &str, action: Action<'_>) -> Result<()> {
    let attempt = || async {
        let Err(error) = api::write(cluster.client(), path, action).await else { return Ok(()) };
        match (action, api::refusal(&error)) {
            (Action::Create(_), Some(409)) | (Action::Delete(_), Some(404)) => Ok(()),
            _ => Err(error.into()),
        }
    };
    until(&format!("{path} is written"), attempt).await
}
