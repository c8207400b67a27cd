//! Copies a message without the fields that nobody reads.

use crate::schema::{self, Form, MessageId, Type};
use crate::wire::{Fields, Raw, put_bytes};
use crate::{Error, Object};

/// Fields by number. One without further omissions is left out whole.
#[derive(Default)]
pub struct Omissions(Vec<(u64, Option<Omissions>)>);

/// Every kind has these under the same numbers.
const METADATA: u64 = 1;
const ANNOTATIONS: u64 = 12;
pub(crate) const MANAGED_FIELDS: u64 = 17;

impl Omissions {
    /// Leaves out `managedFields`, and what `unread` names, as in `spec.containers[]: env args; status: images`.
    /// A name that the table of field numbers lacks leaves out nothing.
    pub fn new(kind: &str, unread: &str, keeps_annotations: bool) -> Self {
        let mut omissions = Self::default();
        omissions.add(&[METADATA, MANAGED_FIELDS]);
        if !keeps_annotations {
            omissions.add(&[METADATA, ANNOTATIONS]);
        }
        for path in Self::paths(unread) {
            let names = path.into_iter().map(|name| name.trim_end_matches("[]"));
            if let Some(numbers) = schema::find(kind).and_then(|message| numbers(message, names)) {
                omissions.add(&numbers);
            }
        }
        omissions
    }

    /// Each field that `unread` names, from the top of the object down. The name of a list ends in `[]`.
    pub fn paths(unread: &str) -> impl Iterator<Item = Vec<&str>> {
        unread.split(';').filter_map(|entry| entry.split_once(':')).flat_map(|(parent, fields)| {
            fields.split_whitespace().map(move |field| parent.trim().split('.').chain([field]).collect())
        })
    }

    pub fn apply(&self, object: Object<'_>) -> Result<Vec<u8>, Error> {
        self.copy(Fields(object.bytes))
    }

    fn add(&mut self, numbers: &[u64]) {
        let Some((&number, deeper)) = numbers.split_first() else { return };
        let known = self.0.iter().position(|(known, _)| *known == number);
        let (_, inner) = match known {
            Some(position) => &mut self.0[position],
            None => self.0.push_mut((number, Some(Self::default()))),
        };
        match inner {
            Some(inner) if !deeper.is_empty() => inner.add(deeper),
            _ => *inner = None,
        }
    }

    fn copy(&self, mut fields: Fields<'_>) -> Result<Vec<u8>, Error> {
        let (mut message, mut start) = (Vec::with_capacity(fields.0.len()), fields.0);
        while let Some((number, raw)) = fields.next()? {
            match (self.0.iter().find(|(omitted, _)| *omitted == number), raw) {
                (Some((_, None)), _) => {}
                (Some((_, Some(inner))), Raw::Bytes(bytes)) => {
                    put_bytes(&mut message, number, &inner.copy(Fields(bytes))?)
                }
                _ => message.extend_from_slice(&start[..start.len() - fields.0.len()]),
            }
            start = fields.0;
        }
        Ok(message)
    }
}

fn numbers<'a>(message: MessageId, names: impl Iterator<Item = &'a str>) -> Option<Vec<u64>> {
    let (mut numbers, mut within) = (Vec::new(), Type::Message(message));
    for name in names {
        let Type::Message(message) = within else { return None };
        within = find(message, name, &mut numbers)?;
    }
    Some(numbers)
}

/// Appends the numbers that lead to a field, which may be within an inline message.
fn find(message: MessageId, name: &str, numbers: &mut Vec<u64>) -> Option<Type> {
    message.fields().find_map(|(number, field)| {
        numbers.push(number);
        let found = match (field.form, field.of) {
            (Form::Inline, Type::Message(inner)) => find(inner, name, numbers),
            // A map's entries are not messages of its type, so no path leads into them.
            (Form::Map, _) => (field.name == name).then_some(Type::Text),
            _ => (field.name == name).then_some(field.of),
        };
        numbers.pop_if(|_| found.is_none());
        found
    })
}
