//! Watch, cache, queue, reconcile and write, for the shards that a worker holds.
