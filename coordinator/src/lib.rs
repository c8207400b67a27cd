//! Assigns shards to workers.
