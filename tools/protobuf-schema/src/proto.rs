//! Reads a `generated.proto`, which has one declaration on each line and no nested messages.

use std::collections::HashMap;

use anyhow::{Context, Result};

/// The fields by message, in the order of their declarations.
pub type Messages = HashMap<String, Vec<Field>>;

pub struct Field {
    pub number: u32,
    pub form: Form,
    /// A scalar type, or a message without its package.
    pub of: String,
}

pub enum Form {
    One,
    List,
    Map,
}

pub fn parse(text: &str) -> Result<Messages> {
    let mut messages = Messages::new();
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
    while let Some(line) = lines.next() {
        let Some(name) = line.strip_prefix("message ") else { continue };
        let body = lines.by_ref().take_while(|line| *line != "}").filter(|line| !line.starts_with("option "));
        let fields = body.map(|line| parse_field(line).with_context(|| format!("cannot read {line:?}")));
        messages.insert(name.trim_end_matches(" {").to_owned(), fields.collect::<Result<_>>()?);
    }
    Ok(messages)
}

fn parse_field(line: &str) -> Option<Field> {
    let words: Vec<_> = line.split([' ', '<', ',', '>', ';']).filter(|word| !word.is_empty()).collect();
    let (form, of, number) = match words[..] {
        ["optional", of, _, "=", number] => (Form::One, of, number),
        ["repeated", of, _, "=", number] => (Form::List, of, number),
        ["map", "string", of, _, "=", number] => (Form::Map, of, number),
        _ => return None,
    };
    Some(Field { number: number.parse().ok()?, form, of: of.rsplit('.').next()?.to_owned() })
}
