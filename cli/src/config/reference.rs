//! The file's schema and the flag reference, made from the flags themselves.

use clap::{Arg, Command};
use serde_json::{Map, Value, json};

use super::file::{API_VERSION, KIND};
use super::settings::{SECTIONS, has_effect, is_list, key, settings, type_name};
use super::values::{defaults, typed};

fn help(flag: &Arg) -> String {
    flag.get_help().map(ToString::to_string).unwrap_or_default()
}

fn closed(properties: Map<String, Value>) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

pub fn schema(root: &Command) -> String {
    let property = |flag: &Arg| {
        let types: &[&str] = match type_name(flag) {
            "BOOL" => &["boolean"],
            _ if is_list(flag) => &["array", "string", "number"],
            _ => &["string", "number"],
        };
        let mut property = json!({"description": help(flag), "type": types});
        if let Some(default) = typed(flag, &defaults(flag)) {
            property["default"] = default;
        }
        (key(flag).to_owned(), property)
    };
    let sections = SECTIONS.map(|section| {
        (
            section.to_owned(),
            closed(settings(root, section).filter(|flag| !flag.is_hide_set()).map(property).collect()),
        )
    });
    let header = [("apiVersion", API_VERSION), ("kind", KIND)]
        .map(|(field, value)| (field.to_owned(), json!({"const": value})));
    let mut schema = closed(header.into_iter().chain(sections).collect());
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["required"] = json!(["apiVersion", "kind"]);
    format!("{schema:#}\n")
}

pub fn markdown(root: &Command) -> String {
    let mut text = "# Flags\n\n`bulkhead config reference` prints this page, and a test compares the two. \
        [Configuration](configuration.md) says how flags, variables and the file combine.\n"
        .to_owned();
    let mut shown = Vec::new();
    for section in SECTIONS {
        text += &format!("\n## bulkhead {section}\n");
        let (repeated, own): (Vec<&Arg>, Vec<&Arg>) =
            settings(root, section).partition(|flag| shown.contains(&row(flag)));
        if !repeated.is_empty() {
            let names: Vec<_> = repeated.iter().map(|flag| format!("`--{}`", key(flag))).collect();
            text += &format!("\nAs above: {}.\n", names.join(", "));
        }
        let mut headings: Vec<_> =
            own.iter().map(|flag| (!has_effect(flag), flag.get_help_heading())).collect();
        headings.sort();
        headings.dedup();
        for (_, heading) in headings {
            text += &format!(
                "\n### {}\n\n| Flag | Default | Meaning |\n|---|---|---|\n",
                heading.unwrap_or("General")
            );
            text.extend(own.iter().filter(|flag| flag.get_help_heading() == heading).map(|flag| row(flag)));
        }
        shown.extend(own.into_iter().map(row));
    }
    text
}

fn row(flag: &Arg) -> String {
    let default =
        Some(defaults(flag).join(",")).filter(|text| !text.is_empty()).map(|text| format!("`{text}`"));
    format!(
        "| `--{} {}` | {} | {} |\n",
        key(flag),
        type_name(flag),
        default.unwrap_or_default(),
        help(flag).replace('|', "\\|")
    )
}
