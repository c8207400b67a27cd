//! Calls from a reconcile to something other than the apiserver.

use futures::future::BoxFuture;

use crate::plan::Kept;

/// The right under which a call is made. For any one key a later owner has a higher epoch, so the other side can
/// refuse a stale worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub shard: String,
    pub epoch: u64,
}

pub(crate) type Call = BoxFuture<'static, Kept>;
