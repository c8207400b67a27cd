//! Small helpers that need no server and no command line, so that the runtime and the controllers can use them.

pub mod backoff;
pub mod brakes;
pub mod error;
pub mod files;
pub mod flags;
pub mod health;
pub mod host;
pub mod ip;
pub mod patience;
pub mod stack;
pub mod subject;
pub mod trace;
pub mod vitals;
