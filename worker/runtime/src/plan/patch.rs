//! JSON merge patches (RFC 7386).

use serde::Serialize;
use serde_json::{Map, Value, json};

/// The patch that turns `old` into `new`, or `None` if they are alike. It names only what differs, so fields
/// that neither side knows stay as they are. Lists are replaced whole.
pub fn merge_patch<T: Serialize + ?Sized>(old: &T, new: &T) -> Option<Value> {
    difference(&json!(old), json!(new))
}

fn difference(old: &Value, new: Value) -> Option<Value> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let removed = old.iter().filter(|(key, value)| !value.is_null() && !new.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
            for (key, value) in new {
                patch.extend(
                    difference(old.get(&key).unwrap_or(&Value::Null), value).map(|change| (key, change)),
                );
            }
            (!patch.is_empty()).then_some(Value::Object(patch))
        }
        (old, new) => (*old != new).then_some(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_differences_are_named() {
        let old =
            json!({"same": 1, "gone": 2, "list": [1, 2], "inner": {"same": 1, "changed": 1}, "unset": null});
        let new = json!({"same": 1, "added": {}, "list": [1], "inner": {"same": 1, "changed": 2}});
        let patch = json!({"gone": null, "added": {}, "list": [1], "inner": {"changed": 2}});
        assert_eq!(merge_patch(&old, &new), Some(patch));
        assert_eq!(merge_patch(&old, &old), None);
    }
}
