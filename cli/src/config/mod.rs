//! The configuration file, and `bulkhead config`.
//!
//! A key is a flag's name, and the file's values become the flags' defaults. So the file can say all that flags can,
//! and flags win over variables, which win over the file.

mod file;
mod line;
mod reference;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use bulkhead_worker::internal::StockFlags;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use serde::Serialize;

use self::file::File;
use self::line::Line;
use self::settings::{SECTIONS, key, settings, without_opening_files};
pub use self::values::configz;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the effective configuration as a file. It takes the flags of the worker and the coordinator
    Show(Output),
    /// Print the JSON schema of the configuration file
    Schema,
    /// Print the flag reference, as Markdown
    Reference,
}

/// Adds `--config`, and gives `config show` the flags of the worker and then those that only the coordinator has.
pub fn extend(mut root: Command) -> Command {
    let config = Arg::new("config")
        .long("config")
        .env("BULKHEAD_CONFIG")
        .value_name("FILE")
        .help_heading(None::<&str>);
    let config = config.help("A YAML file of settings, which flags and variables override");
    let mut shown: Vec<Arg> = settings(&root, "worker").cloned().collect();
    let is_new = |flag: &&Arg| shown.iter().all(|other| key(other) != key(flag));
    let others: Vec<_> = settings(&root, "coordinator")
        .filter(is_new)
        .map(|flag| flag.clone().id(key(flag).to_owned()))
        .collect();
    shown.extend(others);
    let shown = shown.into_iter().map(|flag| without_opening_files(flag).required(false));
    root = root.mut_subcommand("config", |command| {
        command.mut_subcommand("show", |show| show.arg(config.clone()).args(shown))
    });
    root.mut_subcommands(|command| {
        if SECTIONS.contains(&command.get_name()) { command.arg(config.clone()) } else { command }
    })
}

pub struct Parsed {
    pub root: Command,
    pub matches: ArgMatches,
    file: File,
}

pub fn parse(root: Command, words: &[OsString]) -> Result<Parsed, clap::Error> {
    let section = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    if section != "config" && !SECTIONS.contains(&section) {
        return Ok(Parsed {
            matches: root.clone().try_get_matches_from(words)?,
            root,
            file: File::default(),
        });
    }
    let sections = if section == "config" { &["worker", "coordinator"][..] } else { &[section] };
    let Line { words, emptied } = Line::read(words, |name| {
        sections.iter().find_map(|section| settings(&root, section).find(|flag| key(flag) == name))
    });
    let read = |path: PathBuf| {
        File::read(&path, &root).map_err(|cause| {
            let problem = format!("cannot use --config {}: {cause}", path.display());
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, problem)
        })
    };
    let mut file = line::config_path(&words).map(read).transpose()?.unwrap_or_default();
    emptied.iter().for_each(|name| file.forget(sections[0], name));

    let configure = |flag: Arg| match file.values(section, key(&flag)) {
        Some(values) => flag.default_values(values.to_vec()).required(false),
        None if emptied.iter().any(|name| name == key(&flag)) => flag.env(None::<&str>),
        None => flag,
    };
    let configured = root.clone().mut_subcommand(section, |command| {
        command.mut_args(configure).mut_subcommands(|show| show.mut_args(configure))
    });
    Ok(Parsed { matches: configured.try_get_matches_from(words)?, root, file })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    api_version: &'static str,
    kind: &'static str,
    #[serde(flatten)]
    sections: std::collections::BTreeMap<&'static str, values::Section>,
}

pub fn run(action: &Action, parsed: &Parsed) -> Result<()> {
    let text = match action {
        Action::Show(output) if output.is_json() => {
            format!("{:#}\n", serde_json::to_value(effective(parsed)?)?)
        }
        Action::Show(_) => show(parsed)?,
        Action::Schema => reference::schema(&parsed.root),
        Action::Reference => reference::markdown(&parsed.root),
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn show(parsed: &Parsed) -> Result<String> {
    Ok(serde_saphyr::to_string(&effective(parsed)?)?)
}

fn effective(Parsed { root, matches, file }: &Parsed) -> Result<Shown> {
    let given = matches
        .subcommand_matches("config")
        .and_then(|config| config.subcommand_matches("show"))
        .unwrap_or(matches);
    let pasted = StockFlags::from_arg_matches(given)?;
    let mut inert = pasted.clone().without_election();
    let worker = settings(root, "worker")
        .map(|flag| without_opening_files(flag.clone()).required(false).env(None::<&str>));
    let in_file =
        Command::new("").no_binary_name(true).args(worker).try_get_matches_from(file.flags_of("worker"))?;
    inert.update_from_arg_matches(&in_file)?;
    inert.check()?;
    inert.warnings().chain(pasted.election_warning()).for_each(|warning| eprintln!("warning: {warning}"));
    let sections = SECTIONS.map(|section| (section, values::shown(root, section, given, file)));
    let sections = sections.into_iter().filter(|(_, values)| !values.is_empty()).collect();
    let shown = Shown { api_version: file::API_VERSION, kind: file::KIND, sections };
    // A worker takes any value for a flag that it ignores, and here that value may have become the coordinator's.
    let document = serde_json::to_value(&shown)?;
    File::check(document.clone(), &document, root)?;
    Ok(shown)
}
