//! What one engine made of one script, and the directory in which such records are kept.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_testbed::api::Versioned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The play's namespace.
    pub id: String,
    /// Every object that the play has had, oldest first.
    pub lives: Vec<Life>,
    /// What came of each step: `done`, `no object`, or the status with which it was refused.
    pub answers: Vec<String>,
    /// The steps after which the objects did not come to rest.
    pub restless: Vec<usize>,
    /// The accounts under which the engine deleted objects, by `kind/name`. From the audit log.
    pub deleters: BTreeMap<String, String>,
    /// Under stock, what Bulkhead would write in the namespace if it took over at the end: by `bulkhead diff`.
    #[serde(default)]
    pub takeover: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    pub plural: String,
    /// As last seen.
    pub object: Object,
    /// The step in which it appeared.
    pub born: usize,
    pub is_gone: bool,
    pub acts: Vec<(Act, Moment)>,
}

/// Something that was done to an object and cannot be taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    /// An eviction is the deletion of a pod, and a detach that of a VolumeAttachment.
    Deleted,
    FinalizerRemoved(String),
    Signed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub step: usize,
    /// While the step's tolerations ran out, as opposed to at once.
    pub is_late: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deletion_timestamp: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Value>,
}

impl Object {
    /// By a JSON pointer to anything outside the metadata. Null if it is missing.
    pub fn at(&self, pointer: &str) -> &Value {
        let pointer = pointer.trim_start_matches('/');
        let (top, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
        self.fields.get(top).and_then(|value| value.pointer(rest)).unwrap_or(&Value::Null)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.text("/status/phase"), "Failed" | "Succeeded")
    }

    /// The image of a pod, or of the template in a workload or a revision.
    pub fn image(&self) -> &str {
        let images = ["", "/spec/template", "/data/spec/template"]
            .map(|place| self.text(&format!("{place}/spec/containers/0/image")));
        images.into_iter().find(|image| !image.is_empty()).unwrap_or_default()
    }
}

impl Versioned for Object {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// The records of one build of one engine.
pub struct Shelf(pub PathBuf);

impl Shelf {
    pub fn has(&self, id: &str) -> bool {
        self.path(id).is_file()
    }

    pub fn read(&self, id: &str) -> Result<Record> {
        let path = self.path(id);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Whole or not at all, since a run may be interrupted and resumed.
    pub fn write(&self, record: &Record) -> Result<()> {
        let path = self.path(&record.id);
        let draft = path.with_extension("draft");
        fs::create_dir_all(&self.0)?;
        fs::write(&draft, serde_json::to_vec(record)?)?;
        Ok(fs::rename(draft, path)?)
    }

    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.json"))
    }
}
