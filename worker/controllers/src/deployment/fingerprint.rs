//! Comparing pod templates by meaning, and naming sets after them.

use std::hash::Hasher;

use bulkhead_views::quantity::Quantity;
use fnv::FnvHasher;
use serde_json::Value;

use super::Deployment;
use crate::common::names::LONGEST_NAME;
use crate::common::template::{Template, drop_managed_fields};
use crate::replicas::ReplicaSet;

/// Keeps the pods of a Deployment's sets apart. Its value has no meaning, so sets that stock named are accepted.
pub const HASH_LABEL: &str = "pod-template-hash";

const HASH_LENGTH: usize = 10;

/// The fields of a pod that hold a quantity, or a map of them.
const QUANTITY_FIELDS: [&str; 5] = ["limits", "requests", "overhead", "sizeLimit", "divisor"];

pub fn of_deployment(deployment: &Deployment) -> u64 {
    *deployment.fingerprint.get_or_init(|| of(&deployment.spec.template))
}

pub fn of_set(set: &ReplicaSet) -> u64 {
    *set.fingerprint.get_or_init(|| of(&set.spec.template))
}

/// The value of [`HASH_LABEL`] for the Deployment's template, after so many collisions.
pub fn hash(deployment: &Deployment, collisions: i32) -> String {
    // Without vowels and look-alike digits, it spells no words.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut hasher = FnvHasher::default();
    hasher.write(&collisions.to_le_bytes());
    hasher.write(&of_deployment(deployment).to_le_bytes());
    let base = ALPHABET.len() as u64;
    let quotients = std::iter::successors(Some(hasher.finish()), |rest| Some(rest / base));
    quotients.take(HASH_LENGTH).map(|rest| char::from(ALPHABET[(rest % base) as usize])).collect()
}

pub fn set_name(deployment: &Deployment, collisions: i32) -> String {
    let name = &deployment.meta.name;
    let stem = &name[..name.floor_char_boundary(LONGEST_NAME - HASH_LENGTH - 1)];
    format!("{}-{}", stem.trim_end_matches('.'), hash(deployment, collisions))
}

pub fn without_hash_label(template: &Template) -> Value {
    let mut template = template.to_value();
    if let Some(metadata) = template.get_mut("metadata").and_then(Value::as_object_mut)
        && let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut)
    {
        labels.remove(HASH_LABEL);
        if labels.is_empty() {
            metadata.remove("labels");
        }
    }
    template
}

fn of(template: &Template) -> u64 {
    let (mut hasher, mut template) = (FnvHasher::default(), without_hash_label(template));
    drop_managed_fields(&mut template);
    feed(&mut hasher, &template, false);
    hasher.finish()
}

/// Feeds explicit bytes, since the result is stored and must not vary between builds.
fn feed(hasher: &mut FnvHasher, value: &Value, holds_quantities: bool) {
    match value {
        Value::Object(fields) => {
            // Versions of the apiserver differ in whether they write what is unset. `{}` is set: `emptyDir: {}`.
            let is_unset = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !is_unset(value)).collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            feed_token(hasher, b'{', &fields.len().to_string());
            for (key, value) in fields {
                feed_token(hasher, b':', key);
                feed(hasher, value, holds_quantities || QUANTITY_FIELDS.contains(&key.as_str()));
            }
        }
        Value::Array(items) => {
            feed_token(hasher, b'[', &items.len().to_string());
            items.iter().for_each(|item| feed(hasher, item, false));
        }
        Value::String(text) => match holds_quantities.then(|| text.parse::<Quantity>()) {
            Some(Ok(quantity)) => feed_token(hasher, b'q', &quantity.millis().to_string()),
            _ => feed_token(hasher, b'"', text),
        },
        other => feed_token(hasher, b'#', &other.to_string()),
    }
}

fn feed_token(hasher: &mut FnvHasher, tag: u8, text: &str) {
    hasher.write(&[tag]);
    hasher.write(text.as_bytes());
    // No UTF-8 text holds this byte.
    hasher.write(&[0xff]);
}
