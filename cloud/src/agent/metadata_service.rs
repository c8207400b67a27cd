//! Requests to the instance metadata service.

use std::time::Duration;

use bulkhead_support::error::one_line;
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::Failure;
use crate::SetupError;

const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 1 << 20;
const LONGEST_PAUSE_SECONDS: u64 = 60;

pub struct MetadataService {
    client: Client,
    base: Url,
}

pub struct Refusal {
    pub failure: Failure,
    /// The service has said that there is no such thing, as opposed to being in trouble.
    pub is_definite: bool,
}

impl MetadataService {
    pub fn new(base: Url) -> Result<Self, SetupError> {
        // Through a proxy or a redirect, the answer would describe some other machine.
        let builder = Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        let builder = if base.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let client = builder
            .build()
            .map_err(|error| SetupError(format!("cannot use --metadata-url: {}", one_line(&error))))?;
        Ok(Self { client, base })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, api_version: &str) -> Result<T, Refusal> {
        let failed = |cause: &str| Refusal {
            failure: format!("cannot read {path} from the metadata service: {cause}").into(),
            is_definite: false,
        };
        let broken = |error: reqwest::Error| failed(&one_line(&error));
        let mut url = self.base.clone();
        url.set_path(path);
        url.query_pairs_mut().append_pair("format", "json").append_pair("api-version", api_version);
        let mut response = self.client.get(url).header("Metadata", "true").send().await.map_err(broken)?;
        let status = response.status();
        if status != StatusCode::OK {
            let seconds =
                response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let mut refusal = failed(&format!("it answered {status}"));
            refusal.failure.pause = Duration::from_secs(seconds.unwrap_or(0).min(LONGEST_PAUSE_SECONDS));
            // Azure answers 410 while the service is being updated.
            refusal.is_definite = status.is_client_error()
                && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::GONE].contains(&status);
            return Err(refusal);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_REPLY {
                return Err(failed("the reply is larger than 1 MiB"));
            }
        }
        match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii() {
            [] => Err(failed("the reply is empty")),
            // The parser's own message may quote the machine's user data.
            json => serde_json::from_slice(json).map_err(|error| {
                let flaw = if error.is_data() { "JSON of an unexpected shape" } else { "malformed JSON" };
                failed(&format!("the reply is {flaw}, at line {} column {}", error.line(), error.column()))
            }),
        }
    }
}
