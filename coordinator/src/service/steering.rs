//! Carries out `pause`, `resume` and `limit`.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::admin as pb;
use bulkhead_proto::worker::Nothing;
use bulkhead_proto::worker::question::About;
use bulkhead_serve::grpc::Outbox;
use bulkhead_support::brakes::{self, Pause, Scope, describe_limit};
use futures::future::join_all;
use jiff::Timestamp;
use tonic::Status;
use tracing::info;

use crate::apiserver::ApiError;
use crate::brakes::BrakeStore;
use crate::command::{Refusal, check_namespace, is_label};
use crate::insight::Insight;
use crate::namespaces;

/// Together they fit in a ConfigMap.
const MOST_PAUSES: usize = 500;
const MOST_LIMITS: usize = 2000;
const LONGEST_REASON: usize = 500;
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(3);

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let with_code = if matches!(error, ApiError::Unreachable(_)) {
            Self::unavailable
        } else {
            Self::failed_precondition
        };
        with_code(format!("the change may not have been stored: {error}"))
    }
}

#[derive(Clone)]
pub struct Steering {
    pub client: kube::Client,
    pub brakes: Arc<BrakeStore>,
    pub insight: Insight,
}

fn say(message: String) -> pb::Progress {
    pb::Progress { message, ..pb::Progress::default() }
}

fn warning(message: String) -> pb::Progress {
    pb::Progress { warning: true, ..say(message) }
}

impl Steering {
    pub async fn pause(self, request: pb::PauseRequest, outbox: Outbox<pb::Progress>) -> Result<(), Status> {
        let pb::PauseRequest { scope, for_ms, reason } = request;
        let (scope, since) = (self.scope(scope, &[])?, Timestamp::now());
        if reason.len() > LONGEST_REASON {
            return Err(Status::invalid_argument(format!("a reason has at most {LONGEST_REASON} bytes")));
        }
        let until = for_ms.map(|ms| since.checked_add(Duration::from_millis(ms))).transpose();
        let until = until
            .map_err(|_| Status::invalid_argument("the pause would last too long; give it no duration"))?;
        let pause = Pause { scope, since, until, reason };
        let add = |brakes: &mut brakes::Brakes| {
            brakes.pauses.retain(|other| other.scope != pause.scope);
            brakes.pauses.push(pause.clone());
            at_most(brakes.pauses.len(), MOST_PAUSES, "pauses")
        };
        self.brakes.change(add).await?;
        self.enforce(pause.scope.namespace.as_deref(), "Paused", pause.to_string(), &outbox).await;
        let lease = self.insight.replica.lease_status.borrow().clone();
        if !lease.is_working(tokio::time::Instant::now()) {
            let text = "Bulkhead is not in charge at present, and no other manager knows of its pauses";
            outbox.send(warning(text.to_owned())).await;
        }
        Ok(())
    }

    pub async fn resume(
        self,
        request: pb::ResumeRequest,
        outbox: Outbox<pb::Progress>,
    ) -> Result<(), Status> {
        self.brakes.read().await?;
        let known = self.brakes.known.borrow().clone().unwrap_or_default();
        let paused: Vec<_> =
            known.pauses.iter().filter_map(|pause| pause.scope.controller.as_deref()).collect();
        let scope = (!request.all).then(|| self.scope(request.scope, &paused)).transpose()?;
        let is_lifted = |pause: &Pause| scope.as_ref().is_none_or(|scope| pause.scope == *scope);
        let lift = |brakes: &mut brakes::Brakes| {
            brakes.pauses.retain(|pause| !is_lifted(pause));
            Ok::<_, Status>(())
        };
        let (lifted, left): (Vec<_>, Vec<_>) =
            self.brakes.change(lift).await?.pauses.into_iter().partition(is_lifted);
        self.confirm(&outbox).await;
        if lifted.is_empty() {
            outbox.send(say("there was no such pause".to_owned())).await;
        }
        for Pause { scope, .. } in lifted {
            self.tell(scope.namespace.as_deref(), "Resumed", format!("{scope} are resumed"), &outbox).await;
        }
        for pause in left {
            outbox.send(say(format!("still in force: {pause}"))).await;
        }
        Ok(())
    }

    pub async fn limit(self, request: pb::LimitRequest, outbox: Outbox<pb::Progress>) -> Result<(), Status> {
        let pb::LimitRequest { namespace, writes_per_second } = request;
        check_namespace(&namespace)?;
        if writes_per_second.is_some_and(|limit| !brakes::LIMITS.contains(&limit)) {
            let (least, most) = brakes::LIMITS.into_inner();
            return Err(Status::invalid_argument(format!(
                "a limit is from {least} to {most} writes a second; `pause` stops all"
            )));
        }
        let set = |brakes: &mut brakes::Brakes| {
            brakes.limits.remove(&namespace);
            brakes.limits.extend(writes_per_second.map(|limit| (namespace.clone(), limit)));
            at_most(brakes.limits.len(), MOST_LIMITS, "limits")
        };
        self.brakes.change(set).await?;
        let (reason, message) = match writes_per_second {
            Some(limit) => ("Limited", describe_limit(&namespace, limit)),
            None => ("Unlimited", format!("namespace {namespace} is not limited")),
        };
        self.enforce(Some(&namespace), reason, message, &outbox).await;
        Ok(())
    }

    /// A name may be set aside for a namespace that is still to come, but more often it is a typing error.
    pub async fn warn_unless_it_exists(&self, namespace: &str, outbox: &Outbox<pb::Progress>) {
        if is_label(namespace) && matches!(namespaces::uid_of(&self.client, namespace).await, Ok(None)) {
            outbox.send(warning(format!("the namespace {namespace} does not exist"))).await;
        }
    }

    /// With or without its `-controller`. While no worker is up, any name is taken.
    pub fn controller(&self, name: String, also: &[&str]) -> Result<String, Refusal> {
        let state = self.insight.replica.state();
        let members = state.iter().flat_map(|state| state.members.live());
        let running: Vec<_> =
            members.flat_map(|(_, member)| &member.profile.controllers).map(String::as_str).collect();
        let is_it = |known: &&&str| **known == name || known.strip_suffix("-controller") == Some(&name);
        match running.iter().chain(also).find(is_it) {
            Some(known) => Ok((*known).to_owned()),
            None if running.is_empty() && is_label(&name) && name.ends_with("-controller") => Ok(name),
            None => Err(Refusal::UnknownController(name.chars().take(70).collect())),
        }
    }

    fn scope(&self, scope: Option<pb::PauseScope>, controllers: &[&str]) -> Result<Scope, Refusal> {
        let pb::PauseScope { namespace, controller, deletes } = scope.unwrap_or_default();
        namespace.as_deref().map(check_namespace).transpose()?;
        Ok(Scope {
            namespace,
            controller: controller.map(|name| self.controller(name, controllers)).transpose()?,
            deletes,
        })
    }

    async fn enforce(
        &self,
        namespace: Option<&str>,
        reason: &str,
        message: String,
        outbox: &Outbox<pb::Progress>,
    ) {
        self.confirm(outbox).await;
        if let Some(namespace) = namespace {
            self.warn_unless_it_exists(namespace, outbox).await;
        }
        self.tell(namespace, reason, message, outbox).await;
    }

    /// Has every worker read the ConfigMap now.
    async fn confirm(&self, outbox: &Outbox<pb::Progress>) {
        let Some(state) = self.insight.replica.state() else {
            return outbox
                .send(warning("etcd is out of reach, so the workers read the change within 5 s".to_owned()))
                .await;
        };
        let ask = |worker| {
            self.insight.lines.ask(worker, Vec::new(), About::ReadBrakes(Nothing {}), CONFIRMATION_PATIENCE)
        };
        let asks: Vec<_> = state.members.by_name().into_keys().map(ask).collect();
        for error in join_all(asks).await.into_iter().filter_map(Result::err) {
            outbox
                .send(warning(format!("{error}; if it runs this release, it reads the change within 5 s")))
                .await;
        }
    }

    async fn tell(
        &self,
        namespace: Option<&str>,
        reason: &str,
        message: String,
        outbox: &Outbox<pb::Progress>,
    ) {
        info!(change = message, "an operator changed the brakes");
        self.brakes.announce(namespace, reason, &message).await;
        outbox.send(say(message)).await;
    }
}

fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), Status> {
    Ok(crate::command::at_most(count, limit, what)?)
}
