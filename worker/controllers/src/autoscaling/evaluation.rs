//! The inputs that every kind of metric shares.

use bulkhead_runtime::World;
use bulkhead_views::Pod;

use super::AutoscalerFlags;
use super::views::Behavior;
use crate::common::scale::Scale;

/// What one autoscaler's metrics are judged against.
pub struct Evaluation<'a> {
    pub world: &'a World<'a>,
    pub flags: &'a AutoscalerFlags,
    /// Its tolerances replace the flag's.
    pub behavior: Option<&'a Behavior>,
    pub scale: &'a Scale,
    pub pods: &'a [&'a Pod],
}
