//! Tells clients where a Service's pods are: as Endpoints, as EndpointSlices, and by mirroring hand-made Endpoints
//! into slices.

mod backends;
mod flags;
mod hints;
mod legacy;
mod metadata;
mod mirroring;
mod order;
mod pacing;
mod packing;
mod reasons;
mod slice_metrics;
mod slice_writes;
mod slices;
mod subsets;
#[cfg(test)]
mod tests;
mod views;
mod zones;

pub(crate) use self::flags::EndpointFlags;
pub use legacy::endpoints;
pub use mirroring::mirroring;
pub use slices::endpoint_slices;
