//! What the scheduler remembers of dynamic resource allocation between attempts. `filter::devices` finds the devices.

mod cel_values;
mod ledger;
mod promise;
pub mod selectors;

pub use self::ledger::Ledger;
pub use self::promise::DevicePromise;
