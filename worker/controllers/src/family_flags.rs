//! What the registry builds the controllers from. Each family declares its own flags.

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct FamilyFlags {
    #[command(flatten)]
    pub accounts: crate::accounts::AccountFlags,
    #[command(flatten)]
    pub autoscaler: crate::autoscaling::AutoscalerFlags,
    #[command(flatten)]
    pub endpoints: crate::endpoints::EndpointFlags,
    #[command(flatten)]
    pub nodes: crate::nodes::NodeFlags,
    #[command(flatten)]
    pub cidrs: crate::nodes::cidrs::CidrFlags,
    #[command(flatten)]
    pub cloud: crate::cloud::CloudFlags,
    #[command(flatten)]
    pub gates: crate::gates::GateFlags,
    #[command(flatten)]
    pub garbage: crate::garbage::GarbageFlags,
    #[command(flatten)]
    pub namespaces: crate::namespaces::NamespaceFlags,
    #[command(flatten)]
    pub quota: crate::quota::QuotaFlags,
    #[command(flatten)]
    pub storage: crate::storage::StorageFlags,
    #[command(flatten)]
    pub scheduler: bulkhead_scheduler::SchedulerFlags,
    #[command(flatten)]
    pub signing: crate::certificates::SigningFlags,
}
