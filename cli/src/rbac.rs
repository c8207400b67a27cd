//! `bulkhead rbac`.

use std::io::Write;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

#[derive(clap::Args)]
pub struct Args {
    /// Who the workers are to the apiserver
    #[arg(long, value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    worker_user: String,

    /// Who the coordinators are to the apiserver
    #[arg(long, value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    coordinator_user: String,
}

pub fn run(Args { worker_user, coordinator_user }: &Args) -> Result<()> {
    if worker_user == coordinator_user {
        eprintln!(
            "warning: the fence will be off, since it cannot restrain a worker with the coordinator's rights"
        );
    }
    let mut manifests = bulkhead_coordinator::rbac::manifests(worker_user, coordinator_user);
    manifests.extend(bulkhead_worker::rbac::manifests(worker_user));
    Ok(std::io::stdout().write_all(serde_saphyr::to_string_multiple(&manifests)?.as_bytes())?)
}
