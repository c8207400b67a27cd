//! The pauses and write limits, as this worker last read them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, ApiError, Kind, Name, Query, from_json};
use bulkhead_support::brakes::{self, Brakes, Pause};
use bulkhead_support::health::Check;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const CONFIG_MAP: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");

/// A coordinator has each worker read them after a change. This is for one that it could not reach, and for edits by hand.
const READ_EVERY: Duration = Duration::from_secs(5);
const READ_AGAIN_AFTER: Duration = Duration::from_millis(500);
const LONGEST_READ: Duration = Duration::from_secs(10);

/// A write that its limit would keep for longer is not made, since its plan would be old by then.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Braking {
    /// `None` if there is nothing to read.
    config_map: Option<String>,
    /// `None` until they have been read. Nothing is written before.
    brakes: watch::Sender<Option<Arc<Brakes>>>,
    /// When each limited namespace may write next.
    turns: Mutex<HashMap<Name, Instant>>,
    /// Keeps an earlier answer from replacing a later one.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: HashMap<String, String>,
}

impl Braking {
    pub fn new(config_map: Option<String>) -> Self {
        let brakes = watch::Sender::new(config_map.is_none().then(Arc::default));
        Self { config_map, brakes, turns: Mutex::default(), reading: Default::default() }
    }

    /// The pause that stops such a write.
    pub fn pause_of(&self, controller: &str, namespace: &str, is_disruptive: bool) -> Option<Pause> {
        match &*self.brakes.borrow() {
            Some(brakes) => brakes.pause_of(controller, namespace, is_disruptive).cloned(),
            None => {
                Some(Pause { reason: "the worker has yet to read the pauses".into(), ..Pause::default() })
            }
        }
    }

    pub fn limit_of(&self, namespace: &str) -> Option<f64> {
        self.brakes.borrow().as_ref()?.limits.get(namespace).copied()
    }

    /// Waits for the namespace's turn. Returns `false`, at once, if that is too far off.
    pub async fn take_turn(&self, namespace: &str) -> bool {
        let Some(limit) = self.limit_of(namespace) else { return true };
        let turn = {
            let (now, mut turns) = (Instant::now(), self.turns.lock());
            let next = turns.entry(namespace.into()).or_insert(now);
            let turn = now.max(*next);
            if turn > now + LONGEST_WAIT {
                return false;
            }
            *next = turn + Duration::from_secs_f64(limit.recip());
            turn
        };
        sleep_until(turn).await;
        true
    }

    pub fn changes(&self) -> watch::Receiver<Option<Arc<Brakes>>> {
        self.brakes.subscribe()
    }

    pub async fn read(&self, api: &Api) -> Result<(), ApiError> {
        let Some(name) = &self.config_map else { return Ok(()) };
        let _alone = self.reading.lock().await;
        let answer =
            timeout(LONGEST_READ, api.query(&Query::object(CONFIG_MAP, brakes::NAMESPACE, name))).await;
        let data = match answer.unwrap_or_else(|_| Err(ApiError::timed_out())) {
            Ok(json) => from_json::<ConfigMap>(&json).map_err(ApiError::unreadable)?.data,
            Err(error) if error.code == Some(404) => HashMap::new(),
            Err(error) => return Err(error),
        };
        self.replace(Brakes::read(data.get(brakes::ENTRY).map(String::as_str), Timestamp::now()));
        Ok(())
    }

    pub(crate) fn replace(&self, brakes: Brakes) {
        self.brakes.send_if_modified(|known| {
            let old = known.replace(Arc::new(brakes));
            let limits =
                |brakes: &Option<Arc<Brakes>>, name: &str| brakes.as_ref()?.limits.get(name).copied();
            self.turns.lock().retain(|namespace, _| limits(&old, namespace) == limits(known, namespace));
            old != *known
        });
    }

    /// Never returns. While they cannot be read, the last known ones hold.
    pub async fn follow(&self, api: &Api, check: Check) {
        let keep_reading = async {
            loop {
                let outcome = self.read(api).await;
                match &outcome {
                    Err(error) if self.brakes.borrow().is_none() => {
                        check.fail(format!("cannot read the pauses: {error}"))
                    }
                    _ => check.pass(),
                }
                sleep(if outcome.is_ok() { READ_EVERY } else { READ_AGAIN_AFTER }).await;
            }
        };
        tokio::join!(keep_reading, self.end_pauses_on_time());
    }

    async fn end_pauses_on_time(&self) {
        let mut changes = self.changes();
        loop {
            let known = changes.borrow_and_update().clone();
            let next_end = known.iter().flat_map(|known| &known.pauses).filter_map(|pause| pause.until).min();
            let wait =
                next_end.map(|end| end.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            if timeout(wait.unwrap_or(Duration::MAX), changes.changed()).await.is_err() {
                self.brakes.send_modify(|known| {
                    known.iter_mut().for_each(|known| Arc::make_mut(known).expire(Timestamp::now()))
                });
            }
        }
    }
}
