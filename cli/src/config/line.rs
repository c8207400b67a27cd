//! The command line, read as kube-controller-manager would before clap sees it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bulkhead_serve::command_line::is_unset_by_empty_value;
use clap::Arg;

pub struct Line {
    pub words: Vec<OsString>,
    /// The flags that were given as `--name=`. They are left out of `words`, and their variables and keys do not count.
    pub emptied: Vec<String>,
}

impl Line {
    /// `_` in a flag's name stands for `-`, and that program's name may come first.
    pub fn read<'a>(given: &[OsString], setting: impl Fn(&str) -> Option<&'a Arg>) -> Self {
        let mut line = Self { words: Vec::new(), emptied: Vec::new() };
        for (at, word) in given.iter().enumerate() {
            if is_pasted_program(word)
                && at > 0
                && ["worker", "show"].map(OsString::from).contains(&given[at - 1])
            {
                continue;
            }
            let Some(flag) = word.to_str().and_then(|word| word.strip_prefix("--")) else {
                line.words.push(word.clone());
                continue;
            };
            let (name, rest) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
            let name = name.replace('_', "-");
            if rest == "=" && (name == "config" || setting(&name).is_some_and(is_unset_by_empty_value)) {
                line.emptied.push(name);
            } else {
                line.words.push(format!("--{name}{rest}").into());
            }
        }
        line
    }
}

fn is_pasted_program(word: &OsString) -> bool {
    Path::new(word).file_name().is_some_and(|name| name == "kube-controller-manager")
}

/// The file must be known before the other flags are read, since it may give those that are required.
pub fn config_path(words: &[OsString]) -> Option<PathBuf> {
    let mut named =
        words.iter().zip(words.iter().skip(1).map(Some).chain([None])).filter_map(|(word, next)| match word
            .to_str()?
        {
            "--config" => next.cloned(),
            word => word.strip_prefix("--config=").map(OsString::from),
        });
    let by_flag = named.by_ref().last();
    by_flag.or_else(|| std::env::var_os("BULKHEAD_CONFIG")).filter(|path| !path.is_empty()).map(PathBuf::from)
}
