//! The seam between a worker's link to the coordinator and the runtime that works its shards.

use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::Shard;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::vitals::{NewestVersions, Vitals};

/// A shard that a worker caches, and whether it may write there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub shard: Shard,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Caches the shard and writes nothing.
    Standby,
    Owner {
        epoch: Epoch,
        /// Until then, a request that an earlier owner sent may still land. Allocators wait it out.
        late_writes_until: Option<Instant>,
    },
    /// Was the owner, and starts no more writes. [`ShardHost::release`] says when the last has ended.
    Releasing,
}

/// How an owner left a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Released {
    /// Set if a write of unknown outcome, its own or an earlier owner's, may still land until then.
    pub late_writes_until: Option<Instant>,
}

/// What one namespace, node or duty costs the worker that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyLoad {
    /// Empty for a node.
    pub name: String,
    pub hash: u64,
    /// A fixed cost for existing and for each cached object, plus recent activity. An idle, empty
    /// namespace costs about 1.
    pub load: f64,
}

/// Works the shards that the coordinator assigns.
pub trait ShardHost: Send + Sync + 'static {
    /// Allows writes as `incarnation` until `deadline`. A deadline that passes is final: it cancels the
    /// requests in flight and turns every owned shard into a standby, and only a different incarnation
    /// can write again. Returns whether the lease is in force.
    fn renew(&self, incarnation: &IncarnationId, deadline: Instant) -> bool;

    /// Lets the controllers that work behind another program's Lease write until `deadline`.
    fn permit(&self, _lease: &str, _deadline: Instant, _late_writes_until: Instant) {}

    /// Ends the current incarnation now, as if its deadline had passed.
    fn revoke(&self);

    /// Replaces the set of held shards. Keys that were owned before and still are, as after a split or a
    /// merge, carry on undisturbed. Without a lease in force, owners are held as standbys.
    fn hold(&self, holdings: &[Holding]);

    /// Waits for the last write in a shard that is no longer held as [`Role::Owner`].
    fn release(&self, shard: &Shard) -> impl Future<Output = Released> + Send;

    /// Whether the shard's caches are filled, so that owning it would start work at once.
    fn is_warm(&self, shard: &Shard) -> bool;

    /// Changes whenever [`ShardHost::is_warm`] may give another answer.
    fn warmth_changes(&self) -> watch::Receiver<()>;

    /// The load of each key in the shard, by rising hash.
    fn loads(&self, shard: &Shard) -> Vec<KeyLoad>;

    /// Call it about once a second, and no more often: the host finds out by these calls that it has stopped running.
    fn take_vitals(&self) -> Vitals;

    /// What the fleet's workers have seen, and this one's feeds must therefore soon show.
    fn expect(&self, _newest: NewestVersions) {}
}
