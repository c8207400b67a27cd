//! Why etcd cannot be used.

use bulkhead_support::error::one_line;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot reach etcd: {0}")]
    Unreachable(String),
    #[error(
        "etcd holds a fleet in format {found} under {root}, and this build knows only format {known}; \
         it leaves the data alone, so run a newer build"
    )]
    NewerFormat { root: String, found: String, known: u32 },
    #[error("cannot read {key} in etcd ({cause}); deleting the fleet's prefix loses only pins and cordons")]
    Unreadable { key: String, cause: String },
}

impl From<etcd_client::Error> for StoreError {
    fn from(error: etcd_client::Error) -> Self {
        Self::Unreachable(match &error {
            etcd_client::Error::GRpcStatus(status) => {
                std::error::Error::source(status).map_or_else(|| status.message().to_owned(), one_line)
            }
            other => one_line(other),
        })
    }
}
