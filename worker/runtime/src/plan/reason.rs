//! Why an object waits, as `bulkhead explain` shows it.

use bulkhead_feeds::{Kind, Name};
use bulkhead_proto::Severity;
use jiff::Timestamp;

use super::event::Event;
use super::target::Target;

/// More would repeat each other.
const MOST_AWAITED: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub about: Target,
    /// One word in upper camel case, as for an Event.
    pub code: &'static str,
    /// It continues a sentence that begins with the object: "has 1 of 3 pods available".
    pub text: String,
    pub severity: Severity,
    pub until: Option<Timestamp>,
    /// The objects that are explained next.
    pub awaited: Vec<(Kind, Name, Name)>,
}

impl Reason {
    /// What holds the object up.
    pub fn cause(about: impl Into<Target>, code: &'static str, text: impl Into<String>) -> Self {
        let (about, text) = (about.into(), text.into());
        Self { about, code, text, severity: Severity::Cause, until: None, awaited: Vec::new() }
    }

    /// That it is held up, by something that another reason may name.
    pub fn symptom(about: impl Into<Target>, code: &'static str, text: impl Into<String>) -> Self {
        Self { severity: Severity::Symptom, ..Self::cause(about, code, text) }
    }

    /// Worth knowing of an object that is as it should be.
    pub fn note(about: impl Into<Target>, code: &'static str, text: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::cause(about, code, text) }
    }

    /// The time is added to the text.
    pub fn until(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { until: time.into(), ..self }
    }

    /// Only the first few count.
    pub fn awaiting(self, objects: impl IntoIterator<Item = impl Into<Target>>) -> Self {
        let targets = objects.into_iter().map(Into::into).take(MOST_AWAITED);
        targets.fold(self, |reason, it| reason.awaiting_named(it.kind, &it.namespace, &it.name))
    }

    /// For an object that may not exist.
    pub fn awaiting_named(mut self, kind: Kind, namespace: &str, name: &str) -> Self {
        if self.awaited.len() < MOST_AWAITED {
            self.awaited.push((kind, if kind.namespaced { namespace } else { "" }.into(), name.into()));
        }
        self
    }
}

/// An Event for a standing state is a reason already.
impl From<&Event> for Reason {
    fn from(event: &Event) -> Self {
        Self::cause(&event.about, event.reason, format!("reports {}: {}", event.reason, event.message))
    }
}
