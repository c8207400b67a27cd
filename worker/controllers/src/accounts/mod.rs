//! What a pod needs to call the apiserver: an account, the cluster's CA and, if it asks for one, a lasting token.

mod default_account;
mod flags;
mod legacy_tokens;
mod root_ca;
mod signing_key;
#[cfg(test)]
mod tests;
mod tokens;
mod views;

use bulkhead_runtime::World;
use bulkhead_views::Namespace;

pub use default_account::default_accounts;
pub use flags::AccountFlags;
pub use legacy_tokens::legacy_token_cleaner;
pub use root_ca::root_ca_publisher;
pub use tokens::tokens;

/// Whether the namespace takes new objects.
fn is_open(world: &World<'_>) -> bool {
    world.get::<Namespace>(world.namespace()).is_some_and(|namespace| !namespace.meta.is_deleting())
}
