//! Prints `worker/protobuf/src/schema.txt`, given checkouts of one release of github.com/kubernetes/api and
//! github.com/kubernetes/apimachinery:
//!
//! ```text
//! cargo run -p protobuf-schema -- API APIMACHINERY > worker/protobuf/src/schema.txt
//! ```

mod go;
mod proto;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// The kinds that are read as protobuf. Whatever they hold follows.
const KINDS: [&str; 4] = ["Pod", "Node", "PartialObjectMetadata", "Status"];

const HEADER: &str = "\
# The field numbers and JSON names of the Kubernetes API's messages, for the kinds that are read as protobuf.
# Written by tools/protobuf-schema. The scenario `protobuf::every_field_reads_as_in_json` checks it against a real apiserver.
#
# A message is its name and then its fields, as number:name:type. An indented line continues the one above.
#   types  text, int, bool, time, quantity, intOrText or a message; [T] is a list, {T} a map from text
#   T?     JSON leaves the field out when it is empty, zero or false
#   ...    JSON has the fields of this message among those of the outer one
# managedFields is left out on purpose.
";

fn read(file: &Path) -> Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

fn main() -> Result<()> {
    let checkouts: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [api, apimachinery] = &checkouts[..] else { bail!("usage: protobuf-schema API APIMACHINERY") };
    let (mut messages, mut tags) = (proto::Messages::new(), go::Tags::new());
    for package in [api.join("core/v1"), apimachinery.join("pkg/apis/meta/v1")] {
        messages.extend(proto::parse(&read(&package.join("generated.proto"))?)?);
        tags.extend(go::parse(&read(&package.join("types.go"))?));
    }
    print!("{HEADER}{}", table::render(&KINDS, &messages, &tags)?);
    Ok(())
}
