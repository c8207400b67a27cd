//! Reads a list as it arrives. One that comes from the apiserver's cache has no pages, and may be gigabytes long.

use bulkhead_protobuf::{self as protobuf, ListPart};
use bytes::{Buf, BytesMut};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::object::Encoded;
use super::wire::{PageHeader, Unreadable};

pub struct ListReader {
    format: Format,
    header: Option<PageHeader>,
    /// JSON that proved incomplete is tried again only at this length, or a large item would be read over and over.
    next_try: usize,
}

enum Format {
    Json(BytesMut, Place),
    Protobuf(protobuf::ListReader),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    AmongMembers,
    AmongItems,
    End,
}

enum Part<'a> {
    Header(&'a [u8]),
    Item(&'a [u8]),
    Other,
}

impl ListReader {
    pub fn new(is_protobuf: bool) -> Self {
        let format = match is_protobuf {
            true => Format::Protobuf(protobuf::ListReader::default()),
            false => Format::Json(BytesMut::new(), Place::Start),
        };
        Self { format, header: None, next_try: 0 }
    }

    /// Visits the items that these bytes complete.
    pub fn push(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(Encoded<'_>) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        match &mut self.format {
            Format::Protobuf(reader) => {
                reader.push(bytes);
                while let Some(part) = reader.take()? {
                    match part {
                        ListPart::Header(header) => self.header = Some(header.decode()?),
                        ListPart::Item(item) => visit(Encoded::Protobuf(item))?,
                    }
                }
            }
            Format::Json(unread, place) => {
                unread.extend_from_slice(bytes);
                if unread.len() < self.next_try {
                    return Ok(());
                }
                while let Some((part, next, rest)) = step(unread, *place)? {
                    match part {
                        Part::Header(header) => self.header = Some(Encoded::Bare(header).decode()?),
                        Part::Item(item) => visit(Encoded::Bare(item))?,
                        Part::Other => {}
                    }
                    *place = next;
                    unread.advance(unread.len() - rest.len());
                }
                self.next_try = 2 * unread.len();
            }
        }
        Ok(())
    }

    /// Fails if the list was cut short, which must never pass for a shorter list.
    pub fn finish(
        mut self,
        visit: impl FnMut(Encoded<'_>) -> Result<(), Unreadable>,
    ) -> Result<PageHeader, Unreadable> {
        self.next_try = 0;
        self.push(&[], visit)?;
        match self.format {
            Format::Protobuf(reader) => reader.finish()?,
            Format::Json(_, Place::End) => {}
            Format::Json(..) => return Err(Unreadable::List),
        }
        self.header.ok_or(Unreadable::List)
    }
}

/// A value's bytes, and those that follow.
type Split<'a> = (&'a [u8], &'a [u8]);

/// A part, the place after it and the bytes that follow.
type Step<'a> = (Part<'a>, Place, &'a [u8]);

/// `None` until all of the next part has come.
fn step(json: &[u8], place: Place) -> Result<Option<Step<'_>>, Unreadable> {
    let json = json.trim_ascii_start();
    let Some((first, rest)) = json.split_first() else { return Ok(None) };
    Ok(match (place, first) {
        (Place::Start, b'{') | (Place::AmongItems, b']') => Some((Part::Other, Place::AmongMembers, rest)),
        (Place::AmongMembers, b'}') => Some((Part::Other, Place::End, rest)),
        (Place::AmongMembers | Place::AmongItems, b',') => Some((Part::Other, place, rest)),
        (Place::AmongItems, _) => raw(json)?.map(|(item, rest)| (Part::Item(item), place, rest)),
        (Place::AmongMembers, _) => member(json)?,
        (Place::Start | Place::End, _) => return Err(Unreadable::List),
    })
}

fn member(json: &[u8]) -> Result<Option<Step<'_>>, Unreadable> {
    let Some((name, rest)) = value::<&str>(json)? else { return Ok(None) };
    let rest = match rest.trim_ascii_start() {
        [] => return Ok(None),
        [b':', rest @ ..] => rest.trim_ascii_start(),
        _ => return Err(Unreadable::List),
    };
    if let ("items", [b'[', rest @ ..]) = (name, rest) {
        return Ok(Some((Part::Other, Place::AmongItems, rest)));
    }
    let part = |raw| if name == "metadata" { Part::Header(raw) } else { Part::Other };
    Ok(raw(rest)?.map(|(raw, rest)| (part(raw), Place::AmongMembers, rest)))
}

/// The next value's bytes. Only its extent is checked, so what an item holds cannot fail the list.
fn raw(json: &[u8]) -> Result<Option<Split<'_>>, Unreadable> {
    Ok(value::<IgnoredAny>(json)?.map(|(_, rest)| json.split_at(json.len() - rest.len())))
}

fn value<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<Option<(T, &'a [u8])>, Unreadable> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(Some((value, &json[values.byte_offset()..]))),
        // A cut inside a number is reported as bad syntax.
        Some(Err(error)) if !error.is_eof() && !json.last().is_some_and(|last| b"-+.eE".contains(last)) => {
            Err(error.into())
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(json: &[u8], chunk_size: usize) -> Option<(u64, Vec<Value>)> {
        let (mut reader, mut items) = (ListReader::new(false), Vec::new());
        let mut keep = |item: Encoded<'_>| item.decode().map(|item| items.push(item));
        for chunk in json.chunks(chunk_size) {
            reader.push(chunk, &mut keep).ok()?;
        }
        Some((reader.finish(keep).ok()?.version.0, items))
    }

    #[test]
    fn a_list_reads_the_same_in_pieces_of_any_size_and_never_when_cut_short() {
        let items = vec![json!({"a": "]}\"é\u{1}", "items": [-1.5e30, null, true]}), json!({})];
        let header = json!({"resourceVersion": "7"});
        let built_in = format!(r#"{{"kind":"L","metadata":{header},"items":{}}}"#, json!(items));
        let custom = format!("{:#}", json!({"items": items, "kind": "L", "metadata": header}));
        for list in [built_in, custom].map(String::into_bytes) {
            for length in 1..list.len() {
                assert_eq!(read(&list, length), Some((7, items.clone())), "{length}");
                assert_eq!(read(&list[..length], 5), None);
            }
        }
    }

    #[test]
    fn what_an_item_holds_does_not_fail_the_list() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let odd: [&[u8]; 4] = [b"\"\xff\"", br#""\ud800""#, b"1e999", deep.as_bytes()];
        for odd in odd {
            let item = [br#"{"spec":"#, odd, br#","metadata":{"name":"a","resourceVersion":"3"}}"#].concat();
            let list =
                [br#"{"metadata":{"resourceVersion":"7"},"items":["#, &*item, b",", &item, b"]}"].concat();
            let (mut reader, mut names) = (ListReader::new(false), Vec::new());
            let mut keep = |item: Encoded<'_>| item.header().map(|header| names.push(header.name));
            list.chunks(7).try_for_each(|chunk| reader.push(chunk, &mut keep)).unwrap();
            reader.finish(keep).unwrap();
            assert_eq!(names, ["a", "a"]);
        }
    }

    #[test]
    fn null_is_no_items_and_a_page_of_text_is_no_list() {
        assert_eq!(read(br#"{"metadata":{"resourceVersion":"7"},"items":null}"#, 3), Some((7, Vec::new())));
        assert_eq!(read(b"<html>", 3), None);
        assert_eq!(read(br#"{"items":[]}"#, 3), None);
    }
}
