//! Holds kube-controller-manager's Lease, which keeps a stock manager passive.

mod claim;
mod fitness;
mod flags;
mod keeper;
mod missing;
mod side;

pub use self::claim::Mode;
#[cfg(test)]
pub use self::claim::{Claimant, Fleet};
#[cfg(test)]
pub use self::fitness::{Examinee, Examiner};
pub use self::flags::{LeaderElection, up_to_an_hour};
pub use self::keeper::Keeper;
pub use self::missing::{missing_controllers, refusal};
pub use self::side::{MOST_SIDE_LEASES, SideLeases};
