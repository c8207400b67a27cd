//! The apiserver's own record of writes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{INCARNATION_EXTRA, User};

/// Every finished write, except the chatter of kubelets and of the apiserver itself.
pub(crate) fn policy() -> serde_json::Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": [User::Kubelet.name(), "system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    })
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub verb: String,
    pub user: Identity,
    pub impersonated_user: Option<Identity>,
    #[serde(default, rename = "objectRef")]
    pub object: Object,
    #[serde(default)]
    response_status: ResponseStatus,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    #[serde(rename = "stageTimestamp")]
    pub finished: Timestamp,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub username: String,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// What does not apply is empty; so is the name of an object created with `generateName`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
}

impl Entry {
    pub fn code(&self) -> u16 {
        self.response_status.code
    }

    pub fn was_accepted(&self) -> bool {
        (200..300).contains(&self.code())
    }

    /// Whom the apiserver authorized.
    pub fn account(&self) -> &str {
        &self.impersonated_user.as_ref().unwrap_or(&self.user).username
    }

    pub fn incarnation(&self) -> Option<&str> {
        Some(self.impersonated_user.as_ref()?.extra.get(INCARNATION_EXTRA)?.first()?)
    }

    /// Whether stock, a worker or a coordinator sent it.
    pub fn is_from_engine(&self) -> bool {
        let user = self.user.username.as_str();
        [User::Stock, User::Worker, User::Coordinator].map(User::name).contains(&user)
            || user.starts_with("system:serviceaccount:kube-system:")
    }
}

/// Reads the log as it grows.
pub struct AuditLog {
    /// One for each apiserver, and how much of it has been read.
    pub(crate) files: Vec<(PathBuf, u64)>,
}

impl AuditLog {
    /// The entries added since the last call, in the order in which they finished.
    pub fn read_new(&mut self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (path, offset) in &mut self.files {
            let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let (mut reader, mut line) = (BufReader::new(file), Vec::new());
            reader.seek(SeekFrom::Start(*offset))?;
            // A last line without its end is still being written.
            while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                entries.push(serde_json::from_slice::<Entry>(&line).context("the audit log has a bad line")?);
                *offset += line.len() as u64;
                line.clear();
            }
        }
        entries.sort_by_key(|entry| entry.finished);
        Ok(entries)
    }
}
