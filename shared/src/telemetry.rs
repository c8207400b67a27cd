//! Logs and traces.

use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::{SubscriberInitExt, TryInitError};
use tracing_subscriber::{EnvFilter, Layer};

/// kube logs every failed request as an error, and undecodable replies whole, Secrets included.
const SILENCE_KUBE: &str = "kube_client=off";

#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("RUST_LOG is not a log filter")]
    Filter(#[from] tracing_subscriber::filter::ParseError),
    #[error("cannot export traces as the OTEL_* variables ask")]
    Exporter(#[from] ExporterBuildError),
    #[error("logging was started twice")]
    Started(#[from] TryInitError),
}

/// Sends the last spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs to standard error, filtered by `RUST_LOG`. Exports spans over OTLP/gRPC if the standard variables
/// name a collector. Call it once, inside the Tokio runtime.
pub fn init(service: &'static str) -> Result<Telemetry, TelemetryError> {
    let is_set = |variable: &str| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".to_owned());
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_filter(EnvFilter::try_new(format!("{wanted},{SILENCE_KUBE}"))?);

    let mut provider = None;
    if is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        let mut resource = Resource::builder();
        if !is_set("OTEL_SERVICE_NAME") {
            resource = resource.with_service_name(service);
        }
        let exporter = SpanExporter::builder().with_tonic().build()?;
        let builder = SdkTracerProvider::builder().with_resource(resource.build());
        provider = Some(builder.with_batch_exporter(exporter).build());
    }
    // Reconcile spans are at debug level, so that they cost nothing unless they are exported.
    let traces = provider.as_ref().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("bulkhead"))
            .with_filter(EnvFilter::new("bulkhead=debug"))
    });
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    Ok(Telemetry(provider))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            // A dead collector must not hold up the exit.
            let _ = provider.shutdown_with_timeout(std::time::Duration::from_secs(1));
        }
    }
}
