//! CPU profiles.

use std::time::Duration;

use axum::extract::Query;
use axum::http::StatusCode;
use pprof::protos::Message;
use serde::Deserialize;

const LONGEST_PROFILE: u64 = 300;

#[derive(Deserialize)]
pub struct Length {
    seconds: Option<u64>,
}

/// In the format of `go tool pprof`.
pub async fn profile(Query(Length { seconds }): Query<Length>) -> Result<Vec<u8>, (StatusCode, String)> {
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
