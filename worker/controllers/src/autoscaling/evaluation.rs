//! The inputs that every kind of metric shares.

use bulkhead_runtime::World;
use bulkhead_views::Pod;

use super::AutoscalerFlags;
use crate::common::scale::Scale;

/// What one autoscaler's metrics are judged against.
pub struct Evaluation<'a> {
    pub world: &'a World<'a>,
    pub flags: &'a AutoscalerFlags,
    pub scale: &'a Scale,
    pub pods: &'a [&'a Pod],
}
