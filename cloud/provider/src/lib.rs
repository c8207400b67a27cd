//! What the cloud controllers share with the providers and the node agent. It does no input or output.

mod flags;
pub mod node;
mod pools;
mod provider;
pub mod set_up;

pub use self::flags::{ProviderChoice, ProviderFlags};
pub use self::pools::Pools;
pub use self::provider::{Cloud, Provider, ProviderError, Reply};
