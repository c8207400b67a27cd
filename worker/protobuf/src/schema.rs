//! The table of field numbers. `schema.txt` describes its own format.

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Int,
    Bool,
    Time,
    Quantity,
    IntOrText,
    Message(MessageId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    One,
    OneUnlessZero,
    Inline,
    List,
    Map,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub form: Form,
    pub of: Type,
}

#[derive(Clone, Copy)]
pub struct MessageId(usize);

struct Schema {
    ids: HashMap<&'static str, MessageId>,
    /// By message, and then by number.
    fields: Vec<Vec<Option<Field>>>,
}

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| parse(include_str!("schema.txt")).expect("schema.txt is well formed"));

pub fn find(name: &str) -> Option<MessageId> {
    SCHEMA.ids.get(name).copied()
}

impl MessageId {
    pub fn fields(self) -> impl Iterator<Item = (u64, Field)> {
        (0..).zip(&SCHEMA.fields[self.0]).filter_map(|(number, field)| Some((number, (*field)?)))
    }

    pub fn field(self, number: u64) -> Option<Field> {
        *SCHEMA.fields[self.0].get(usize::try_from(number).ok()?)?
    }
}

fn parse(text: &'static str) -> Option<Schema> {
    let words = text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let names = words.clone().filter(|word| !word.contains(':'));
    let ids = names.enumerate().map(|(position, name)| (name, MessageId(position))).collect();
    let mut messages = Vec::new();
    for word in words {
        let Some((number, field)) = word.split_once(':') else {
            messages.push(Vec::new());
            continue;
        };
        let (number, fields): (usize, _) = (number.parse().ok()?, messages.last_mut()?);
        fields.resize(fields.len().max(number + 1), None);
        fields[number] = Some(parse_field(field, &ids)?);
    }
    Some(Schema { ids, fields: messages })
}

fn parse_field(text: &'static str, ids: &HashMap<&'static str, MessageId>) -> Option<Field> {
    let (name, of) = text.split_once(':')?;
    let form = match of.chars().last()? {
        ']' => Form::List,
        '}' => Form::Map,
        '?' => Form::OneUnlessZero,
        _ if name == "..." => Form::Inline,
        _ => Form::One,
    };
    let of = match of.trim_matches(['[', ']', '{', '}', '?']) {
        "text" => Type::Text,
        "int" => Type::Int,
        "bool" => Type::Bool,
        "time" => Type::Time,
        "quantity" => Type::Quantity,
        "intOrText" => Type::IntOrText,
        message => Type::Message(*ids.get(message)?),
    };
    Some(Field { name, form, of })
}
