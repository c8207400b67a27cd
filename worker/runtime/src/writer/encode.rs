//! JSON as Go writes it. The apiserver stores some fields, such as a ControllerRevision's data, as they are sent,
//! and compares them byte for byte with its own encoding on every later patch.

use serde_json::Value;

/// Compact, with keys in byte order and with the characters that are special in HTML or JavaScript escaped.
pub fn go_json(value: &Value) -> String {
    let plain = value.to_string();
    let mut escaped = String::with_capacity(plain.len());
    // In JSON these characters occur only within strings.
    for character in plain.chars() {
        match character {
            '<' => escaped.push_str(r"\u003c"),
            '>' => escaped.push_str(r"\u003e"),
            '&' => escaped.push_str(r"\u0026"),
            '\u{2028}' => escaped.push_str(r"\u2028"),
            '\u{2029}' => escaped.push_str(r"\u2029"),
            other => escaped.push(other),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_sorted_and_text_is_escaped_as_go_does() {
        let value = json!({"b": "<a&b>\u{2028}\u{2029}\u{8}\u{c}\t\u{1}", "a": {}, "Z": "/\u{7f}é"});
        let escaped = r"\u003ca\u0026b\u003e\u2028\u2029\b\f\t\u0001";
        assert_eq!(go_json(&value), format!("{{\"Z\":\"/\u{7f}é\",\"a\":{{}},\"b\":\"{escaped}\"}}"));
    }
}
