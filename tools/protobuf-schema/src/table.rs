//! Joins the messages with their JSON names, in the format of `schema.txt`.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};

use crate::go::{Json, Tags};
use crate::proto::{Field, Form, Messages};

const WIDTH: usize = 116;

/// Each kind is followed by the messages that it holds, depth first.
pub fn render(kinds: &[&str], messages: &Messages, tags: &Tags) -> Result<String> {
    let mut table = String::new();
    let mut pending: Vec<&str> = kinds.iter().rev().copied().collect();
    let mut done = HashSet::new();
    while let Some(message) = pending.pop() {
        if !done.insert(message) {
            continue;
        }
        let fields =
            messages.get(message).with_context(|| format!("{message} is no message, and no known scalar"))?;
        let mut words = BTreeMap::new();
        for field in fields.iter().rev().filter(|field| field.of != "ManagedFieldsEntry") {
            let json = tags.get(&(message.to_owned(), field.number));
            let json = json.with_context(|| format!("field {} of {message} has no Go tags", field.number))?;
            words.insert(field.number, describe(field, json));
            if scalar(&field.of).is_none() {
                pending.push(&field.of);
            }
        }
        table += &wrap(message, words.into_values());
    }
    Ok(table)
}

/// The types that are one value in JSON.
fn scalar(of: &str) -> Option<&'static str> {
    match of {
        "string" => Some("text"),
        "int32" | "int64" => Some("int"),
        "bool" => Some("bool"),
        "Time" => Some("time"),
        "Quantity" => Some("quantity"),
        "IntOrString" => Some("intOrText"),
        _ => None,
    }
}

fn describe(field: &Field, json: &Json) -> String {
    let of = scalar(&field.of).unwrap_or(&field.of);
    let shape = match field.form {
        Form::List => format!("[{of}]"),
        Form::Map => format!("{{{of}}}"),
        Form::One if json.omits_zero && matches!(of, "text" | "int" | "bool") => format!("{of}?"),
        Form::One => of.to_owned(),
    };
    format!("{}:{}:{shape}", field.number, json.name.as_deref().unwrap_or("..."))
}

fn wrap(first: &str, words: impl Iterator<Item = String>) -> String {
    let (mut text, mut line) = (String::new(), first.to_owned());
    for word in words {
        if line.len() + 1 + word.len() > WIDTH {
            text += &(line + "\n");
            line = " ".to_owned();
        }
        line += &format!(" {word}");
    }
    text + &line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{go, proto};

    const PROTO: &str = "
        message Box {
          // optional string retired = 9;
          optional string old_name = 3;
          optional int64 size = 1;
          optional Lid lid = 2;
        }
        message Lid {
          map<string, .some.package.Quantity> limits = 1;
          repeated bool flags = 2;
        }
        message Unused {
          optional bytes raw = 1;
        }";
    const GO: &str = r#"
        type Box struct {
            Name string `json:"name,omitempty" protobuf:"bytes,3,opt,name=old_name"`
            Size *int64 `json:"size,omitempty" protobuf:"varint,1,opt,name=size"`
            Lid `json:",inline" protobuf:"bytes,2,opt,name=lid"`
        }
        type Lid struct {
            Limits Limits `protobuf:"bytes,1,rep,name=limits" json:"limits,omitempty"`
            Flags []bool `json:"flags" protobuf:"varint,2,rep,name=flags"`
        }
        type Unused struct {
            Raw []byte `json:"raw" protobuf:"bytes,1,opt,name=raw"`
        }"#;

    fn rendered(kind: &str, go: &str) -> Result<String> {
        render(&[kind], &proto::parse(PROTO)?, &go::parse(go))
    }

    #[test]
    fn numbers_and_types_come_from_protobuf_and_spelling_from_the_tags() {
        let expected = "Box 1:size:int 2:...:Lid 3:name:text?\nLid 1:limits:{quantity} 2:flags:[bool]\n";
        assert_eq!(rendered("Box", GO).unwrap(), expected);
    }

    #[test]
    fn what_cannot_be_described_is_an_error() {
        assert_eq!(
            rendered("Unused", GO).unwrap_err().to_string(),
            "bytes is no message, and no known scalar"
        );
        assert_eq!(rendered("Lid", "").unwrap_err().to_string(), "field 2 of Lid has no Go tags");
    }
}
