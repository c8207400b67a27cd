//! Volumes and the claims to them.

pub mod claim_protection;
