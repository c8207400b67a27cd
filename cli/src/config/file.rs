//! Reading and checking the configuration file.

use std::collections::BTreeMap;
use std::path::Path;

use bulkhead_serve::command_line::usage_error;
use bulkhead_support::files::read_yaml_with_spelling;
use clap::builder::Resettable::Reset;
use clap::{Arg, Command};
use serde_json::Value;

use super::{SECTIONS, key, settings, values, without_opening_files};

pub const API_VERSION: &str = "config.bulkhead.internal/v1";
pub const KIND: &str = "BulkheadConfiguration";

/// Values as flags would have them, by section and key.
#[derive(Default)]
pub struct File(BTreeMap<(String, String), Vec<String>>);

impl File {
    pub fn read(path: &Path, root: &Command) -> Result<Self, String> {
        read_yaml_with_spelling(path)
            .and_then(|(document, spelled)| Self::check(document, &spelled, root))
            .map_err(|cause| format!("cannot use --config {}: {cause}", path.display()))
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

    pub fn check(document: Value, spelled: &Value, root: &Command) -> Result<Self, String> {
        let Value::Object(mut document) = document else {
            return Err(format!("it must be a map that starts with `apiVersion: {API_VERSION}`"));
        };
        let header = [("apiVersion", API_VERSION), ("kind", KIND)]
            .map(|(field, wanted)| (field, wanted, document.remove(field)));
        if let Some(unknown) = document.keys().find(|section| !SECTIONS.contains(&section.as_str())) {
            return Err(format!("unknown key {unknown:?}; settings go under {}", SECTIONS.join(", ")));
        }
        if let Some((field, wanted, _)) =
            header.iter().find(|(_, wanted, found)| found.as_ref().is_none_or(|found| found != wanted))
        {
            return Err(format!("{field} must be {wanted}"));
        }
        let mut file = Self::default();
        for (section, entries) in document.into_iter().filter(|(_, entries)| !entries.is_null()) {
            let Value::Object(entries) = entries else {
                return Err(format!("{section} must be a map of flag names to values"));
            };
            for (name, value) in entries {
                let flag = settings(root, &section).find(|flag| key(flag) == name);
                let flag = flag.ok_or_else(|| {
                    format!(
                        "unknown key {:?}; a key is the name of a flag of `bulkhead {section}`",
                        format!("{section}.{name}")
                    )
                })?;
                let is_empty = value == "" || (values::is_list(flag) && value == Value::Array(Vec::new()));
                if is_empty {
                    let stays = !values::is_unset_by_empty_value(flag);
                    let words = stays
                        .then(|| checked(flag, "".into()))
                        .transpose()
                        .map_err(|cause| format!("{section}.{name}: {cause}"))?;
                    file.0.extend(words.map(|words| ((section.clone(), name), words)));
                    continue;
                }
                // `1.10` is a fine name as it was written, while `yes` suits a switch only by its meaning.
                let words = checked(flag, spelled[&section][&name].clone())
                    .or_else(|_| checked(flag, value))
                    .map_err(|cause| format!("{section}.{name}: {cause}"))?;
                file.0.extend((!words.is_empty()).then(|| ((section.clone(), name), words)));
            }
        }
        Ok(file)
    }
}

fn checked(flag: &Arg, value: Value) -> Result<Vec<String>, String> {
    let word = |value| match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err("expected a single value"),
    };
    let words = match value {
        Value::Null => Vec::new(),
        Value::Array(items) if values::is_list(flag) => {
            items.into_iter().map(word).collect::<Result<_, _>>()?
        }
        value => vec![word(value)?],
    };
    let alone = without_opening_files(flag.clone()).required(false).env(None::<&str>);
    let alone = alone.group(Reset).requires(Reset).conflicts_with(Reset);
    let line = words.iter().map(|word| format!("--{}={word}", key(flag)));
    let outcome = Command::new("").no_binary_name(true).arg(alone).try_get_matches_from(line);
    outcome.map(|_| words).map_err(|error| usage_error(&error).trim_start_matches("error: ").to_owned())
}
