//! The status page: one document, which needs nothing from anywhere else and changes nothing.

mod colour;
mod gather;
mod insights;
mod losses;
mod moves;
mod parts;
mod render;
mod ring;
mod search;
mod snapshot;

pub use self::gather::Page;
