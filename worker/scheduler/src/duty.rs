//! The cluster duty that the scheduler is, and its one key.

pub(super) const DUTY: &str = "scheduler";
