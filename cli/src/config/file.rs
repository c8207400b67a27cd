//! Reading and checking the configuration file.

use std::collections::BTreeMap;
use std::path::Path;

use bulkhead_serve::command_line::{is_unset_by_empty_value, usage_error};
use bulkhead_support::files::{FileError, read_yaml_with_spelling};
use clap::builder::Resettable::Reset;
use clap::{Arg, Command};
use serde_json::Value;

use super::settings::{SECTIONS, is_list, key, settings, without_opening_files};

pub const API_VERSION: &str = "config.bulkhead.internal/v1";
pub const KIND: &str = "BulkheadConfiguration";

#[derive(Debug, thiserror::Error)]
pub enum BadFile {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error("it must be a map that starts with `apiVersion: {API_VERSION}`")]
    NotAMap,
    #[error("unknown key {0:?}; settings go under {sections}", sections = SECTIONS.join(", "))]
    UnknownSection(String),
    #[error("it is a {0:?}, and not a {KIND}")]
    OtherKind(String),
    #[error("{field} must be {wanted}")]
    Header { field: &'static str, wanted: &'static str },
    #[error("{0} must be a map of flag names to values")]
    SectionNotAMap(String),
    #[error("unknown key {key:?}; a key is the name of a flag of `bulkhead {section}`")]
    UnknownKey { section: String, key: String },
    #[error("{key}: {source}")]
    Value { key: String, source: BadValue },
}

#[derive(Debug, thiserror::Error)]
pub enum BadValue {
    #[error("expected a single value")]
    NotSingle,
    #[error("{}", usage_error(.0).trim_start_matches("error: "))]
    Refused(clap::Error),
}

/// Values as flags would have them, by section and key.
#[derive(Default)]
pub struct File(BTreeMap<(String, String), Vec<String>>);

impl File {
    pub fn read(path: &Path, root: &Command) -> Result<Self, BadFile> {
        let (document, spelled) = read_yaml_with_spelling(path)?;
        Self::check(document, &spelled, root)
    }

    pub fn values(&self, section: &str, key: &str) -> Option<&[String]> {
        self.0.get(&(section.to_owned(), key.to_owned())).map(Vec::as_slice)
    }

    pub fn forget(&mut self, section: &str, key: &str) {
        self.0.remove(&(section.to_owned(), key.to_owned()));
    }

    /// A section's entries, as flags.
    pub fn flags_of(&self, section: &str) -> impl Iterator<Item = String> {
        let entries = self.0.iter().filter(move |((within, _), _)| within == section);
        entries.flat_map(|((_, key), words)| words.iter().map(move |word| format!("--{key}={word}")))
    }

    pub fn check(document: Value, spelled: &Value, root: &Command) -> Result<Self, BadFile> {
        let Value::Object(mut document) = document else {
            return Err(BadFile::NotAMap);
        };
        if let Some(other) = document.get("kind").and_then(Value::as_str).filter(|kind| *kind != KIND) {
            return Err(BadFile::OtherKind(other.to_owned()));
        }
        let header = [("apiVersion", API_VERSION), ("kind", KIND)]
            .map(|(field, wanted)| (field, wanted, document.remove(field)));
        if let Some(unknown) = document.keys().find(|section| !SECTIONS.contains(&section.as_str())) {
            return Err(BadFile::UnknownSection(unknown.clone()));
        }
        if let Some((field, wanted, _)) =
            header.iter().find(|(_, wanted, found)| found.as_ref().is_none_or(|found| found != wanted))
        {
            return Err(BadFile::Header { field, wanted });
        }
        let mut file = Self::default();
        for (section, entries) in document.into_iter().filter(|(_, entries)| !entries.is_null()) {
            let Value::Object(entries) = entries else {
                return Err(BadFile::SectionNotAMap(section));
            };
            for (name, value) in entries {
                let flag = settings(root, &section).find(|flag| key(flag) == name);
                let flag = flag.ok_or_else(|| BadFile::UnknownKey {
                    section: section.clone(),
                    key: format!("{section}.{name}"),
                })?;
                let bad_value = |source| BadFile::Value { key: format!("{section}.{name}"), source };
                let is_empty = value == "" || (is_list(flag) && value == Value::Array(Vec::new()));
                if is_empty {
                    let stays = !is_unset_by_empty_value(flag);
                    let words = stays.then(|| checked(flag, "".into())).transpose().map_err(bad_value)?;
                    file.0.extend(words.map(|words| ((section.clone(), name), words)));
                    continue;
                }
                // `1.10` is a fine name as it was written, while `yes` suits a switch only by its meaning.
                let words = checked(flag, spelled[&section][&name].clone())
                    .or_else(|_| checked(flag, value))
                    .map_err(bad_value)?;
                file.0.extend((!words.is_empty()).then(|| ((section.clone(), name), words)));
            }
        }
        Ok(file)
    }
}

fn checked(flag: &Arg, value: Value) -> Result<Vec<String>, BadValue> {
    let word = |value| match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(BadValue::NotSingle),
    };
    let words = match value {
        Value::Null => Vec::new(),
        Value::Array(items) if is_list(flag) => items.into_iter().map(word).collect::<Result<_, _>>()?,
        value => vec![word(value)?],
    };
    let alone = without_opening_files(flag.clone()).required(false).env(None::<&str>);
    let alone = alone.group(Reset).requires(Reset).conflicts_with(Reset);
    let line = words.iter().map(|word| format!("--{}={word}", key(flag)));
    let outcome = Command::new("").no_binary_name(true).arg(alone).try_get_matches_from(line);
    outcome.map(|_| words).map_err(BadValue::Refused)
}
