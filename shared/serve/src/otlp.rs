//! The exporter that OpenTelemetry's standard variables ask for. The library reads most of them itself, but none about TLS.

use std::time::Duration;

use bulkhead_support::files::read_text;
use opentelemetry_otlp::{
    ExporterBuildError, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum BadSettings {
    #[error(transparent)]
    Exporter(#[from] ExporterBuildError),
    #[error("OTEL_EXPORTER_OTLP_PROTOCOL is {0:?}; use grpc or http/protobuf")]
    Protocol(String),
    #[error("cannot read {path}")]
    File { path: String, source: bulkhead_support::files::FileError },
    #[error("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together")]
    Unpaired,
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// As PEM.
struct Certificates {
    authorities: Option<String>,
    /// The certificate and its key.
    identity: Option<[String; 2]>,
}

impl Certificates {
    fn read() -> Result<Self, BadSettings> {
        let read = |path: String| read_text(&path).map_err(|source| BadSettings::File { path, source });
        let file = |name| setting(name).map(read).transpose();
        let identity = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            _ => return Err(BadSettings::Unpaired),
        };
        Ok(Self { authorities: file("CERTIFICATE")?, identity })
    }

    fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.authorities {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        let identity = self.identity.map(|[certificate, key]| Identity::from_pem(certificate, key));
        identity.into_iter().fold(config, ClientTlsConfig::identity)
    }

    fn for_http(self) -> reqwest::Result<reqwest::blocking::Client> {
        let timeout = setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_TIMEOUT_MS);
        let mut client = reqwest::blocking::Client::builder().timeout(Duration::from_millis(timeout));
        if let Some(pem) = self.authorities {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
        }
        if let Some(pair) = self.identity {
            client = client.identity(reqwest::Identity::from_pem(pair.join("\n").as_bytes())?);
        }
        client.build()
    }
}

/// `None` if they name no collector.
pub fn exporter() -> Result<Option<SpanExporter>, BadSettings> {
    let Some(endpoint) = setting("ENDPOINT") else { return Ok(None) };
    let is_http =
        endpoint.contains("://") && (endpoint.contains(":4318") || endpoint.ends_with("/v1/traces"));
    let is_insecure = setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let has_tls = endpoint.starts_with("https://") || !(endpoint.contains("://") || is_insecure);
    let builder = SpanExporter::builder();
    let exporter =
        match setting("PROTOCOL").as_deref().unwrap_or(if is_http { "http/protobuf" } else { "grpc" }) {
            "grpc" if has_tls => {
                builder.with_tonic().with_tls_config(Certificates::read()?.for_grpc()).build()
            }
            "grpc" => builder.with_tonic().build(),
            "http/protobuf" => {
                let certificates = Certificates::read()?;
                // A blocking client must not be made on one of Tokio's threads.
                let making = std::thread::spawn(move || certificates.for_http()).join();
                let client = making.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                builder.with_http().with_protocol(Protocol::HttpBinary).with_http_client(client).build()
            }
            other => return Err(BadSettings::Protocol(other.to_owned())),
        };
    Ok(Some(exporter?))
}
