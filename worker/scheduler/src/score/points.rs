//! The scale on which every plugin scores.

pub(super) const FULL: i64 = 100;
/// In the order of the candidates.
pub(super) type Points = Option<Vec<i64>>;
