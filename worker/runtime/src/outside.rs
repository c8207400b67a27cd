//! Calls from a reconcile to something other than the apiserver.

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::plan::Memory;
use crate::{Halt, World};

/// The right under which a call is made. For any one key a later owner has a higher epoch, so the other side can
/// refuse a stale worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub shard: String,
    pub epoch: u64,
}

pub(crate) type Call = BoxFuture<'static, Memory>;

impl World<'_> {
    pub fn grant(&self) -> Grant {
        self.context.grant.clone()
    }

    /// The result of an outside call, made once per pass and `key`. It is started only while the shard is ours, and
    /// holds up neither other keys nor a move, so it needs a deadline of its own and may overlap with the next owner's.
    pub fn call<T, F>(&self, key: &str, start: impl FnOnce(Grant) -> F) -> Result<T, Halt>
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        if let Some(result) = self.context.results.get(key) {
            return result
                .downcast_ref()
                .cloned()
                .ok_or_else(|| Halt::Failed(format!("two calls are both named {key:?}")));
        }
        let call = start(self.context.grant.clone()).map(|result| std::sync::Arc::new(result) as Memory);
        self.trail.borrow_mut().calls.insert(key.to_owned(), call.boxed());
        Err(Halt::Asked)
    }
}
