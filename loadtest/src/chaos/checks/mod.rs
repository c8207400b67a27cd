//! What must never happen, and what must happen in time. Each check is a pure function of the evidence.

mod managers;
mod nodes;
mod progress;
mod stale_owners;
mod verdict;
mod volumes;

pub use self::progress::longest_wait;
pub use self::verdict::{Evidence, Struck, Verdict};
use super::workloads::Kind;

type Check = fn(&Evidence) -> Verdict;

/// Each with the workload that gives it something to examine.
pub const ALL: &[(Kind, Check)] = &[
    (Kind::Repairs, progress::every_namespace_is_served),
    (Kind::Repairs, managers::never_two_managers),
    (Kind::Repairs, stale_owners::writes_name_their_incarnation),
    (Kind::Repairs, stale_owners::no_write_after_a_successor),
    (Kind::Repairs, stale_owners::no_write_without_a_grant),
    (Kind::Nodes, nodes::no_cidr_on_two_nodes),
    (Kind::Nodes, nodes::no_pod_deleted_from_a_healthy_node),
    (Kind::Volumes, volumes::no_volume_bound_to_two_claims),
    (Kind::Volumes, volumes::no_volume_attached_twice),
    (Kind::Volumes, volumes::nothing_in_use_detached_or_reclaimed),
];
