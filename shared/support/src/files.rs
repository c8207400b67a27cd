//! The small files that flags name. Errors do not name the file, since the flag's own error does.

use std::io::Read;
use std::path::Path;

use pem::Pem;
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// All that a ConfigMap or Secret can hold.
const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_NESTING: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error("it is larger than 1 MiB")]
    TooLarge,
    #[error("it is not well-formed PEM")]
    NotPem,
    /// Only the first line of the parser's message, since the rest quotes the file.
    #[error("{0}")]
    Yaml(String),
}

/// Without a byte order mark.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read? as u64 > LARGEST_FILE {
        return Err(FileError::TooLarge);
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// The text, and the blocks in it.
pub fn read_pem(path: impl AsRef<Path>) -> Result<(String, Vec<Pem>), FileError> {
    let text = read_text(path)?;
    // The parser's own message may quote a part of a key.
    let blocks = pem::parse_many(&text).map_err(|_| FileError::NotPem)?;
    Ok((text, blocks))
}

/// Also reads JSON. A key that occurs twice is an error.
pub fn read_yaml<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, FileError> {
    serde_saphyr::from_str_with_options(&read_document(path)?, yaml_options()).map_err(describe)
}

/// The document, and the same with each number and boolean as the text that was written, such as `1.10` or `no`.
pub fn read_yaml_with_spelling(path: impl AsRef<Path>) -> Result<(Value, Value), FileError> {
    let text = read_document(path)?;
    let document = serde_saphyr::from_str_with_options(&text, yaml_options()).map_err(describe)?;
    let spelled = serde_saphyr::with_deserializer_from_str_with_options(&text, yaml_options(), |it| {
        Spelling(&document).deserialize(it)
    });
    spelled.map(|spelled| (document, spelled)).map_err(describe)
}

/// Without a last `---` that only comments follow.
fn read_document(path: impl AsRef<Path>) -> Result<String, FileError> {
    let mut text = read_text(path)?;
    let is_filler = |line: &&str| matches!(line.trim_end(), "" | "---") || line.starts_with('#');
    let tail: usize = text.split_inclusive('\n').rev().take_while(is_filler).map(str::len).sum();
    let start = text.len() - tail;
    let kept: usize =
        text[start..].split_inclusive('\n').take_while(|line| !line.starts_with("---")).map(str::len).sum();
    text.truncate(start + kept);
    Ok(text)
}

fn describe(error: serde_saphyr::Error) -> FileError {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    FileError::Yaml(message.lines().next().unwrap_or_default().to_owned())
}

fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: DEEPEST_NESTING },
        with_snippet: false,
        non_finite_float_policy: serde_saphyr::options::NonFiniteFloatPolicy::AsString,
    }
}

/// Reads a value whose shape is already known.
struct Spelling<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for Spelling<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Bool(_) | Value::Number(_) => String::deserialize(deserializer).map(Value::String),
            Value::Array(_) => deserializer.deserialize_seq(self),
            Value::Object(_) => deserializer.deserialize_map(self),
            Value::Null | Value::String(_) => Value::deserialize(deserializer),
        }
    }
}

impl<'de> Visitor<'de> for Spelling<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        (0..).map_while(|at| items.next_element_seed(Spelling(&self.0[at])).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut map = serde_json::Map::new();
        while let Some(key) = members.next_key::<String>()? {
            let value = members.next_value_seed(Spelling(&self.0[&key]))?;
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
