//! ControllerRevisions.

use bulkhead_runtime::{Kind, Meta, View};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::meaning::Meaning;
use crate::common::template::{self, Template};

#[derive(Debug, Deserialize)]
pub struct Revision {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(rename = "revision", default)]
    pub number: i64,
    #[serde(default)]
    pub(super) data: Data,
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub(super) struct Data {
    text: Box<RawValue>,
    pub meaning: Meaning,
}

impl From<Box<RawValue>> for Data {
    fn from(text: Box<RawValue>) -> Self {
        Self { meaning: Meaning::of(template::parse(&text).unwrap_or_default()), text }
    }
}

impl View for Revision {
    const KIND: Kind = Kind::namespaced("apps", "v1", "ControllerRevision", "controllerrevisions");
    const INDEX_LABELS: bool = true;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}

impl Revision {
    /// `None` if the data, which may be anything, holds none.
    pub fn template(&self) -> Option<Template> {
        #[derive(Deserialize)]
        struct Patch {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: Template,
        }
        serde_json::from_str(self.data.text.get()).ok().map(|patch: Patch| patch.spec.template)
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.data.text.get() == other.data.text.get()
    }
}
