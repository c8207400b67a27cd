//! `bulkhead node-agent` without the rest of Bulkhead, since every node pays for its size.

mod program;
#[cfg(windows)]
mod service;

use std::process::ExitCode;

use bulkhead_serve::{command_line, shutdown};

use self::program::{Cli, parse, run};

fn main() -> ExitCode {
    match parse() {
        #[cfg(windows)]
        Ok(Cli { windows_service: true, .. }) => service::dispatch(),
        Ok(Cli { args, .. }) => command_line::finish(async { run(args, shutdown::on_signal()?).await }),
        Err(error) => command_line::refuse(&error),
    }
}
