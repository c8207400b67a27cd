//! The routes that every server has.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::routing::{get, put};
use axum::{Json, Router};
use bulkhead_support::health::Readiness;
use pprof::protos::Message;
use prometheus_client::registry::Registry;
use serde::Deserialize;

use super::ServingFlags;
use super::process::Process;
use crate::telemetry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const LONGEST_PROFILE: u64 = 300;

pub fn common(flags: &ServingFlags, readiness: Readiness, mut registry: Registry) -> Router {
    registry.register_collector(Box::new(Process));
    let (registry, configuration) = (Arc::new(registry), Json(flags.configz.clone()));
    let ready = async move || {
        let report = readiness.report();
        (if report.is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, report.lines)
    };
    let metrics = async move || {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route("/healthz", get("ok"))
        .route("/livez", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/configz", get(configuration));
    let debugging =
        Router::new().route("/debug/pprof/profile", get(profile)).route("/debug/flags/v", put(set_log_level));
    if flags.profiling { routes.merge(debugging) } else { routes }
}

/// As in stock, the body is the level.
async fn set_log_level(body: String) -> Result<String, (StatusCode, String)> {
    let level = body
        .trim()
        .parse()
        .map_err(|_| (StatusCode::BAD_REQUEST, "expected a level from 0 to 255\n".to_owned()))?;
    telemetry::set_level(level).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")))?;
    Ok(format!("successfully set the log level to {level}\n"))
}

#[derive(Deserialize)]
struct Length {
    seconds: Option<u64>,
}

/// In the format of `go tool pprof`.
async fn profile(Query(Length { seconds }): Query<Length>) -> Result<Vec<u8>, (StatusCode, String)> {
    let seconds @ 1..=LONGEST_PROFILE = seconds.unwrap_or(30) else {
        return Err((StatusCode::BAD_REQUEST, format!("seconds must be from 1 to {LONGEST_PROFILE}")));
    };
    let record = move || {
        // Unwinding from inside these libraries can deadlock.
        let profiler = pprof::ProfilerGuardBuilder::default()
            .frequency(99)
            .blocklist(&["libc", "libgcc", "pthread", "vdso"])
            .build()?;
        std::thread::sleep(Duration::from_secs(seconds));
        profiler.report().build()?.pprof().map(|profile| profile.encode_to_vec())
    };
    match tokio::task::spawn_blocking(record).await {
        Ok(Ok(profile)) => Ok(profile),
        Ok(Err(error)) => Err((StatusCode::CONFLICT, format!("cannot profile now: {error}"))),
        Err(death) => Err((StatusCode::INTERNAL_SERVER_ERROR, death.to_string())),
    }
}
