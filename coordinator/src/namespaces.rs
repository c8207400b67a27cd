//! The cluster's namespaces, as far as a coordinator needs them.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::hash_name;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use crate::apiserver::{ApiError, ask};
use crate::leader::Namespaces;

const PERIOD: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(20);
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// `None` if there is none of that name. The coordinator may list namespaces, and not get them.
pub async fn uid_of(client: &Client, name: &str) -> Result<Option<String>, ApiError> {
    let (api, only) = (Api::<Namespace>::all(client.clone()), format!("metadata.name={name}"));
    let listed = ask(LOOK_UP_TIMEOUT, api.list_metadata(&ListParams::default().fields(&only))).await?;
    Ok(listed.into_iter().find_map(|namespace| namespace.metadata.uid))
}

/// For as long as the planner is looking for one that kills workers. No worker can be asked, since the ones that hold it
/// do not live to tell. Never returns while `is_wanted` has a sender.
pub async fn keep_listing(
    client: &Client,
    mut is_wanted: watch::Receiver<bool>,
    listed: watch::Sender<Option<Arc<Namespaces>>>,
) {
    let (api, from_cache) = (Api::<Namespace>::all(client.clone()), ListParams::default().match_any());
    while is_wanted.wait_for(|is_wanted| *is_wanted).await.is_ok() {
        match ask(TIMEOUT, api.list_metadata(&from_cache)).await {
            Ok(list) => {
                let names = list.into_iter().filter_map(|namespace| namespace.metadata.name);
                listed.send_replace(Some(Arc::new(names.map(|name| (hash_name(&name), name)).collect())));
            }
            Err(error) => {
                warn!("workers keep dying, and the namespaces cannot be listed to find the cause: {error}")
            }
        }
        sleep(PERIOD).await;
        if !*is_wanted.borrow() {
            listed.send_replace(None);
        }
    }
}
