//! The fleet's diff, and the one that is kept up to date while another manager is in charge.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::insight::Diff;
use bulkhead_proto::worker::DiffQuestion;
use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::asking::{Insight, LookError};
use crate::lease_status::{LeaseStatus, Stance};
use crate::lines::NoAnswer;

const WARM_UP_PATIENCE: Duration = Duration::from_secs(5);
const ASKS_AGAIN_FOR: Duration = Duration::from_secs(10);
/// A worker gives up sooner by itself.
const PATIENCE: Duration = Duration::from_secs(28);

/// A diff plans every key, so the rest after one grows with what it took.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const REST_PER_DURATION: u32 = 10;

/// `None` unless another manager is in charge, and all shards have been looked at.
pub type LastDiff = Option<(Instant, Arc<Diff>)>;

fn is_onlooker(status: &LeaseStatus) -> bool {
    matches!(status.stance, Stance::Observing | Stance::Waiting | Stance::Refused)
}

impl Insight {
    pub async fn diff(&self, question: DiffQuestion) -> Result<Diff, LookError> {
        let began = Instant::now();
        let (speakers, answers) = loop {
            let speakers = self.speakers(WARM_UP_PATIENCE, |_| true).await?;
            let answers = self.ask_all(&speakers, PATIENCE, |_| About::Diff(question.clone())).await;
            if !matches!(answers.last(), Some(Err(NoAnswer::Moved))) || began.elapsed() > ASKS_AGAIN_FOR {
                break (speakers, answers);
            }
        };
        let mut diff = Diff { problems: Vec::from_iter(speakers.problem()), ..Diff::default() };
        for answer in answers {
            match answer {
                Ok(Finding::Diff(Diff { writes, omitted, unjudged, problems })) => {
                    diff.writes.extend(writes);
                    diff.omitted += omitted;
                    diff.unjudged.extend(unjudged);
                    diff.problems.extend(problems);
                }
                other => diff.problems.extend(other.err().map(|error| error.to_string())),
            }
        }
        diff.arrange();
        Ok(diff)
    }

    /// Keeps a diff of the whole cluster for `status` and the page, if it is complete.
    pub fn remember(&self, diff: &Diff, last: &watch::Sender<LastDiff>) {
        if diff.problems.is_empty() && is_onlooker(&self.replica.lease_status.borrow()) {
            last.send_replace(Some((Instant::now(), diff.clone().into())));
        }
    }

    /// Never returns.
    pub async fn keep_diffing(&self, last: &watch::Sender<LastDiff>) {
        let mut lease_status = self.replica.lease_status.clone();
        while lease_status.wait_for(is_onlooker).await.is_ok() {
            let diffing = async {
                loop {
                    let began = Instant::now();
                    let diff =
                        self.diff(DiffQuestion::default()).await.ok().filter(|diff| diff.problems.is_empty());
                    match &diff {
                        Some(diff) => self.remember(diff, last),
                        None => drop(last.send_replace(None)),
                    }
                    let worth = if diff.is_some() { REST_PER_DURATION } else { 1 };
                    sleep(SHORTEST_REST.max(began.elapsed() * worth)).await;
                }
            };
            tokio::select! {
                () = diffing => {}
                () = async { drop(lease_status.wait_for(|status| !is_onlooker(status)).await) } => {}
            }
            last.send_replace(None);
        }
        std::future::pending().await
    }
}
