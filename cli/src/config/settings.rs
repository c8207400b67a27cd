//! The flags that are settings, and the sections that they go in.

use std::path::PathBuf;

use bulkhead_worker::internal::INERT_HEADINGS;
use clap::{Arg, ArgAction, Command};

/// The subcommands that have a section in the file.
pub(super) const SECTIONS: [&str; 4] = ["worker", "coordinator", "relay", "node-agent"];

/// The flags of one section, without those that are no settings.
pub(super) fn settings<'a>(root: &'a Command, section: &str) -> impl Iterator<Item = &'a Arg> + use<'a> {
    let flags = root.find_subcommand(section).into_iter().flat_map(Command::get_arguments);
    flags.filter(|flag| flag.get_long().is_some_and(|long| !["config", "help", "version"].contains(&long)))
}

pub(super) fn key(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

pub(super) fn has_effect(flag: &Arg) -> bool {
    !flag.get_help_heading().is_some_and(|heading| INERT_HEADINGS.contains(&heading))
}

/// A configuration may be shown on another machine than the one that has its files.
pub(super) fn without_opening_files(flag: Arg) -> Arg {
    if type_name(&flag) == "FILE" { flag.value_parser(clap::value_parser!(PathBuf)) } else { flag }
}

pub fn type_name(flag: &Arg) -> &str {
    flag.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name.as_str())
}

pub fn is_list(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}
