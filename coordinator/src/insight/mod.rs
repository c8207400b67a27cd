//! `diff`, `explain` and `top`: asks the workers that hold the shards, and puts their answers together.

mod asking;
mod chain;
mod diff;
mod explain;
mod top;

pub use self::asking::{Insight, LookError};
pub use self::diff::LastDiff;
