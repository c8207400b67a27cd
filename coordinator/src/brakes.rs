//! Reads and changes the ConfigMap with the pauses and limits. Workers read it themselves.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::fleet::FleetName;
use bulkhead_support::brakes::{self, Brakes};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::{Mutex, watch};
use tracing::{debug, warn};

use crate::apiserver::{ApiError, ask};

const TIMEOUT: Duration = Duration::from_secs(5);
/// To learn of changes that were made through another replica.
const READ_EVERY: Duration = Duration::from_secs(5);
const MANAGER: &str = "bulkhead-coordinator";

pub struct BrakeStore {
    client: Client,
    name: String,
    /// `None` until they have been read.
    pub known: watch::Sender<Option<Arc<Brakes>>>,
    /// Keeps an earlier answer from replacing a later one.
    turn: Mutex<()>,
}

impl BrakeStore {
    pub fn new(client: Client, fleet: &FleetName) -> Self {
        Self {
            client,
            name: brakes::config_map_name(fleet),
            known: watch::Sender::default(),
            turn: Mutex::default(),
        }
    }

    fn api(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), brakes::NAMESPACE)
    }

    /// Never returns.
    pub async fn follow(&self) {
        loop {
            if let Err(error) = self.read().await {
                debug!(%error, "cannot read the pauses");
            }
            tokio::time::sleep(READ_EVERY).await;
        }
    }

    pub async fn read(&self) -> Result<(), ApiError> {
        let _turn = self.turn.lock().await;
        self.publish(contents(ask(TIMEOUT, self.api().get_opt(&self.name)).await?.as_ref()));
        Ok(())
    }

    /// Returns them as they were before.
    pub async fn change<E: From<ApiError>>(
        &self,
        edit: impl Fn(&mut Brakes) -> Result<(), E>,
    ) -> Result<Brakes, E> {
        let (_turn, api) = (self.turn.lock().await, self.api());
        loop {
            // Unlike a POST, an apply can be allowed by name. It owns no field, and so changes nothing that exists.
            let bare = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}});
            let mut stored =
                ask(TIMEOUT, api.patch(&self.name, &PatchParams::apply(MANAGER), &Patch::Apply(bare)))
                    .await?;
            let (before, mut after) = (contents(Some(&stored)), contents(Some(&stored)));
            edit(&mut after)?;
            stored
                .data
                .get_or_insert_default()
                .insert(brakes::ENTRY.to_owned(), format!("{:#}", json!(after)));
            match ask(TIMEOUT, api.replace(&self.name, &PostParams::default(), &stored)).await {
                Err(ApiError::Conflict) => continue,
                outcome => outcome?,
            };
            self.publish(after);
            return Ok(before);
        }
    }

    /// About the namespace, where its tenant sees it, or else about the ConfigMap. The change stands without it.
    pub async fn announce(&self, namespace: Option<&str>, reason: &str, message: &str) {
        let (place, now) = (namespace.unwrap_or(brakes::NAMESPACE), Timestamp::now());
        let (kind, name) = namespace.map_or(("ConfigMap", self.name.as_str()), |name| ("Namespace", name));
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": place, "name": name},
            "type": if ["Paused", "Limited"].contains(&reason) { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let record = async {
            let event: Event = serde_json::from_value(event).map_err(kube::Error::SerdeError)?;
            Api::namespaced(self.client.clone(), place).create(&PostParams::default(), &event).await
        };
        if let Err(error) = ask(TIMEOUT, record).await {
            warn!("the Event {reason} was not recorded: {error}");
        }
    }

    fn publish(&self, brakes: Brakes) {
        self.known.send_if_modified(|known| known.replace(brakes.into()) != *known);
    }
}

fn contents(stored: Option<&ConfigMap>) -> Brakes {
    let entry = stored.and_then(|stored| stored.data.as_ref()?.get(brakes::ENTRY));
    Brakes::read(entry.map(String::as_str), Timestamp::now())
}
