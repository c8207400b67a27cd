//! How a command prints its report.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    pub fn print<T: Serialize>(self, report: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        line(&if self.is_json() { serde_json::to_string_pretty(report)? } else { as_text(report) })
    }

    /// For one of a series. JSON then takes one line.
    pub fn print_next<T: Serialize>(self, report: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        line(&if self.is_json() { serde_json::to_string(report)? } else { as_text(report) })
    }

    /// Likewise, and on a terminal text replaces the last.
    pub fn print_over<T: Serialize>(self, report: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        let clear = if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
        self.print_next(report, |report| format!("{clear}{}\n", as_text(report)))
    }
}

fn line(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
