//! Lists and watches. Every one of them is built here, so a server-side shard filter has one place to go.

use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt;
use kube::client::Body;

use super::error::Status;
use super::wire::{Encoded, EventType, Glance, Header, Page, WatchEvent};
use super::{Api, ApiError, JSON, METADATA, METADATA_LIST, Query, REQUEST_TIMEOUT};
use crate::object::{Kind, Version};

pub(super) const PAGE_SIZE: &str = "500";

/// The apiserver sends a bookmark about once a minute, so a longer silence is probably a dead connection.
/// If it was not, resuming costs one request.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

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
    InNamespace(&'a str),
    Named(&'a str),
}

impl Collection {
    fn query(&self, subset: Subset<'_>) -> Query {
        let (namespace, name) = match subset {
            Subset::All => ("", None),
            Subset::InNamespace(namespace) => (namespace, None),
            Subset::Named(name) => ("", Some(format!("metadata.name={name}"))),
        };
        let query = Query::get(self.kind.collection_path(namespace));
        let fields: Vec<&str> = self.field_selector.into_iter().chain(name.as_deref()).collect();
        if fields.is_empty() { query } else { query.parameter("fieldSelector", &fields.join(",")) }
    }
}

impl Api {
    /// Lists the newest state and returns its version.
    /// No resourceVersion is sent: with one, even 0, a lagging apiserver could answer with an older world.
    pub async fn list(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<Version, ApiError> {
        let accept = if collection.metadata_only { METADATA_LIST } else { JSON };
        let first = collection.query(subset).accepting(accept).parameter("limit", PAGE_SIZE);
        let mut query = first.clone();
        loop {
            let body = self.query(&query).await?;
            let page: Page<'_> = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
            for item in page.items.into_iter().flatten() {
                let item = Encoded::Bare(item.get().as_bytes());
                visit(&item.decode::<Glance>().map_err(ApiError::unreadable)?.metadata, item);
            }
            if page.metadata.next.is_empty() {
                return Ok(page.metadata.version);
            }
            query = first.clone().parameter("continue", &page.metadata.next);
        }
    }

    pub async fn watch(&self, collection: Collection, after: Version) -> Result<Watch, ApiError> {
        let query = collection
            .query(Subset::All)
            .accepting(if collection.metadata_only { METADATA } else { JSON })
            .parameter("watch", "true")
            .parameter("allowWatchBookmarks", "true")
            .parameter("resourceVersion", &after.to_string());
        let opened = tokio::time::timeout(REQUEST_TIMEOUT, self.open(query.request()?)).await;
        let response = opened.map_err(|_| ApiError::timed_out())??;
        Ok(Watch { body: response.into_body(), unread: BytesMut::new(), searched: 0 })
    }
}

pub struct Watch {
    body: Body,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
}

pub struct Sighting {
    pub what: EventType,
    pub header: Header,
    line: BytesMut,
}

impl Sighting {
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
                return sight(line).map(Some);
            }
            self.searched = self.unread.len();
            let Ok(Some(frame)) = tokio::time::timeout(LONGEST_SILENCE, self.body.frame()).await else {
                return Ok(None);
            };
            if let Some(data) = frame.map_err(|error| ApiError::transport(&error))?.data_ref() {
                self.unread.extend_from_slice(data);
            }
        }
    }
}

fn sight(line: BytesMut) -> Result<Sighting, ApiError> {
    let event: WatchEvent<Glance> = serde_json::from_slice(&line).map_err(ApiError::unreadable)?;
    if event.what == EventType::Error {
        return Err(Encoded::InEvent(&line).decode::<Status>().map_err(ApiError::unreadable)?.into());
    }
    Ok(Sighting { what: event.what, header: event.object.metadata, line })
}
