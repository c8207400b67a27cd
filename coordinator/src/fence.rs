//! The fence: a ClusterRole that lets workers name only live incarnations.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use bulkhead_model::ids::IncarnationId;
use bulkhead_protocol::{Profile, naming};
use bulkhead_serve::rbac::fence_rule;
use bulkhead_support::backoff::Backoff;
use futures::StreamExt;
use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::api::{PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::apiserver::{ApiError, ask};
use crate::leader::Fenced;
use crate::member_id::MemberId;
use crate::store::{Store, StoreError};
use crate::table::Predecessor;

/// The longest lease that a member may have. It outlives etcd's data, and shows that a fleet has been here.
const LEASE_ANNOTATION: &str = "bulkhead.internal/lease-seconds";
const TIMEOUT: Duration = Duration::from_secs(5);
/// The apiserver's own limit. It may wait for a webhook that hangs, and drops a write whose sender has given up.
const WRITE_TIMEOUT: Duration = LATE_WRITES;
/// Without HTTP/2 and its pings, a watch on a dead connection looks just like a quiet one.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);

#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the apiserver still accepts the lost incarnation {0}")]
    StillOpen(IncarnationId),
}

fn rules_admitting(incarnations: Vec<String>) -> Option<Vec<PolicyRule>> {
    if cfg!(unfenced) {
        return Some(vec![fence_rule(Vec::new())]);
    }
    // A rule without names would admit everybody.
    (!incarnations.is_empty()).then(|| vec![fence_rule(incarnations)])
}

pub struct Fence {
    role: String,
    roles: Api<ClusterRole>,
    reviews: Api<SubjectAccessReview>,
    lease: Duration,
}

impl Fence {
    pub fn new(client: Client, role: String, lease: Duration) -> Self {
        Self { role, roles: Api::all(client.clone()), reviews: Api::all(client), lease }
    }

    /// What the role remembers of a fleet whose table is gone.
    pub async fn predecessor(&self) -> Result<Option<Predecessor>, ApiError> {
        let role = ask(TIMEOUT, self.roles.get_opt(&self.role)).await?;
        Ok(role.as_ref().and_then(|role| role.annotations().get(LEASE_ANNOTATION)).map(|seconds| {
            Predecessor {
                longest_lease: Duration::from_secs(seconds.parse::<u16>().unwrap_or(0).into())
                    .max(self.lease),
                // Far fewer than a thousand versions are used per second. Safety does not rest on this: no
                // incarnation outlives its table.
                next_version: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            }
        }))
    }

    /// Makes the role admit exactly the live members, and waits until the apiserver refuses the lost ones
    /// that are not among the `confirmed`.
    pub async fn mend(&self, store: &Store, confirmed: &Fenced) -> Result<Fenced, FenceError> {
        // The role first, then etcd: a write that rests on an older list then fails as a conflict, so a
        // planner that was paused cannot let a lost member back in.
        let role = match ask(TIMEOUT, self.roles.get_opt(&self.role)).await? {
            Some(role) => role,
            None => self.create_role().await?,
        };
        let (members, up_to) = store.list_members().await?;
        let live = || members.iter().filter(|member| member.is_live);

        let mut wanted = role.clone();
        wanted.rules = rules_admitting(live().map(|member| member.incarnation.to_string()).collect());
        wanted.aggregation_rule = None;
        let longest = members.iter().map(|member| member.record.lease()).fold(self.lease, Duration::max);
        wanted.annotations_mut().insert(LEASE_ANNOTATION.to_owned(), longest.as_secs().to_string());
        if wanted != role {
            ask(WRITE_TIMEOUT, self.roles.replace(&self.role, &PostParams::default(), &wanted)).await?;
        }

        for lost in members.iter().filter(|member| !member.is_live && !confirmed.shuts_out(member.id)) {
            self.confirm_refusal(&lost.record.profile, &lost.incarnation).await?;
        }
        Ok(Fenced { up_to, admitted: live().map(|member| member.id).collect::<BTreeSet<MemberId>>() })
    }

    /// By PUT, because RBAC can restrict that to one name. It has no rules, as it overwrites blindly.
    async fn create_role(&self) -> Result<ClusterRole, ApiError> {
        let mut role = ClusterRole::default();
        role.metadata.name = Some(self.role.clone());
        role.annotations_mut().insert(LEASE_ANNOTATION.to_owned(), self.lease.as_secs().to_string());
        ask(WRITE_TIMEOUT, self.roles.replace(&self.role, &PostParams::default(), &role)).await
    }

    /// An identity that may name any incarnation cannot be fenced; its deadline alone stops it.
    async fn confirm_refusal(&self, worker: &Profile, incarnation: &IncarnationId) -> Result<(), FenceError> {
        let give_up = Instant::now() + TIMEOUT;
        let mut backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(200));
        while self.may_name(worker, incarnation).await?
            && !self.may_name(worker, &IncarnationId::random()).await?
        {
            if Instant::now() > give_up {
                return Err(FenceError::StillOpen(incarnation.clone()));
            }
            backoff.wait().await;
        }
        Ok(())
    }

    async fn may_name(&self, worker: &Profile, incarnation: &IncarnationId) -> Result<bool, ApiError> {
        let spec = SubjectAccessReviewSpec {
            user: Some(worker.user.clone()),
            groups: Some(worker.groups.clone()),
            resource_attributes: Some(naming(incarnation)),
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let review = ask(TIMEOUT, self.reviews.create(&PostParams::default(), &review)).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// Rings `changed` whenever the role may have changed. Errors are left for [`Fence::mend`] to report.
    pub async fn watch(&self, changed: &Notify) {
        let params = WatchParams::default().fields(&format!("metadata.name={}", self.role));
        loop {
            if let Ok(events) = ask(TIMEOUT, self.roles.watch(&params, "0")).await {
                let mut events = std::pin::pin!(events);
                while let Ok(Some(Ok(event))) = timeout(LONGEST_SILENCE, events.next()).await {
                    if !matches!(event, WatchEvent::Bookmark(_)) {
                        changed.notify_one();
                    }
                }
            }
            changed.notify_one();
            sleep(Duration::from_secs(1)).await;
        }
    }
}

#[cfg(all(test, not(unfenced)))]
mod tests {
    use super::*;

    #[test]
    fn with_no_live_member_the_rule_is_dropped_and_not_left_without_names() {
        assert_eq!(rules_admitting(Vec::new()), None);
        let rules = rules_admitting(vec!["a".to_owned()]).unwrap();
        assert_eq!(rules[0].resource_names, Some(vec!["a".to_owned()]));
    }
}
