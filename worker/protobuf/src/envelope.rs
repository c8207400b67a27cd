//! What the apiserver wraps around objects: single replies, watch events and lists.

use std::borrow::Cow;

use bytes::{Buf, Bytes, BytesMut};
use serde::Deserialize;

use crate::Error;
use crate::decode::Value;
use crate::schema::{self, Type};
use crate::wire::{Fields, Raw};

pub(crate) const MAGIC: &[u8] = b"k8s\0";

/// Ten times what etcd stores by default.
const LARGEST_OBJECT: u64 = 16 << 20;

/// One message, not yet decoded.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub kind: &'a str,
    pub bytes: &'a [u8],
}

/// The start of an object's metadata.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Identity<'a> {
    /// Some kinds, such as roles, allow any bytes in it.
    pub name: Cow<'a, str>,
    pub namespace: &'a str,
    pub version: &'a str,
}

impl<'a> Object<'a> {
    /// A whole reply.
    pub fn open(document: &'a [u8]) -> Result<Self, Error> {
        let envelope = Fields(document.strip_prefix(MAGIC).ok_or(Error::Malformed)?);
        Ok(Self { kind: Fields(envelope.bytes(1)?).text(2)?, bytes: envelope.bytes(2)? })
    }

    /// The type, such as `ADDED`, and the object of what [`take_event`] gave.
    pub fn in_event(event: &'a [u8]) -> Result<(&'a str, Self), Error> {
        let event = Fields(event.get(4..).ok_or(Error::Malformed)?);
        Ok((event.text(1)?, Self::open(Fields(event.bytes(2)?).bytes(1)?)?))
    }

    /// It works for any kind that has metadata, and reads nothing else.
    pub fn identity(self) -> Result<Identity<'a>, Error> {
        let metadata = Fields(Fields(self.bytes).bytes(1)?);
        let name = String::from_utf8_lossy(metadata.bytes(1)?);
        Ok(Identity { name, namespace: metadata.text(3)?, version: metadata.text(6)? })
    }

    pub fn decode<T: Deserialize<'a>>(self) -> Result<T, Error> {
        let message = schema::find(self.kind).ok_or(Error::UnknownKind)?;
        T::deserialize(Value(Type::Message(message), Raw::Bytes(self.bytes)))
    }
}

/// Splits off a watch's next event, with the length before it, once all of it has come.
pub fn take_event(unread: &mut BytesMut) -> Result<Option<Bytes>, Error> {
    let Some(length) = unread.first_chunk().copied().map(u32::from_be_bytes) else { return Ok(None) };
    let whole = 4 + checked(length.into())?;
    Ok((unread.len() >= whole).then(|| unread.split_to(whole).freeze()))
}

fn checked(length: u64) -> Result<usize, Error> {
    usize::try_from(length).ok().filter(|_| length <= LARGEST_OBJECT).ok_or(Error::TooLarge)
}

pub enum ListPart<'a> {
    /// The list's own metadata.
    Header(Object<'a>),
    Item(Object<'a>),
}

/// Reads a list as it arrives, so that only one item is in memory at a time.
#[derive(Default)]
pub struct ListReader {
    unread: BytesMut,
    /// The length of the part that was handed out last, which is still at the start of `unread`.
    lent: usize,
    item_kind: String,
    /// How much of the list is yet to be read, once its envelope has been.
    left: Option<u64>,
}

impl ListReader {
    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.advance(std::mem::take(&mut self.lent));
        self.unread.extend_from_slice(bytes);
    }

    /// The next part, if all of it has come.
    pub fn take(&mut self) -> Result<Option<ListPart<'_>>, Error> {
        self.unread.advance(std::mem::take(&mut self.lent));
        if self.left.is_none() {
            self.open()?;
        }
        let Some(left) = self.left.filter(|left| *left > 0) else { return Ok(None) };
        let mut rest = Fields(&self.unread);
        let Some((number, length)) = announced(&mut rest)? else { return Ok(None) };
        let Some(bytes) = rest.0.split_off(..checked(length)?) else { return Ok(None) };
        self.lent = self.unread.len() - rest.0.len();
        self.left = Some(left.checked_sub(self.lent as u64).ok_or(Error::Malformed)?);
        match number {
            1 => Ok(Some(ListPart::Header(Object { kind: "ListMeta", bytes }))),
            2 => Ok(Some(ListPart::Item(Object { kind: &self.item_kind, bytes }))),
            _ => Err(Error::Malformed),
        }
    }

    /// Fails if the list was cut short, which must never pass for a shorter list.
    pub fn finish(self) -> Result<(), Error> {
        if self.left == Some(0) { Ok(()) } else { Err(Error::Malformed) }
    }

    fn open(&mut self) -> Result<(), Error> {
        let Some((magic, rest)) = self.unread.split_at_checked(MAGIC.len()) else { return Ok(()) };
        if magic != MAGIC {
            return Err(Error::Malformed);
        }
        let mut rest = Fields(rest);
        let Some((first, length)) = announced(&mut rest)? else { return Ok(()) };
        let Some(type_meta) = rest.0.split_off(..checked(length)?) else { return Ok(()) };
        let Some((second, left)) = announced(&mut rest)? else { return Ok(()) };
        let kind = Fields(type_meta).text(2)?.strip_suffix("List").filter(|_| (first, second) == (1, 2));
        (self.item_kind, self.left) = (kind.ok_or(Error::Malformed)?.to_owned(), Some(left));
        self.unread.advance(self.unread.len() - rest.0.len());
        Ok(())
    }
}

/// The number and the length of the next field, if they have come.
fn announced(rest: &mut Fields<'_>) -> Result<Option<(u64, u64)>, Error> {
    const LONGEST: usize = 20;
    let may_be_cut = rest.0.len() < LONGEST;
    match (rest.varint(), rest.varint()) {
        (Ok(key), Ok(length)) if key & 7 == 2 => Ok(Some((key >> 3, length))),
        (_, Err(_)) if may_be_cut => Ok(None),
        _ => Err(Error::Malformed),
    }
}
