//! The types of an autoscaler's conditions, and the reason that marks a rescale.

pub(super) const ABLE_TO_SCALE: &str = "AbleToScale";
pub(super) const SCALING_ACTIVE: &str = "ScalingActive";
pub(super) const SCALING_LIMITED: &str = "ScalingLimited";
pub(super) const SCALED_TO_ZERO: &str = "ScaledToZero";
pub(super) const RESCALED: &str = "SucceededRescale";
