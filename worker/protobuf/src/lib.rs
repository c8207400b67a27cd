//! Reads the apiserver's protobuf into types that were written for its JSON.
//!
//! Protobuf costs the apiserver a third as much to send, and a reader steps over a field by its length. A table of
//! field numbers lets one `Deserialize` type serve both encodings. A field that the table lacks is not seen, so
//! this is only for objects that are never copied.

mod decode;
pub mod encode;
mod envelope;
mod omissions;
mod schema;
#[cfg(test)]
mod tests;
mod wire;

pub use envelope::{Identity, ListPart, ListReader, Object, take_event};
pub use omissions::Omissions;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// 9999-01-01. It stands for the times that Kubernetes has and `jiff` lacks, such as the last day of that year.
pub const FAR_FUTURE: jiff::Timestamp = jiff::Timestamp::constant(253_370_764_800, 0);

/// 0001-01-01. It stands for all earlier times, which only a protobuf client can store.
pub const FAR_PAST: jiff::Timestamp = jiff::Timestamp::constant(-62_135_596_800, 0);

/// None of them quotes a value, which may be secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the protobuf is malformed or cut short")]
    Malformed,
    #[error("a protobuf message is larger than any object can be")]
    TooLarge,
    #[error("no field numbers are known for this kind")]
    UnknownKind,
    #[error("a field has an unexpected value")]
    Unexpected,
}

impl serde::de::Error for Error {
    fn custom<T: std::fmt::Display>(_: T) -> Self {
        Self::Unexpected
    }
}
