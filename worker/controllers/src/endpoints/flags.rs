//! The endpoint controllers' flags.

use std::time::Duration;

use bulkhead_support::flags;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct EndpointFlags {
    /// How many endpoints an EndpointSlice is filled with
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(super) max_endpoints_per_slice: u16,
    /// How many addresses of each subset of hand-made Endpoints are mirrored
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(super) mirroring_max_endpoints_per_subset: u16,
    /// How long changes to pods are gathered before Endpoints are updated
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    pub(super) endpoint_updates_batch_period: Duration,
    /// How long changes to pods are gathered before EndpointSlices are updated
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    pub(super) endpointslice_updates_batch_period: Duration,
    /// How long edits to mirrored EndpointSlices are gathered before they are undone
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    pub(super) mirroring_endpointslice_updates_batch_period: Duration,
}
