//! Events, as controllers state them.

use super::target::Target;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub(crate) about: Target,
    pub(crate) is_warning: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) once: bool,
}

impl Event {
    pub fn normal(about: impl Into<Target>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { about: about.into(), is_warning: false, reason, message: message.into(), once: false }
    }

    pub fn warning(about: impl Into<Target>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(about, reason, message) }
    }

    /// For a standing state, such as an invalid schedule. The Event is left out while the cluster still has
    /// one with the same object, reason and message, so restarts and moves do not repeat it.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub(crate) fn ending_in(&self, suffix: impl std::fmt::Display) -> Self {
        Self { message: format!("{}{suffix}", self.message), ..self.clone() }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        if self.is_warning { "Warning" } else { "Normal" }
    }
}
