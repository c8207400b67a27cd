//! Splits a watch into its events, as JSON or as protobuf.

use anyhow::Result;
use bulkhead_protobuf::{Object, take_event};
use bytes::{Bytes, BytesMut};
use serde::Deserialize;

use crate::api::{Slim, Unread};

pub struct Events {
    is_protobuf: bool,
    unread: BytesMut,
}

impl Events {
    pub fn new(is_protobuf: bool) -> Self {
        Self { is_protobuf, unread: BytesMut::new() }
    }

    /// The events that these bytes complete, each as it was sent.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Bytes>> {
        self.unread.extend_from_slice(bytes);
        std::iter::from_fn(|| self.take().transpose()).collect()
    }

    fn take(&mut self) -> Result<Option<Bytes>> {
        if self.is_protobuf {
            return Ok(take_event(&mut self.unread)?);
        }
        Ok(memchr::memchr(b'\n', &self.unread).map(|end| self.unread.split_to(end + 1).freeze()))
    }

    /// An event's type and its object's namespace.
    pub(super) fn describe(&self, event: &[u8]) -> Option<(String, String)> {
        #[derive(Deserialize)]
        struct Line {
            r#type: String,
            object: Slim<Unread, Unread>,
        }
        if self.is_protobuf {
            let (what, object) = Object::in_event(event).ok().filter(|(what, _)| *what != "ERROR")?;
            return Some((what.into(), object.identity().ok()?.namespace.into()));
        }
        serde_json::from_slice::<Line>(event).ok().map(|line| (line.r#type, line.object.metadata.namespace))
    }
}
