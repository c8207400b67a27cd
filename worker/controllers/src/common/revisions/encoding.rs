//! A revision's data and name. Stock recognises a revision by its bytes, so these must be exactly stock's.

use bulkhead_runtime::go_json;
use serde_json::{Value, json};

/// Leaves room for the hash in a name of at most 253 characters.
const LONGEST_PREFIX: usize = 223;

/// The strategic merge patch that restores a template.
pub fn data_of(mut template: Value) -> Value {
    template["$patch"] = "replace".into();
    json!({"spec": {"template": template}})
}

/// Rounds integers beyond 2^53 to the shortest digits of the nearest float, as Go's untyped decoding does.
pub fn round_through_floats(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(round_through_floats),
        Value::Array(items) => items.iter_mut().for_each(round_through_floats),
        Value::Number(number) => {
            if let Some(rounded) = number.as_f64().and_then(|float| float.to_string().parse().ok()) {
                *number = rounded;
            }
        }
        _ => {}
    }
}

/// FNV-1 (not 1a) of the data and the collision count, in digits that spell no words.
pub fn hash(data: &Value, collisions: i32) -> String {
    let text = format!("{}{collisions}", go_json(data));
    let sum = text.bytes().fold(0x811c_9dc5_u32, |sum, byte| sum.wrapping_mul(0x0100_0193) ^ u32::from(byte));
    sum.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

pub fn name(owner: &str, hash: &str) -> String {
    // No part of a name may start with a dash.
    format!("{}-{hash}", owner[..owner.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_and_names_are_those_that_stock_wrote() {
        let stocks = concat!(
            r#"{"spec":{"template":{"$patch":"replace","metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"#,
            r#""image":"i:1","imagePullPolicy":"IfNotPresent","name":"c","resources":{},"#,
            r#""terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}],"#,
            r#""dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler","#,
            r#""securityContext":{},"terminationGracePeriodSeconds":30}}}}"#,
        );
        let container = json!({
            "name": "c", "image": "i:1", "resources": {}, "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File", "imagePullPolicy": "IfNotPresent",
        });
        let data = data_of(json!({"metadata": {"labels": {"app": "web"}}, "spec": {
            "containers": [container], "restartPolicy": "Always", "terminationGracePeriodSeconds": 30,
            "dnsPolicy": "ClusterFirst", "securityContext": {}, "schedulerName": "default-scheduler",
        }}));
        assert_eq!(go_json(&data), stocks);
        assert_eq!([0, 1].map(|count| name("web", &hash(&data, count))), ["web-88b8c7b96", "web-88b8c7b97"]);
    }

    #[test]
    fn only_integers_that_no_float_holds_are_rounded() {
        let mut value = json!({"a": [30, -1, (1_i64 << 53) + 1, i64::MAX]});
        round_through_floats(&mut value);
        assert_eq!(go_json(&value), r#"{"a":[30,-1,9007199254740992,9223372036854776000]}"#);
    }

    #[test]
    fn a_long_owner_leaves_room_for_the_hash() {
        assert_eq!(name(&"x".repeat(253), "4444444444").len(), 234);
        assert_eq!(name(&format!("{}.y", "x".repeat(222)), "4"), format!("{}-4", "x".repeat(222)));
    }
}
