//! An open watch, split into events.

use std::time::Duration;

use bulkhead_protobuf as protobuf;
use bytes::{Bytes, BytesMut};
use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use tokio::time::Instant;

use super::error::Status;
use super::naps::Naps;
use super::wire::{Encoded, EventType, Glance, Header, Unreadable, WatchEvent, from_json};
use super::{ApiError, is_protobuf, skim};

/// The apiserver sends a bookmark about once a minute, so a longer silence is probably a dead connection.
/// If it was not, resuming costs one request.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

pub struct Watch {
    body: Body,
    is_protobuf: bool,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
    received: Counter,
    naps: Naps,
    napping_until: Option<Instant>,
}

pub struct Sighting {
    pub what: EventType,
    pub header: Header,
    event: Bytes,
    is_protobuf: bool,
}

impl Sighting {
    /// An event of the type `ERROR` is the error that it holds.
    pub fn of(event: Bytes, is_protobuf: bool) -> Result<Self, ApiError> {
        let (what, header) = glance(&event, is_protobuf).map_err(ApiError::unreadable)?;
        let sighting = Self { what, header, event, is_protobuf };
        match what {
            EventType::Error => Err(sighting.status().map_or_else(ApiError::unreadable, ApiError::from)),
            _ => Ok(sighting),
        }
    }

    pub fn object(&self) -> Result<Encoded<'_>, Unreadable> {
        Ok(match self.is_protobuf {
            true => Encoded::Protobuf(protobuf::Object::in_event(&self.event)?.1),
            false => Encoded::InEvent(&self.event),
        })
    }

    fn status(&self) -> Result<Status, Unreadable> {
        self.object()?.decode()
    }
}

fn glance(event: &[u8], is_protobuf: bool) -> Result<(EventType, Header), Unreadable> {
    if is_protobuf {
        let (what, object) = protobuf::Object::in_event(event)?;
        let what = EventType::deserialize(StrDeserializer::<protobuf::Error>::new(what))?;
        let header =
            if what == EventType::Error { Header::default() } else { Encoded::Protobuf(object).header()? };
        return Ok((what, header));
    }
    let parse = || from_json::<WatchEvent<Glance>>(event).map(|it| (it.what, it.object.metadata));
    Ok(skim::event(event).map_or_else(parse, Ok)?)
}

impl Watch {
    pub(super) fn new(response: Response<Body>, received: Counter, nap: Duration) -> Self {
        let is_protobuf = is_protobuf(response.headers());
        Self {
            body: response.into_body(),
            is_protobuf,
            unread: BytesMut::new(),
            searched: 0,
            received,
            naps: Naps::new(nap),
            napping_until: None,
        }
    }

    /// The next event, or `None` once the watch should be resumed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Sighting>, ApiError> {
        loop {
            if let Some(end) = self.napping_until {
                tokio::time::sleep_until(end).await;
                self.napping_until = None;
            }
            let event = match self.is_protobuf {
                true => protobuf::take_event(&mut self.unread).map_err(ApiError::unreadable)?,
                false => self.take_line(),
            };
            if let Some(event) = event {
                self.naps.count_event();
                return Sighting::of(event, self.is_protobuf).map(Some);
            }
            let since = Instant::now();
            let Ok(Some(frame)) = tokio::time::timeout(LONGEST_SILENCE, self.body.frame()).await else {
                return Ok(None);
            };
            if let Some(data) = frame.map_err(|error| ApiError::transport(&error))?.data_ref() {
                self.received.inc_by(data.len() as u64);
                self.unread.extend_from_slice(data);
                self.napping_until = self.naps.after_wait(since);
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
