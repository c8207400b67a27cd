//! The encodings that are compared, and watches in them.

use anyhow::{Context, Result};
use bulkhead_testbed::proxy::Events;
use bytes::Bytes;

pub(super) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(super) const FORMATS: [(&str, &str); 2] = [("JSON", "application/json"), ("protobuf", PROTOBUF)];

/// Hands a watch's events to `take` until there have been `count`.
pub(super) async fn read_events(
    mut watch: reqwest::Response,
    accept: &str,
    count: usize,
    mut take: impl FnMut(Bytes),
) -> Result<()> {
    let (mut events, mut seen) = (Events::new(accept == PROTOBUF), 0);
    while seen < count {
        for event in events.push(&watch.chunk().await?.context("a watch ended early")?)? {
            take(event);
            seen += 1;
        }
    }
    Ok(())
}
