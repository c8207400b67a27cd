//! Requests to the instance metadata service.

use std::time::Duration;

use bulkhead_support::error::one_line;
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::SetupError;

const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 1 << 20;
const LONGEST_PAUSE_SECONDS: u64 = 60;

pub struct MetadataService {
    client: Client,
    base: Url,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path} from the metadata service: {cause}")]
pub struct Refusal {
    path: &'static str,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{}", one_line(.0))]
    Request(#[from] reqwest::Error),
    #[error("it answered {status}")]
    Status { status: StatusCode, pause: Duration },
    #[error("the reply is larger than 1 MiB")]
    TooLarge,
    #[error("the reply is empty")]
    Empty,
    /// The parser's own message may quote the machine's user data.
    #[error("the reply is {flaw}, at line {line} column {column}")]
    Json { flaw: &'static str, line: usize, column: usize },
}

impl Refusal {
    /// The service has said that there is no such thing, as opposed to being in trouble.
    pub fn is_definite(&self) -> bool {
        let Cause::Status { status, .. } = self.cause else { return false };
        // Azure answers 410 while the service is being updated.
        status.is_client_error() && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::GONE].contains(&status)
    }

    /// As long as the service has asked to be left alone.
    pub fn pause(&self) -> Duration {
        match self.cause {
            Cause::Status { pause, .. } => pause,
            _ => Duration::ZERO,
        }
    }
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
        let client = builder.build().map_err(SetupError::MetadataClient)?;
        Ok(Self { client, base })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &'static str,
        api_version: &str,
    ) -> Result<T, Refusal> {
        self.request(path, api_version).await.map_err(|cause| Refusal { path, cause })
    }

    async fn request<T: DeserializeOwned>(&self, path: &str, api_version: &str) -> Result<T, Cause> {
        let mut url = self.base.clone();
        url.set_path(path);
        url.query_pairs_mut().append_pair("format", "json").append_pair("api-version", api_version);
        let mut response = self.client.get(url).header("Metadata", "true").send().await?;
        let status = response.status();
        if status != StatusCode::OK {
            let seconds =
                response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(seconds.unwrap_or(0).min(LONGEST_PAUSE_SECONDS));
            return Err(Cause::Status { status, pause });
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_REPLY {
                return Err(Cause::TooLarge);
            }
        }
        match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii() {
            [] => Err(Cause::Empty),
            json => serde_json::from_slice(json).map_err(|error| {
                let flaw = if error.is_data() { "JSON of an unexpected shape" } else { "malformed JSON" };
                Cause::Json { flaw, line: error.line(), column: error.column() }
            }),
        }
    }
}
