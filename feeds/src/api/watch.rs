//! An open watch, split into events.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;
use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;

use super::client::{Api, Shape, in_time};
use super::error::{ApiError, Status};
use super::naps::Naps;
use super::object::Object;
use super::query::{Line, Query, Subset};
use super::wire::{EventType, is_protobuf};
use crate::collection::{Collection, Detail};
use crate::version::Version;

pub enum News {
    Event(EventType, Object),
    /// It has become busy, and would be better off on a line of its own.
    Busy,
    /// Nothing has come for so long that the connection may be dead. If it is not, resuming costs little.
    Silence,
    /// The server has ended it, as it does now and then, and when it stops.
    End,
}

pub struct Watch {
    body: Body,
    is_protobuf: bool,
    /// Whether it shares an HTTP/2 connection.
    is_multiplexed: bool,
    longest_silence: Duration,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
    received: Counter,
    naps: Naps,
    napping_until: Option<Instant>,
    last_heard: Instant,
}

impl Watch {
    pub async fn open(
        api: &Api,
        collection: Collection,
        after: Version,
        line: Line,
        is_essential: bool,
    ) -> Result<Self, ApiError> {
        let request = Query::collection(collection, Subset::default())
            .accepting(api.accept(collection.detail, Shape::Watch))
            .parameter("watch", "true")
            .parameter("allowWatchBookmarks", "true")
            .parameter("resourceVersion", &after.to_string())
            .on(line)
            .request()?;
        let response = in_time(api.open(request)).await?;
        let is_multiplexed = response.version() == http::Version::HTTP_2;
        let longest_silence = Duration::from_secs(match line {
            Line::Own => 10,
            Line::Shared if is_essential && !is_multiplexed => 25,
            // The apiserver sends a bookmark about once a minute.
            Line::Shared => 90,
        });
        // Bare metadata serves heartbeats, quota and the garbage collector, none of which is in a hurry.
        let nap = Duration::from_millis(if collection.detail == Detail::Metadata { 400 } else { 40 });
        Ok(Self {
            is_protobuf: is_protobuf(response.headers()),
            is_multiplexed,
            longest_silence,
            body: response.into_body(),
            unread: BytesMut::new(),
            searched: 0,
            received: api.watch_bytes.clone(),
            naps: Naps::new(nap),
            napping_until: None,
            last_heard: Instant::now(),
        })
    }

    /// An event of the type `ERROR` is the error that it holds. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<News, ApiError> {
        loop {
            if let Some(end) = self.napping_until {
                tokio::time::sleep_until(end).await;
                self.napping_until = None;
            }
            let event = match self.is_protobuf {
                true => bulkhead_protobuf::take_event(&mut self.unread).map_err(ApiError::unreadable)?,
                false => self.take_line(),
            };
            if let Some(event) = event {
                self.naps.count_event();
                return match Object::in_event(event, self.is_protobuf).map_err(ApiError::unreadable)? {
                    (EventType::Error, status) => Err(status
                        .encoded()
                        .decode::<Status>()
                        .map_or_else(ApiError::unreadable, ApiError::from)),
                    (what, object) => Ok(News::Event(what, object)),
                };
            }
            if self.is_multiplexed && self.naps.is_busy() {
                return Ok(News::Busy);
            }
            let since = Instant::now();
            let frame = match tokio::time::timeout_at(
                self.last_heard + self.longest_silence,
                self.body.frame(),
            )
            .await
            {
                Ok(Some(frame)) => frame.map_err(|error| ApiError::transport(&error))?,
                Ok(None) => return Ok(News::End),
                Err(_) => return Ok(News::Silence),
            };
            if let Some(data) = frame.data_ref() {
                self.received.inc_by(data.len() as u64);
                self.unread.extend_from_slice(data);
                (self.napping_until, self.last_heard) = (self.naps.after_wait(since), Instant::now());
            }
        }
    }

    fn take_line(&mut self) -> Option<Bytes> {
        while let Some(offset) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
            let line = self.unread.split_to(std::mem::take(&mut self.searched) + offset + 1);
            if !line.trim_ascii().is_empty() {
                return Some(line.freeze());
            }
        }
        self.searched = self.unread.len();
        None
    }
}
