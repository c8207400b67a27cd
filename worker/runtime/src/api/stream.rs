//! Lists and watches. Every one of them is built here, with its selectors.

use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt;
use kube::client::Body;
use prometheus_client::metrics::counter::Counter;

use super::error::Status;
use super::wire::{Encoded, EventType, Glance, Header, Page, PageHeader, WatchEvent};
use super::{Api, ApiError, JSON, METADATA, METADATA_LIST, Query, REQUEST_TIMEOUT, skim};
use crate::object::{Kind, Version};
use crate::ranges::RangeSet;

pub(super) const PAGE_SIZE: &str = "500";

/// The apiserver sends a bookmark about once a minute, so a longer silence is probably a dead connection.
/// If it was not, resuming costs one request.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

/// The apiserver tests every object against every range, and the selector must fit in a URL.
const MOST_RANGES: usize = 32;

/// Some of the objects of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    pub kind: Kind,
    pub field_selector: Option<&'static str>,
    pub metadata_only: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Subset<'a> {
    All,
    /// At least the namespaces whose hashes these are. Only an apiserver with `ShardedListAndWatch` leaves the
    /// others out, so the caller still has to.
    Hashes(&'a RangeSet),
    InNamespace(&'a str),
    /// One namespace, as it was at exactly this version.
    AsOf(&'a str, Version),
    Named(&'a str),
}

impl Collection {
    fn query(&self, subset: Subset<'_>) -> Query {
        let (namespace, name) = match subset {
            Subset::All | Subset::Hashes(_) => ("", None),
            Subset::InNamespace(namespace) | Subset::AsOf(namespace, _) => (namespace, None),
            Subset::Named(name) => ("", Some(format!("metadata.name={name}"))),
        };
        let mut query = Query::get(self.kind.collection_path(namespace));
        if let Subset::Hashes(ranges) = subset
            && (1..=MOST_RANGES).contains(&ranges.iter().count())
        {
            query = query.parameter("shardSelector", &shard_selector(ranges));
        }
        let fields: Vec<&str> = self.field_selector.into_iter().chain(name.as_deref()).collect();
        if fields.is_empty() { query } else { query.parameter("fieldSelector", &fields.join(",")) }
    }
}

/// Its ranges exclude their ends, so the last possible one ends at 2^64.
fn shard_selector(ranges: &RangeSet) -> String {
    let terms = ranges.iter().map(|range| {
        let (start, end) = (range.first(), u128::from(range.last()) + 1);
        format!("shardRange(object.metadata.namespace, '0x{start:016x}', '0x{end:016x}')")
    });
    terms.collect::<Vec<_>>().join(" || ")
}

impl Api {
    /// Lists the newest state, and returns the header of the last page.
    /// Except for [`Subset::AsOf`], no resourceVersion is sent: with one, even 0, a lagging apiserver could answer with an older world.
    pub async fn list(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<PageHeader, ApiError> {
        let accept = if collection.metadata_only { METADATA_LIST } else { JSON };
        let first = collection.query(subset).accepting(accept).parameter("limit", PAGE_SIZE);
        let mut query = match subset {
            Subset::AsOf(_, version) => first
                .clone()
                .parameter("resourceVersion", &version.to_string())
                .parameter("resourceVersionMatch", "Exact"),
            _ => first.clone(),
        };
        loop {
            let body = self.query(&query).await?;
            let page: Page<'_> = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
            for item in page.items.into_iter().flatten() {
                let json = item.get().as_bytes();
                let header = match skim::object(json) {
                    Some(header) => header,
                    None => Encoded::Bare(json).decode::<Glance>().map_err(ApiError::unreadable)?.metadata,
                };
                visit(&header, Encoded::Bare(json));
            }
            if page.metadata.next.is_empty() {
                return Ok(page.metadata);
            }
            query = first.clone().parameter("continue", &page.metadata.next);
        }
    }

    pub async fn watch(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        after: Version,
    ) -> Result<Watch, ApiError> {
        let query = collection
            .query(subset)
            .accepting(if collection.metadata_only { METADATA } else { JSON })
            .parameter("watch", "true")
            .parameter("allowWatchBookmarks", "true")
            .parameter("resourceVersion", &after.to_string());
        let opened = tokio::time::timeout(REQUEST_TIMEOUT, self.open(query.request()?)).await;
        let response = opened.map_err(|_| ApiError::timed_out())??;
        Ok(Watch {
            body: response.into_body(),
            unread: BytesMut::new(),
            searched: 0,
            received: self.metrics.watch_bytes.clone(),
        })
    }
}

pub struct Watch {
    body: Body,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
    received: Counter,
}

pub struct Sighting {
    pub what: EventType,
    pub header: Header,
    line: BytesMut,
}

impl Sighting {
    pub fn of(line: BytesMut) -> Result<Self, ApiError> {
        if let Some((what, header)) = skim::event(&line) {
            return Ok(Self { what, header, line });
        }
        let event: WatchEvent<Glance> = serde_json::from_slice(&line).map_err(ApiError::unreadable)?;
        if event.what == EventType::Error {
            return Err(Encoded::InEvent(&line).decode::<Status>().map_err(ApiError::unreadable)?.into());
        }
        Ok(Self { what: event.what, header: event.object.metadata, line })
    }

    pub fn object(&self) -> Encoded<'_> {
        Encoded::InEvent(&self.line)
    }
}

impl Watch {
    /// The next event, or `None` once the watch should be resumed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Sighting>, ApiError> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let line = self.unread.split_to(std::mem::take(&mut self.searched) + offset + 1);
                if line.trim_ascii().is_empty() {
                    continue;
                }
                return Sighting::of(line).map(Some);
            }
            self.searched = self.unread.len();
            let Ok(Some(frame)) = tokio::time::timeout(LONGEST_SILENCE, self.body.frame()).await else {
                return Ok(None);
            };
            if let Some(data) = frame.map_err(|error| ApiError::transport(&error))?.data_ref() {
                self.received.inc_by(data.len() as u64);
                self.unread.extend_from_slice(data);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_shared::shard::HashRange;

    use super::*;

    #[test]
    fn a_shard_selector_has_half_open_ranges() {
        let ranges = [(0, 0xff), (1 << 63, u64::MAX)]
            .into_iter()
            .filter_map(|(first, last)| HashRange::new(first, last));
        assert_eq!(
            shard_selector(&ranges.collect()),
            "shardRange(object.metadata.namespace, '0x0000000000000000', '0x0000000000000100') || \
             shardRange(object.metadata.namespace, '0x8000000000000000', '0x10000000000000000')"
        );
    }
}
