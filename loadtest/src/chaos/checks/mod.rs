//! What must never happen. Each check is a pure function of the evidence.

mod nodes;
mod stale_owners;
mod verdict;
mod volumes;

pub use self::verdict::{Evidence, Verdict};

pub const ALL: &[fn(&Evidence) -> Verdict] = &[
    stale_owners::writes_name_their_incarnation,
    stale_owners::no_write_after_a_successor,
    stale_owners::no_write_without_a_grant,
    nodes::no_cidr_on_two_nodes,
    nodes::no_pod_deleted_from_a_healthy_node,
    volumes::no_volume_bound_to_two_claims,
    volumes::no_volume_attached_twice,
    volumes::nothing_in_use_detached_or_reclaimed,
];
