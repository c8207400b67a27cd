//! Answers the coordinators' questions. An operator may ask any replica, so the worker keeps a line open to each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_controllers::DESCRIBERS;
use bulkhead_model::features::{Features, Gates};
use bulkhead_proto::insight::Explanation;
use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::fleet_client::FleetClient;
use bulkhead_proto::worker::question::About;
use bulkhead_proto::worker::{
    Answer, DiffQuestion, InspectQuestion, Nothing, Question, Replicas, ResolveQuestion, Server,
};
use bulkhead_runtime::{LookError, Runtime, Territory};
use bulkhead_serve::tls::Dialer;
use bulkhead_support::backoff::Backoff;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Endpoint;

const REDIAL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
const GREETING_PATIENCE: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(10);

pub struct Attendant {
    pub name: String,
    pub coordinators: Vec<Endpoint>,
    pub dialer: Dialer,
    pub runtime: Arc<Runtime>,
    /// They override the apiserver's.
    pub feature_gates: Gates,
}

struct Line {
    questions: Streaming<Question>,
    answers: mpsc::UnboundedSender<Answer>,
}

impl Attendant {
    /// Never returns. One address may lead to several replicas, so it is dialled again until all have been met.
    pub async fn run(self) {
        let (mut lines, mut met, mut backoff) = (JoinSet::new(), BTreeSet::new(), REDIAL);
        let (replicas, mut replicas_seen) = watch::channel(1);
        for endpoint in self.coordinators.iter().cycle() {
            while met.len() >= *replicas_seen.borrow_and_update() {
                tokio::select! {
                    Some(Ok(ended)) = lines.join_next() => drop(met.remove(&ended)),
                    _ = replicas_seen.changed() => {}
                }
                backoff.reset();
            }
            while let Some(Ok(ended)) = lines.try_join_next() {
                met.remove(&ended);
            }
            match timeout(GREETING_PATIENCE, self.dial(endpoint)).await {
                Ok(Some((Replicas { id, count }, line))) if met.insert(id) => {
                    replicas.send_replace(count.max(1) as usize);
                    let (runtime, replicas) = (self.runtime.clone(), replicas.clone());
                    let overrides = self.feature_gates.clone();
                    lines.spawn(async move {
                        converse(line, &runtime, &replicas, &overrides).await;
                        id
                    });
                }
                _ => backoff.wait().await,
            }
        }
    }

    async fn dial(&self, endpoint: &Endpoint) -> Option<(Replicas, Line)> {
        let channel =
            self.dialer.channel(endpoint.uri(), |endpoint| endpoint.http2_keep_alive_interval(PING_EVERY));
        let (answers, outgoing) = mpsc::unbounded_channel();
        answers.send(Answer { id: 0, finding: Some(Finding::Worker(self.name.clone())) }).ok()?;
        let mut questions =
            FleetClient::new(channel).attend(UnboundedReceiverStream::new(outgoing)).await.ok()?.into_inner();
        match questions.message().await.ok()??.about? {
            About::Replicas(replicas) => Some((replicas, Line { questions, answers })),
            _ => None,
        }
    }
}

async fn converse(
    Line { mut questions, answers }: Line,
    runtime: &Arc<Runtime>,
    replicas: &watch::Sender<usize>,
    overrides: &Gates,
) {
    let mut answering = JoinSet::new();
    while let Ok(Some(Question { id, shards, about })) = questions.message().await {
        while answering.try_join_next().is_some() {}
        if let Some(About::Replicas(Replicas { count, .. })) = about {
            replicas.send_replace(count.max(1) as usize);
            continue;
        }
        if let Some(About::Server(Server { minor, mut feature_gates })) = about {
            feature_gates.extend(overrides.clone());
            runtime.set_features(Features::of(minor.try_into().unwrap_or(u16::MAX), &feature_gates));
            continue;
        }
        let territory = Territory(shards.iter().filter_map(|shard| shard.parse().ok()).collect());
        let (runtime, answers) = (runtime.clone(), answers.clone());
        answering.spawn(async move {
            let finding = find(&runtime, &territory, about).await.unwrap_or_else(|error| match error {
                LookError::Api(error) => Finding::Failure(error.to_string()),
                missing => Finding::Missing(missing.to_string()),
            });
            // If the line has closed, nobody waits for it.
            let _ = answers.send(Answer { id, finding: Some(finding) });
        });
    }
}

async fn find(runtime: &Runtime, territory: &Territory, about: Option<About>) -> Result<Finding, LookError> {
    let looker = runtime.looker();
    Ok(match about {
        Some(About::Diff(DiffQuestion { namespace, controller })) => {
            Finding::Diff(looker.diff(territory, namespace.as_deref(), controller.as_deref()).await)
        }
        Some(About::Resolve(ResolveQuestion { kind, name, namespace })) => {
            Finding::Object(looker.resolve(&kind, &namespace, &name).await?)
        }
        Some(About::Inspect(InspectQuestion { object: Some(object), leads })) => {
            let mut objects = if leads { looker.describe(&object, DESCRIBERS).await? } else { Vec::new() };
            objects.extend(looker.inspect(territory, &object).await);
            Finding::Inspection(Explanation { objects, ..Explanation::default() })
        }
        Some(About::Top(Nothing {})) => Finding::Top(looker.top(territory)),
        Some(About::ReadBrakes(Nothing {})) => {
            runtime.read_brakes().await.map(|()| Finding::Done(Nothing {}))?
        }
        _ => Finding::Failure(
            "it does not know the question, and may be older than the coordinator".to_owned(),
        ),
    })
}
