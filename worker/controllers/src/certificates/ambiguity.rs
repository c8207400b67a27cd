//! Why a request has no single reading.

use bulkhead_support::subject::Unclear;

use super::pem_text::NoBlock;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Ambiguity {
    #[error(transparent)]
    Pem(#[from] NoBlock),
    #[error(transparent)]
    Content(#[from] Unclear),
    #[error("it has more than one list of extensions")]
    SeveralExtensionLists,
    #[error("it asks for an extension twice")]
    RepeatedExtension,
    #[error("an alternative name has {0}")]
    AlternativeName(&'static str),
    #[error("its key is not a whole number of bytes")]
    RaggedKey,
}

impl From<der::Error> for Ambiguity {
    fn from(error: der::Error) -> Self {
        Self::Content(error.into())
    }
}

impl Ambiguity {
    /// For the requester and the approver.
    pub fn message(&self) -> String {
        format!("the request could be read in more than one way: {self}")
    }
}
