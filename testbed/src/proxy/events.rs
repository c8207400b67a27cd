//! Splits a watch into its events, as JSON or as protobuf.

use anyhow::Result;
use bulkhead_protobuf::{Object, take_event};
use bytes::{Bytes, BytesMut};
use serde::Deserialize;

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

    pub(super) fn is_bookmark(&self, event: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Line {
            r#type: String,
        }
        match self.is_protobuf {
            true => Object::in_event(event).is_ok_and(|(what, _)| what == "BOOKMARK"),
            false => serde_json::from_slice::<Line>(event).is_ok_and(|line| line.r#type == "BOOKMARK"),
        }
    }
}
