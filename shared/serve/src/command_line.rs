//! How every Bulkhead program reads its flags and ends.

use std::error::Error;
use std::process::{ExitCode, Termination};

use bulkhead_support::error::one_line;
use bulkhead_support::flags;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command};

/// Every flag is also a `BULKHEAD_*` variable, and every switch also takes `=true` and `=false`, as in stock.
pub fn complete(command: Command) -> Command {
    command.args_override_self(true).mut_args(complete_flag).mut_subcommands(complete)
}

fn complete_flag(flag: Arg) -> Arg {
    // Retired flags get none: a Service called bulkhead makes the kubelet set BULKHEAD_PORT.
    let Some(long) = flag.get_long().filter(|_| !flag.is_hide_set()) else { return flag };
    let variable = format!("BULKHEAD_{}", long.to_uppercase().replace('-', "_"));
    let is_empty = std::env::var_os(&variable).is_some_and(|value| value.is_empty());
    let flag = if is_empty && is_unset_by_empty_value(&flag) {
        flag
    } else {
        flag.env(variable).hide_env_values(true)
    };
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let default = (!flag.is_required_set()).then_some("false");
    let switch = flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
    switch.default_values(default).default_missing_value("true").value_parser(flags::boolean)
}

/// Templates often leave an empty value, and to stock that is none. But it is the only way to empty a list that has a
/// default, and a retired flag is an error with any value.
pub fn is_unset_by_empty_value(flag: &Arg) -> bool {
    let is_list_with_default =
        matches!(flag.get_action(), ArgAction::Append) && !flag.get_default_values().is_empty();
    !flag.is_hide_set() && !is_list_with_default
}

/// clap's complaint and its tips on one line, without the usage text that follows them.
pub fn usage_error(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let is_complaint = |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more information");
    let lines = text.lines().take_while(is_complaint).map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}

/// Prints the help that was asked for, or what is wrong with the flags.
pub fn refuse(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    eprintln!("{}", usage_error(error));
    ExitCode::from(2)
}

/// Runs a program's work to its end, and prints a failure on one line.
pub fn finish<E: Into<Box<dyn Error + Send + Sync>>>(
    work: impl Future<Output = Result<impl Termination, E>>,
) -> ExitCode {
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(work).map_err(Into::into);
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let line = match outcome {
        Ok(end) => return end.report(),
        Err(error) => one_line(error.as_ref()),
    };
    // As after `| head`.
    if !line.starts_with("Broken pipe") {
        eprintln!("error: {line}");
    }
    ExitCode::FAILURE
}
