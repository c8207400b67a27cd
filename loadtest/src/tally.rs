//! Waiting on many objects through one watch, since polling would load the apiserver that is being measured.

use std::collections::HashMap;

use anyhow::{Result, bail};
use bulkhead_testbed::api::{Change, Slim, Unread, follow};
use indicatif::ProgressBar;
use kube::Client;
use serde::Deserialize;
use tokio::sync::watch;

/// What benchmarks wait for, in the status of any kind.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: usize,
    pub updated_replicas: usize,
    pub available_replicas: usize,
    pub number_available: usize,
    pub succeeded: usize,
    pub completion_time: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Status {
    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }
}

pub type Object = Slim<Unread, Status>;

/// Returns once `count`, summed over the objects at `path`, is `goal`. The bar follows the sum.
pub async fn until_sum(
    client: &Client,
    path: &str,
    goal: usize,
    bar: &ProgressBar,
    count: impl Fn(&Object) -> usize,
) -> Result<()> {
    let (sums, mut latest) = watch::channel(None);
    let (mut counts, mut sum) = (HashMap::new(), 0);
    let on_change = |change: Change<Object>| {
        match change {
            Change::Listed(all) => {
                counts = all.iter().map(|object| (object.metadata.uid.clone(), count(object))).collect();
                sum = counts.values().sum();
            }
            Change::Updated(object) => {
                let now = count(&object);
                sum = sum + now - counts.insert(object.metadata.uid, now).unwrap_or(0);
            }
            Change::Deleted(object) => sum -= counts.remove(&object.metadata.uid).unwrap_or(0),
        }
        bar.set_position(sum as u64);
        sums.send_replace(Some(sum));
    };
    tokio::select! {
        () = follow(client.clone(), path.into(), on_change) => bail!("the watch of {path} ended"),
        reached = latest.wait_for(|sum| *sum == Some(goal)) => Ok(reached.map(drop)?),
    }
}
