//! An object with holes, from which any number of copies are written at the cost of copying bytes.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use bulkhead_protobuf::encode;
use memchr::memmem;
use serde_json::{Value, json};

/// Each hole is filled with as many digits as it is long, which keeps protobuf's lengths right.
pub const COPY: &str = "~copy";
/// The copy's number, modulo the number of groups of nodes.
pub const GROUP: &str = "~grp";
const VERSION: &str = "~version00";
const HOLES: [&str; 3] = [COPY, GROUP, VERSION];

pub const METADATA_KIND: &str = "PartialObjectMetadata";

#[derive(Clone, Copy, Default)]
pub struct Encoding {
    pub is_protobuf: bool,
    pub is_metadata: bool,
}

pub struct Stencil {
    object: Value,
    groups: u32,
    sheets: [OnceLock<Sheet>; 4],
}

struct Sheet {
    bytes: Vec<u8>,
    /// Each one's offset, and which of [`HOLES`] it is.
    holes: Vec<(usize, usize)>,
}

/// One version of one object.
#[derive(Clone)]
pub struct Item {
    stencil: Arc<Stencil>,
    copy: u32,
    pub version: u64,
}

impl Stencil {
    pub fn new(mut object: Value, groups: u32) -> Arc<Self> {
        object["metadata"]["resourceVersion"] = VERSION.into();
        Arc::new(Self { object, groups, sheets: Default::default() })
    }

    /// It gets its version when it is stored.
    pub fn copy(self: &Arc<Self>, copy: u32) -> Item {
        Item { stencil: self.clone(), copy, version: 0 }
    }

    fn sheet(&self, Encoding { is_protobuf, is_metadata }: Encoding) -> &Sheet {
        self.sheets[usize::from(is_protobuf) * 2 + usize::from(is_metadata)].get_or_init(|| {
            let metadata = is_metadata
                .then(|| json!({"kind": METADATA_KIND, "apiVersion": "meta.k8s.io/v1", "metadata": self.object["metadata"]}));
            let object = metadata.as_ref().unwrap_or(&self.object);
            let bytes = match is_protobuf {
                true => encode::message(object["kind"].as_str().unwrap_or_default(), object),
                false => object.to_string().into_bytes(),
            };
            let hole_at = |at: usize| Some((at, HOLES.iter().position(|hole| bytes[at..].starts_with(hole.as_bytes()))?));
            Sheet { holes: memmem::find_iter(&bytes, "~").filter_map(hole_at).collect(), bytes }
        })
    }
}

impl Item {
    /// An object of which there is only one.
    pub fn of(object: Value) -> Self {
        Stencil::new(object, 1).copy(0)
    }

    /// Its namespace and name.
    pub fn key(&self) -> [String; 2] {
        let (copy, group) = (format!("{:05}", self.copy), format!("{:04}", self.copy % self.stencil.groups));
        ["namespace", "name"].map(|field| {
            let text = self.stencil.object["metadata"][field].as_str().unwrap_or_default();
            text.replace(COPY, &copy).replace(GROUP, &group)
        })
    }

    pub fn length(&self, encoding: Encoding) -> usize {
        self.stencil.sheet(encoding).bytes.len()
    }

    pub fn bytes(&self, encoding: Encoding) -> Vec<u8> {
        let Sheet { bytes, holes } = self.stencil.sheet(encoding);
        let (mut bytes, values) =
            (bytes.clone(), [self.copy.into(), (self.copy % self.stencil.groups).into(), self.version]);
        for &(at, hole) in holes {
            let width = HOLES[hole].len();
            // The flags' limits see to it that the number fits.
            let _ = write!(&mut bytes[at..at + width], "{:0width$}", values[hole]);
        }
        bytes
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes(Encoding::default())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_protobuf::Object;

    use super::*;

    #[test]
    fn a_copy_reads_alike_in_both_encodings() {
        let pod = json!({"kind": "Pod", "metadata": {"namespace": "~copy-a", "name": "b~"}, "spec": {"nodeName": "n-~grp"}});
        let item = Item { version: 1_000_000_007, ..Stencil::new(pod, 100).copy(1234) };
        let metadata = json!({"namespace": "01234-a", "name": "b~", "resourceVersion": "1000000007"});
        let mut expected = json!({"metadata": metadata, "spec": {"nodeName": "n-0034"}});
        let bytes = &item.bytes(Encoding { is_protobuf: true, is_metadata: false });
        assert_eq!(Object { kind: "Pod", bytes }.decode::<Value>().unwrap(), expected);
        expected["kind"] = "Pod".into();
        assert_eq!((item.json(), item.key()), (expected, ["01234-a".into(), "b~".into()]));
    }
}
