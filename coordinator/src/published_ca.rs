//! Tells admin commands which authorities to trust.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_serve::access_map::{CA_KEY, NAME, NAMESPACE};
use bulkhead_support::files::read_text;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::apiserver::{ApiError, ask};

const TIMEOUT: Duration = Duration::from_secs(5);
const READ_FILE_EVERY: Duration = Duration::from_secs(1);
/// In case the ConfigMap has been replaced.
const CHECK_EVERY: Duration = Duration::from_secs(30);

/// Never returns.
pub async fn keep_published(client: &Client, file: Option<PathBuf>) {
    let Some(file) = file else { return std::future::pending().await };
    let (api, mut last, mut due) =
        (Api::namespaced(client.clone(), NAMESPACE), String::new(), Instant::now());
    loop {
        if let Ok(bundle) = read_text(&file)
            && (bundle != last || due <= Instant::now())
        {
            let outcome = publish(&api, &bundle).await;
            let _ = outcome
                .as_ref()
                .inspect_err(|error| tracing::warn!(%error, "cannot publish the CA in {NAME}"));
            (last, due) = (bundle, Instant::now() + if outcome.is_ok() { CHECK_EVERY } else { TIMEOUT });
        }
        sleep(READ_FILE_EVERY).await;
    }
}

async fn publish(api: &Api<ConfigMap>, bundle: &str) -> Result<(), ApiError> {
    let stored = ask(TIMEOUT, api.get(NAME)).await?.data.unwrap_or_default();
    if stored.get(CA_KEY).is_none_or(|stored| stored != bundle) {
        let patch = Patch::Merge(json!({"data": {CA_KEY: bundle}}));
        ask(TIMEOUT, api.patch(NAME, &PatchParams::default(), &patch)).await?;
    }
    Ok(())
}
