//! Checks what a view says that it does not read.

use bulkhead_protobuf::Omissions;
use serde_json::json;

use crate::object::View;

/// Fails if a relay could leave out a field that `T` reads. Each is tried with a value that fits no field.
pub fn assert_skips_unread<T: View>() {
    let unread = T::UNREAD.join(";");
    assert!(Omissions::paths(&unread).next().is_some(), "it names no field");
    for path in Omissions::paths(&unread) {
        let mut object =
            path.iter().rev().fold(json!(0.5), |mut value, name| match name.strip_suffix("[]") {
                Some(list) => {
                    value["name"] = "any".into();
                    json!({list: [value]})
                }
                None => json!({*name: value}),
            });
        object["metadata"] = json!({});
        assert!(serde_json::from_str::<T>(&object.to_string()).is_ok(), "it reads {}", path.join("."));
    }
}
