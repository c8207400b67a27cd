//! The calls that workers keep open to this replica, on which it asks them things.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;
use bulkhead_proto::worker::{self as pb, Answer, Question, Replicas};
use bulkhead_serve::grpc::Outbox;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tonic::{Status, Streaming};

use crate::kubernetes::Server;
use crate::replica::Replica;

/// A worker dials again within two seconds.
const LINE_PATIENCE: Duration = Duration::from_secs(3);
const MOST_WAITING: usize = 64;

type Line = mpsc::Sender<(Question, oneshot::Sender<Finding>)>;

pub struct Lines {
    replica: Arc<Replica>,
    server: watch::Receiver<Option<Server>>,
    id: u64,
    /// By worker name, the newest last.
    open: watch::Sender<HashMap<String, Vec<Line>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("worker {0} has no line to this coordinator")]
    NoLine(String),
    #[error("worker {0} does not answer")]
    Silent(String),
    #[error("worker {0} cannot say: {1}")]
    Failed(String, String),
    #[error("a shard moved while it was being looked at")]
    Moved,
    /// The kind or the object.
    #[error("{0}")]
    Missing(String),
}

impl Lines {
    pub fn new(replica: Arc<Replica>, server: watch::Receiver<Option<Server>>) -> Self {
        Self { replica, server, id: rand::random(), open: watch::Sender::default() }
    }

    /// Serves one worker's call until it ends.
    pub async fn attend(
        &self,
        mut answers: Streaming<Answer>,
        questions: Outbox<Question>,
    ) -> Result<(), Status> {
        let Some(Answer { finding: Some(Finding::Worker(name)), .. }) = answers.message().await? else {
            return Err(Status::invalid_argument("the first message must name the worker"));
        };
        let (line, mut asked) = mpsc::channel(MOST_WAITING);
        self.open.send_modify(|open| {
            open.values_mut().for_each(|lines| lines.retain(|line| !line.is_closed()));
            open.retain(|_, lines| !lines.is_empty());
            open.entry(name).or_default().push(line);
        });
        let (mut waiting, mut last_id, mut told) = (HashMap::<u64, oneshot::Sender<_>>::new(), 0, None);
        let (mut replicas, mut server) = (self.replica.replicas.clone(), self.server.clone());
        server.mark_changed();
        loop {
            let count = *replicas.borrow_and_update();
            if told.replace(count) != Some(count) {
                let about = Some(About::Replicas(Replicas { id: self.id, count }));
                questions.send(Question { about, ..Question::default() }).await;
            }
            tokio::select! {
                Ok(()) = replicas.changed() => {}
                Ok(()) = server.changed() => {
                    let Some(Server { minor, gates, .. }) = server.borrow_and_update().clone() else { continue };
                    let about = Some(About::Server(pb::Server { minor: minor.into(), feature_gates: gates }));
                    questions.send(Question { about, ..Question::default() }).await;
                }
                Some((question, asker)) = asked.recv() => {
                    last_id += 1;
                    waiting.retain(|_, asker| !asker.is_closed());
                    waiting.insert(last_id, asker);
                    questions.send(Question { id: last_id, ..question }).await;
                }
                answer = answers.message() => {
                    let Some(Answer { id, finding }) = answer? else { return Ok(()) };
                    if let Some((asker, finding)) = waiting.remove(&id).zip(finding) {
                        // The asker may have given up.
                        let _ = asker.send(finding);
                    }
                }
            }
        }
    }

    pub async fn ask(
        &self,
        worker: &str,
        shards: Vec<String>,
        about: About,
        patience: Duration,
    ) -> Result<Finding, NoAnswer> {
        let line_in = |open: &HashMap<String, Vec<Line>>| {
            open.get(worker)?.iter().rfind(|line| !line.is_closed()).cloned()
        };
        let mut open = self.open.subscribe();
        let found = async { line_in(&*open.wait_for(|open| line_in(open).is_some()).await.ok()?) };
        let line = timeout(LINE_PATIENCE.min(patience), found).await.ok().flatten();
        let line = line.ok_or_else(|| NoAnswer::NoLine(worker.to_owned()))?;
        let exchange = async {
            let (asker, answer) = oneshot::channel();
            line.send((Question { id: 0, shards, about: Some(about) }, asker)).await.ok()?;
            answer.await.ok()
        };
        match timeout(patience, exchange).await.ok().flatten() {
            None => Err(NoAnswer::Silent(worker.to_owned())),
            Some(Finding::Failure(why)) => Err(NoAnswer::Failed(worker.to_owned(), why)),
            Some(Finding::Missing(what)) => Err(NoAnswer::Missing(what)),
            Some(finding) => Ok(finding),
        }
    }
}
