//! Templates, kept as the apiserver's own JSON so that fields unknown to us reach what is made from them.

use bulkhead_runtime::{Labels, Name, OwnerRef, View};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A pod template, or any other that has `metadata` and `spec`.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Template(Box<RawValue>);

impl Template {
    pub fn to_value(&self) -> Value {
        self.read()
    }

    /// Decodes the parts that `T` names. The apiserver has validated the template, so a part that does not fit
    /// can only be an absent one.
    pub fn read<T: for<'de> Deserialize<'de> + Default>(&self) -> T {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }

    pub fn labels(&self) -> Labels {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: DraftMeta,
        }
        self.read::<Head>().metadata.labels
    }

    /// A new object that `owner` controls, named after it.
    pub fn draft_for<O: View>(&self, owner: &O) -> Draft {
        let mut draft: Draft = self.read();
        draft.metadata.generate_name = format!("{}-", owner.meta().name);
        draft.metadata.owner_references = vec![OwnerRef::controller(owner)];
        draft
    }
}

/// An object to be created.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    pub metadata: DraftMeta,
    pub spec: Value,
}

/// Of a template's metadata, only labels, annotations and finalizers pass to the new object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DraftMeta {
    #[serde(skip_deserializing, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_deserializing, skip_serializing_if = "String::is_empty")]
    pub generate_name: String,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<Name>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerRef>,
}
