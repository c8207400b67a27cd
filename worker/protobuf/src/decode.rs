//! Shows a message to serde as its JSON would look.

use jiff::Timestamp;
use serde::de::value::{
    BorrowedStrDeserializer, CowStrDeserializer, MapAccessDeserializer, SeqAccessDeserializer,
};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use crate::Error;
use crate::schema::{Field, Form, MessageId, Type};
use crate::wire::{Fields, Raw};

/// One value: a field's, a list's item, or a map's entry.
pub struct Value<'a>(pub Type, pub Raw<'a>);

/// What JSON would have in a value's place.
enum Content<'a> {
    Text(&'a str),
    NewText(String),
    Int(i64),
    Bool(bool),
    Null,
    Message(MessageId),
}

impl<'a> Content<'a> {
    /// A protobuf client can store any bytes, and the apiserver's JSON replaces them likewise.
    fn text(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::NewText(String::from_utf8_lossy(bytes).into()), Self::Text)
    }
}

impl<'a> Value<'a> {
    /// Apart from `deserialize_any`, which is compiled again for each of several hundred visitors.
    fn content(&self) -> Result<Content<'a>, Error> {
        let parts = || self.1.bytes().map(Fields);
        Ok(match self.0 {
            Type::Text => Content::text(self.1.bytes()?),
            Type::Int => Content::Int(self.1.number()?.cast_signed()),
            Type::Bool => Content::Bool(self.1.number()? != 0),
            Type::Time if self.1.is_zero() => Content::Null,
            Type::Time => {
                let time = match parts()?.signed(1)? {
                    seconds @ 0.. => Timestamp::from_second(seconds).unwrap_or(crate::FAR_FUTURE),
                    seconds => {
                        Timestamp::from_second(seconds).unwrap_or(crate::FAR_PAST).max(crate::FAR_PAST)
                    }
                };
                Content::NewText(time.to_string())
            }
            Type::Quantity => Content::Text(parts()?.text(1)?),
            Type::IntOrText if parts()?.signed(1)? == 0 => Content::Int(parts()?.signed(2)?),
            Type::IntOrText => Content::text(parts()?.bytes(3)?),
            Type::Message(message) => Content::Message(message),
        })
    }

    fn members(
        &self,
        message: MessageId,
        wanted: Option<&'static [&'static str]>,
    ) -> Result<Members<'a>, Error> {
        Ok(Members { message, rest: Fields(self.1.bytes()?), outer: Vec::new(), wanted, current: None })
    }
}

impl<'a> Deserializer<'a> for Value<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.content()? {
            Content::Text(text) => visitor.visit_borrowed_str(text),
            Content::NewText(text) => visitor.visit_string(text),
            Content::Int(number) => visitor.visit_i64(number),
            Content::Bool(is_on) => visitor.visit_bool(is_on),
            Content::Null => visitor.visit_unit(),
            Content::Message(message) => visitor.visit_map(self.members(message, None)?),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        wanted: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Type::Message(message) = self.0 else { return self.deserialize_any(visitor) };
        visitor.visit_map(self.members(message, Some(wanted))?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Type::Time if self.1.is_zero() => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(CowStrDeserializer::new(String::from_utf8_lossy(self.1.bytes()?)))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier
    }
}

/// The fields of a message, as the members of a JSON object.
struct Members<'a> {
    message: MessageId,
    rest: Fields<'a>,
    /// The messages to return to, while an inline one is being read.
    outer: Vec<(MessageId, Fields<'a>)>,
    /// Others are stepped over. `None` for all.
    wanted: Option<&'static [&'static str]>,
    current: Option<(u64, Field, Raw<'a>)>,
}

impl<'a> MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.advance()?.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (number, Field { form, of, .. }, first) = self.current.take().ok_or(Error::Unexpected)?;
        let run = Run { number, of, pending: Some(first), rest: &mut self.rest };
        match form {
            Form::List => seed.deserialize(Present(SeqAccessDeserializer::new(run))),
            Form::Map => seed.deserialize(Present(MapAccessDeserializer::new(Entries(run, Raw::Bytes(&[]))))),
            _ => seed.deserialize(Value(of, first)),
        }
    }
}

impl Members<'_> {
    fn advance(&mut self) -> Result<Option<&'static str>, Error> {
        loop {
            let Some((number, raw)) = self.rest.next()? else {
                let Some(outer) = self.outer.pop() else { return Ok(None) };
                (self.message, self.rest) = outer;
                continue;
            };
            match self.message.field(number) {
                None => {}
                Some(Field { form: Form::OneUnlessZero, .. }) if raw.is_zero() => {}
                Some(Field { form: Form::Inline, of: Type::Message(inner), .. }) => {
                    self.outer.push((self.message, self.rest));
                    (self.message, self.rest) = (inner, Fields(raw.bytes()?));
                }
                Some(field) if self.wanted.is_some_and(|wanted| !wanted.contains(&field.name)) => {}
                Some(field) => {
                    self.current = Some((number, field, raw));
                    return Ok(Some(field.name));
                }
            }
        }
    }
}

/// The fields that repeat one number.
struct Run<'r, 'a> {
    number: u64,
    of: Type,
    pending: Option<Raw<'a>>,
    rest: &'r mut Fields<'a>,
}

impl<'a> Run<'_, 'a> {
    fn next(&mut self) -> Result<Option<Raw<'a>>, Error> {
        self.pending.take().map_or_else(|| self.rest.next_of(self.number), |first| Ok(Some(first)))
    }
}

impl<'a> SeqAccess<'a> for Run<'_, 'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        self.next()?.map(|raw| seed.deserialize(Value(self.of, raw))).transpose()
    }
}

/// A map, and the value of the key that was read last.
struct Entries<'r, 'a>(Run<'r, 'a>, Raw<'a>);

impl<'a> MapAccess<'a> for Entries<'_, 'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some(entry) = self.0.next()? else { return Ok(None) };
        let entry = Fields(entry.bytes()?);
        self.1 = Raw::Bytes(entry.bytes(2)?);
        seed.deserialize(Value(Type::Text, Raw::Bytes(entry.bytes(1)?))).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(Value(self.0.of, self.1))
    }
}

/// Lets a list or a map be read into an `Option` or a newtype, which serde's own adapters do not.
struct Present<D>(D);

impl<'a, D: Deserializer<'a>> Deserializer<'a> for Present<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct enum identifier ignored_any
    }
}
