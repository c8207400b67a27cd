//! Requests to the instance metadata service.

use std::collections::HashMap;
use std::time::Duration;

use bulkhead_support::error::one_line;
use parking_lot::Mutex;
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::SetupError;

const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 1 << 20;
const LONGEST_PAUSE_SECONDS: u64 = 60;
/// Azure also answers 404 for a while to what does exist, so it takes this many in a row to be believed.
const CONVINCING_MISSES: u32 = 3;

pub struct MetadataService {
    client: Client,
    base: Url,
    /// By path, the 404s in a row.
    misses: Mutex<HashMap<&'static str, u32>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path} from the metadata service: {cause}")]
pub struct Refusal {
    path: &'static str,
    cause: Cause,
    misses: u32,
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
        match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::GONE => false,
            StatusCode::NOT_FOUND => self.misses >= CONVINCING_MISSES,
            _ => status.is_client_error(),
        }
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
        Ok(Self { client, base, misses: Mutex::default() })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &'static str,
        api_version: &str,
    ) -> Result<T, Refusal> {
        let answer = self.request(path, api_version).await;
        let is_miss = matches!(answer, Err(Cause::Status { status: StatusCode::NOT_FOUND, .. }));
        let mut all = self.misses.lock();
        let misses = all.entry(path).or_default();
        *misses = if is_miss { misses.saturating_add(1) } else { 0 };
        answer.map_err(|cause| Refusal { path, cause, misses: *misses })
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_several_404s_in_a_row_are_believed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let statuses = [404, 404, 503, 404, 404, 404];
        std::thread::spawn(move || {
            for (status, stream) in statuses.into_iter().zip(listener.incoming()) {
                let mut stream = stream.unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {status} No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                    .unwrap();
            }
        });
        let (service, mut verdicts) = (MetadataService::new(url.parse().unwrap()).unwrap(), Vec::new());
        for _ in statuses {
            verdicts.push(service.get::<()>("/thing", "1").await.unwrap_err().is_definite());
        }
        assert_eq!(verdicts, [false, false, false, false, false, true]);
    }
}
