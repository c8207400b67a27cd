//! Logs and traces.

use std::io::IsTerminal;
use std::sync::OnceLock;

use bulkhead_support::trace;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Config, SdkTracerProvider};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::{SubscriberInitExt, TryInitError};
use tracing_subscriber::{EnvFilter, Layer, Registry, reload};

use crate::otlp::{self, variable};

/// kube logs every failed request as an error, and undecodable replies whole, Secrets included.
const SILENCE_KUBE: &str = "kube_client=off";

static LOG_FILTER: OnceLock<reload::Handle<EnvFilter, Registry>> = OnceLock::new();

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// How much to log: 4 adds each reconcile, and 6 adds what libraries say. RUST_LOG takes precedence
    #[arg(short, long, value_name = "LEVEL", default_value = "0")]
    v: u8,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: LogFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("RUST_LOG is not a log filter")]
    Filter(#[from] tracing_subscriber::filter::ParseError),
    #[error("cannot export traces as the OTEL_* variables ask")]
    Exporter(#[from] otlp::BadSettings),
    #[error("logging was started twice")]
    Started(#[from] TryInitError),
    #[error("this program keeps its own log")]
    NotStarted,
    #[error("cannot change the log level")]
    Reload(#[from] reload::Error),
}

/// Sends the last spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs to standard error. Exports spans if the standard variables name a collector. Call it once, inside the Tokio
/// runtime.
pub fn init(service: &'static str, flags: &LogFlags) -> Result<Telemetry, TelemetryError> {
    let wanted = variable("RUST_LOG").unwrap_or_else(|| by_level(flags.v).to_owned());
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match flags.logging_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let (filter, handle) = reload::Layer::new(log_filter(&wanted)?);
    let logs = lines.with_filter(filter);
    LOG_FILTER.get_or_init(|| handle);

    let provider = provider(service)?;
    // Spans are at debug level, so that they cost nothing unless they are exported.
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bulkhead"));
        layer
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(EnvFilter::new("bulkhead=debug"))
    });
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    Ok(Telemetry(provider))
}

fn by_level(level: u8) -> &'static str {
    match level {
        0..4 => "info",
        4..6 => "info,bulkhead=debug",
        // h2's own lines show frames, and with them tokens.
        6.. => "debug,h2=info",
    }
}

fn log_filter(wanted: &str) -> Result<EnvFilter, TelemetryError> {
    Ok(EnvFilter::try_new(format!("{wanted},{SILENCE_KUBE}"))?)
}

/// Replaces `-v` and `RUST_LOG` until the process ends.
pub fn set_level(level: u8) -> Result<(), TelemetryError> {
    LOG_FILTER.get().ok_or(TelemetryError::NotStarted)?.reload(log_filter(by_level(level))?)?;
    tracing::info!(level, "the log level has been changed");
    Ok(())
}

fn provider(service: &'static str) -> Result<Option<SdkTracerProvider>, TelemetryError> {
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none");
    let Some(exporter) = (!is_off).then(otlp::exporter).transpose()?.flatten() else { return Ok(None) };
    let mut resource = Resource::builder();
    let has_name = variable("OTEL_RESOURCE_ATTRIBUTES")
        .is_some_and(|pairs| pairs.split(',').any(|pair| pair.trim().starts_with("service.name=")));
    if variable("OTEL_SERVICE_NAME").is_none() && !has_name {
        resource = resource.with_service_name(service);
    }
    // The exporter has its own thread and a bounded queue, and drops what a dead collector does not take.
    let builder = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_id_generator(trace::Ids::default())
        .with_sampler(trace::KeepNamed(Config::default().sampler));
    Ok(Some(builder.with_batch_exporter(exporter).build()))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            // A dead collector must not hold up the exit.
            let _ = provider.shutdown_with_timeout(std::time::Duration::from_secs(1));
        }
    }
}
