//! The answer of a strategy.

use bulkhead_runtime::Write;

/// What a strategy does next.
pub(super) enum Step {
    /// Make the new set, with so many pods.
    Create(i32),
    /// Resize sets, in this order. Empty if it is done or must wait.
    Scale(Vec<Write>),
}
