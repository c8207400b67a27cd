//! The routes that every server has.

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, get, put};
use axum::{Json, Router};
use bulkhead_support::health::Readiness;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::ServingFlags;
use super::process::Process;
use super::slis::Slis;
use crate::telemetry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn common(flags: &ServingFlags, readiness: Readiness, mut registry: Registry) -> Router {
    let (slis, mut sli_registry) = (Slis::default(), Registry::default());
    slis.register(&mut sli_registry);
    sli_registry.register_collector(Box::new(Process));
    registry.register_collector(Box::new(Process));
    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    registry.register("bulkhead_build_info", "The version of Bulkhead", build);

    let alive = |probe: &'static str| {
        let slis = slis.clone();
        get(async move || {
            slis.note(probe, "ping", true);
            "ok"
        })
    };
    let (healthy, live, configuration) = (alive("healthz"), alive("livez"), Json(flags.configz.clone()));
    let ready = async move || {
        let report = readiness.report();
        report.checks.iter().for_each(|(check, has_passed)| slis.note("readyz", check, *has_passed));
        (if report.is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, report.lines)
    };
    let routes = Router::new()
        .route("/healthz", healthy)
        .route("/livez", live)
        .route("/readyz", get(ready))
        .route("/metrics", metrics(registry))
        .route("/metrics/slis", metrics(sli_registry))
        .route("/configz", get(configuration));
    let debugging = Router::new().route("/debug/flags/v", put(set_log_level));
    #[cfg(unix)]
    let debugging = debugging.route("/debug/pprof/profile", get(super::profile::profile));
    if flags.profiling { routes.merge(debugging) } else { routes }
}

fn metrics(registry: Registry) -> MethodRouter {
    let registry = Arc::new(registry);
    get(async move || {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    })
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
