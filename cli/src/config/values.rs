//! Flags' values, as the file has them.

use std::collections::BTreeMap;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde_json::{Value, json};

use super::file::File;
use super::settings::{has_effect, is_list, key, settings, type_name};

pub type Section = BTreeMap<String, Value>;

pub fn defaults(flag: &Arg) -> Vec<String> {
    flag.get_default_values().iter().map(|value| value.to_string_lossy().into_owned()).collect()
}

pub fn typed(flag: &Arg, words: &[String]) -> Option<Value> {
    let one = |word: &str| match bulkhead_support::flags::boolean(word) {
        Ok(on) if type_name(flag) == "BOOL" => json!(on),
        _ => word
            .parse::<serde_json::Number>()
            .ok()
            .filter(|number| number.to_string() == word)
            .map_or_else(|| json!(word), Value::Number),
    };
    let last = words.last()?;
    let items = words.iter().flat_map(|word| word.split(|letter| Some(letter) == flag.get_value_delimiter()));
    Some(if is_list(flag) { items.map(one).collect() } else { one(last) })
}

fn raw(matches: &ArgMatches, id: &str) -> Vec<String> {
    matches.get_raw(id).into_iter().flatten().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// One section of `config show`. A flag that the worker heeds sets only the worker's key, since the two programs
/// must not share an identity or a port.
pub fn shown(root: &Command, section: &str, given: &ArgMatches, file: &File) -> Section {
    let value = |flag: &Arg| {
        let workers = settings(root, "worker").find(|other| key(other) == key(flag));
        let id = match (section, workers) {
            ("worker", _) => Some(flag.get_id().as_str()),
            ("coordinator", Some(workers)) => (!has_effect(workers)).then_some(workers.get_id().as_str()),
            ("coordinator", None) => Some(key(flag)),
            _ => None,
        };
        let id =
            id.filter(|id| given.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue));
        let stated =
            id.map(|id| raw(given, id)).or_else(|| file.values(section, key(flag)).map(<[_]>::to_vec));
        // Few clusters run the agent, so its defaults would be noise.
        let words = stated.or_else(|| (section != "node-agent").then(|| defaults(flag)))?;
        Some((key(flag).to_owned(), typed(flag, &words)?))
    };
    settings(root, section).filter(|flag| has_effect(flag)).filter_map(value).collect()
}

/// What a running server was started with. Keys and tokens are only ever named by their files.
pub fn configz(root: &Command, matches: &ArgMatches) -> Value {
    let Some((section, given)) = matches.subcommand() else { return Value::Null };
    let value = |flag: &Arg| {
        let words: Vec<_> =
            raw(given, flag.get_id().as_str()).iter().map(|word| without_password(word)).collect();
        Some((key(flag).to_owned(), typed(flag, &words)?))
    };
    json!({section: settings(root, section).filter(|flag| has_effect(flag)).filter_map(value).collect::<Section>()})
}

fn without_password(word: &str) -> String {
    let parts = word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| word.to_owned(), |(scheme, rest)| format!("{scheme}://{rest}"))
}
