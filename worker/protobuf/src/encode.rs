//! Writes JSON as the apiserver's protobuf, for programs that stand in for an apiserver.

use serde_json::Value;

use crate::envelope::MAGIC;
use crate::omissions::MANAGED_FIELDS;
use crate::schema::{self, Form, MessageId, Type};
use crate::wire::{put_bytes, put_length, put_number};

/// Fields that the table lacks are left out, as is all of an unknown kind. `managedFields` stay JSON, which is about as long.
pub fn message(kind: &str, object: &Value) -> Vec<u8> {
    schema::find(kind).map(|message| members(message, object)).unwrap_or_default()
}

/// A whole reply.
pub fn document(kind: &str, message: &[u8]) -> Vec<u8> {
    let mut document = opening(kind, message.len());
    document.extend_from_slice(message);
    document
}

/// Appends a watch event, with the length before it.
pub fn put_event(stream: &mut Vec<u8>, what: &str, kind: &str, message: &[u8]) {
    let (mut extension, mut event) = (Vec::new(), Vec::new());
    put_bytes(&mut extension, 1, &document(kind, message));
    put_bytes(&mut event, 1, what.as_bytes());
    put_bytes(&mut event, 2, &extension);
    stream.extend((event.len() as u32).to_be_bytes());
    stream.extend(event);
}

/// The start of a list, after which [`put_item`] must add messages of exactly these lengths.
pub fn list_opening(item_kind: &str, metadata: &Value, lengths: impl Iterator<Item = usize>) -> Vec<u8> {
    let (mut header, mut scratch) = (Vec::new(), Vec::new());
    put_bytes(&mut header, 1, &message("ListMeta", metadata));
    let framed = |length| {
        scratch.clear();
        put_length(&mut scratch, 2, length);
        scratch.len() + length
    };
    let items: usize = lengths.map(framed).sum();
    [opening(&format!("{item_kind}List"), header.len() + items), header].concat()
}

pub fn put_item(list: &mut Vec<u8>, message: &[u8]) {
    put_bytes(list, 2, message);
}

fn opening(kind: &str, length: usize) -> Vec<u8> {
    let (mut opening, mut type_meta) = (MAGIC.to_vec(), Vec::new());
    put_bytes(&mut type_meta, 2, kind.as_bytes());
    put_bytes(&mut opening, 1, &type_meta);
    put_length(&mut opening, 2, length);
    opening
}

fn members(message: MessageId, object: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (number, field) in message.fields() {
        match (field.form, &object[field.name]) {
            (Form::Inline, _) => put_value(&mut bytes, number, field.of, object),
            (_, Value::Null) => {}
            (Form::List, Value::Array(items)) => {
                items.iter().for_each(|item| put_value(&mut bytes, number, field.of, item))
            }
            (Form::Map, Value::Object(entries)) => {
                for (key, value) in entries {
                    let mut entry = Vec::new();
                    put_bytes(&mut entry, 1, key.as_bytes());
                    put_value(&mut entry, 2, field.of, value);
                    put_bytes(&mut bytes, number, &entry);
                }
            }
            (_, value) => put_value(&mut bytes, number, field.of, value),
        }
    }
    for writer in object["managedFields"].as_array().into_iter().flatten() {
        put_bytes(&mut bytes, MANAGED_FIELDS, writer.to_string().as_bytes());
    }
    bytes
}

fn put_value(bytes: &mut Vec<u8>, number: u64, of: Type, value: &Value) {
    let (text, mut inner) = (value.as_str().unwrap_or_default(), Vec::new());
    match (of, value.as_i64()) {
        (Type::Text, _) => return put_bytes(bytes, number, text.as_bytes()),
        (Type::Int, int) => return put_number(bytes, number, int.unwrap_or_default()),
        (Type::Bool, _) => return put_number(bytes, number, (*value == true).into()),
        (Type::Time, _) => put_number(&mut inner, 1, text.parse().map_or(0, jiff::Timestamp::as_second)),
        (Type::Quantity, _) => put_bytes(&mut inner, 1, text.as_bytes()),
        (Type::IntOrText, Some(int)) => put_number(&mut inner, 2, int),
        (Type::IntOrText, None) => {
            put_number(&mut inner, 1, 1);
            put_bytes(&mut inner, 3, text.as_bytes());
        }
        (Type::Message(message), _) => inner = members(message, value),
    }
    put_bytes(bytes, number, &inner);
}
