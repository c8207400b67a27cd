//! Asks the apiserver who this worker is, and whether the fence restrains it.

use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_protocol::{FenceState, naming};
use bulkhead_support::backoff::Backoff;
use bulkhead_support::error::one_line;
use bulkhead_support::health::Check;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::calls::Event;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Somebody may widen or narrow the worker's rights while it runs.
const REPROBE_EVERY: Duration = Duration::from_secs(600);
/// About five seconds of tries. A coordinator normally admits an incarnation in milliseconds.
const TRIES_BEFORE_WARNING: u32 = 12;
const NOT_ADMITTED: &str = "the apiserver does not let this worker name its incarnation; check that a \
    coordinator is planning, and that the output of `bulkhead rbac` is applied for this worker's user";

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("no answer")]
    Timeout(#[from] Elapsed),
}

/// The worker's user and groups.
pub async fn identity(client: &Client) -> Result<(String, Vec<String>), ProbeError> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = timeout(TIMEOUT, reviews.create(&PostParams::default(), &Default::default())).await??;
    let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
    Ok((user.username.unwrap_or_default(), user.groups.unwrap_or_default()))
}

async fn may_name(client: &Client, incarnation: &IncarnationId) -> Result<bool, ProbeError> {
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(naming(incarnation)), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let review = timeout(TIMEOUT, Api::all(client.clone()).create(&PostParams::default(), &review)).await??;
    Ok(review.status.is_some_and(|status| status.allowed))
}

/// `None` while the incarnation's own writes would be refused.
async fn probe(client: &Client, incarnation: &IncarnationId) -> Result<Option<FenceState>, ProbeError> {
    if !may_name(client, incarnation).await? {
        return Ok(None);
    }
    let any_will_do = may_name(client, &IncarnationId::random()).await?;
    Ok(Some(if any_will_do { FenceState::Off } else { FenceState::Enforced }))
}

pub async fn keep_probing(
    client: Client,
    incarnation: IncarnationId,
    check: Check,
    events: UnboundedSender<Event>,
) {
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
    loop {
        let problem = match probe(&client, &incarnation).await {
            Ok(Some(fence)) => {
                if fence == FenceState::Off {
                    warn!("the fence is off: RBAC lets this worker's identity name any incarnation");
                }
                check.pass();
                if events.send(Event::Admitted(incarnation.clone(), fence)).is_err() {
                    return;
                }
                backoff.reset();
                sleep(REPROBE_EVERY).await;
                continue;
            }
            Ok(None) => NOT_ADMITTED.to_owned(),
            Err(error) => format!("cannot reach the apiserver: {}", one_line(&error)),
        };
        if backoff.failures() == TRIES_BEFORE_WARNING {
            warn!("{problem}");
        }
        check.fail(problem);
        backoff.wait().await;
    }
}
