//! Keeps asking the apiservers for their version and feature gates.
//!
//! Gates show only in `/metrics`, which is large. So that is read once for each run of an apiserver, which the small
//! `/metrics/slis` tells apart.

use std::time::Duration;

use axum::http::{Request, header};
use kube::Client;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{debug, info};

use super::sightings::{Server, Sightings, run_of};
use crate::apiserver::{ApiError, ask};

const TIMEOUT: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(10);
/// At the start, to meet every apiserver soon, and until one has answered.
const FIRST_PERIOD: Duration = Duration::from_millis(500);
const FIRST_LOOKS: u32 = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    minor: String,
    emulation_minor: Option<String>,
}

/// Never returns.
pub async fn survey(client: &Client, known: &watch::Sender<Option<Server>>) {
    let (mut sightings, mut looks) = (Sightings::default(), 0_u32);
    loop {
        match minor(client).await {
            Ok(minor) => {
                sightings.note_version(minor, Instant::now());
                let problem = look_at_gates(client, &mut sightings).await.err();
                let server = sightings.server(problem.map(|error| error.to_string()));
                if known.send_if_modified(|known| std::mem::replace(known, server.clone()) != server) {
                    server.inspect(|server| info!("the cluster runs Kubernetes 1.{}", server.minor));
                }
                looks = looks.saturating_add(1);
            }
            Err(error) => debug!(%error, "cannot read the apiserver's version"),
        }
        sleep(if looks < FIRST_LOOKS { FIRST_PERIOD } else { PERIOD }).await;
    }
}

async fn minor(client: &Client) -> Result<u16, ApiError> {
    let version = serde_json::from_str(&get(client, "/version").await?).ok();
    version.and_then(minor_of).ok_or_else(|| ApiError::Refused("/version names no version".to_owned()))
}

/// Vendors append a plus.
fn minor_of(Version { minor, emulation_minor }: Version) -> Option<u16> {
    emulation_minor.filter(|minor| !minor.is_empty()).unwrap_or(minor).trim_end_matches('+').parse().ok()
}

async fn look_at_gates(client: &Client, sightings: &mut Sightings) -> Result<(), ApiError> {
    if !sightings.note_run(run_of(&get(client, "/metrics/slis").await?), Instant::now()) {
        sightings.note_gates(&get(client, "/metrics").await?, Instant::now());
    }
    Ok(())
}

/// On a new connection, which a balancer may give to another apiserver.
async fn get(client: &Client, path: &str) -> Result<String, ApiError> {
    let request = Request::get(path).header(header::CONNECTION, "close").body(Vec::new());
    ask(TIMEOUT, async { client.request_text(request.map_err(kube::Error::HttpError)?).await }).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_emulated_version_wins() {
        for (body, minor) in [(r#"{"minor": "32+"}"#, 32), (r#"{"minor": "38", "emulationMinor": "36"}"#, 36)]
        {
            assert_eq!(minor_of(serde_json::from_str(body).unwrap()), Some(minor));
        }
    }
}
