//! Stock's flags for controllers that Bulkhead does not have yet. They are checked and accepted, so that one
//! command line serves either manager.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_shared::flags;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Accepted without effect, until their controllers exist")]
pub(crate) struct UnbuiltFlags {
    #[arg(long, value_name = "FILE", value_parser = readable_file)]
    cluster_signing_cert_file: Option<PathBuf>,
    #[arg(long, value_name = "FILE", value_parser = readable_file)]
    cluster_signing_key_file: Option<PathBuf>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    pvclaimbinder_sync_period: Option<Duration>,
}

fn readable_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::File::open(path).map(|_| path.into())
}

impl UnbuiltFlags {
    /// The flags that were given, each with its controller.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let signing = "certificatesigningrequest-signing-controller";
        let flags = [
            (self.cluster_signing_cert_file.is_some(), "cluster-signing-cert-file", signing),
            (self.cluster_signing_key_file.is_some(), "cluster-signing-key-file", signing),
            (
                self.pvclaimbinder_sync_period.is_some(),
                "pvclaimbinder-sync-period",
                "persistentvolume-binder-controller",
            ),
        ];
        flags.into_iter().filter(|(is_given, ..)| *is_given).map(|(_, flag, controller)| (flag, controller))
    }
}
