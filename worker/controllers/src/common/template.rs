//! Templates, kept as the apiserver's own JSON so that fields unknown to us reach what is made from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_runtime::{Kind, Labels, Name, NewName, OwnerRef, View, Write};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The one part of a template that the apiserver stores unparsed, so it may hold any JSON. No pod gets it.
const MANAGED_FIELDS: &str = "managedFields";

/// The most objects on the way to a template's [`MANAGED_FIELDS`], as in `{"spec": {"template": {"metadata": {`.
const DEEPEST_METADATA: usize = 4;

/// A pod template, or any other that has `metadata` and `spec`. Clones share their text.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct Template(Arc<RawValue>);

impl From<Box<RawValue>> for Template {
    fn from(text: Box<RawValue>) -> Self {
        Self(text.into())
    }
}

impl Default for Template {
    fn default() -> Self {
        Box::<RawValue>::default().into()
    }
}

impl Template {
    pub fn to_value(&self) -> Value {
        parse(&self.0).unwrap_or_default()
    }

    /// Decodes the parts that `T` names. The apiserver has validated the template, so a part that does not fit
    /// can only be an absent one.
    pub fn read<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(self.0.get()).or_else(|_| T::deserialize(self.to_value())).unwrap_or_default()
    }

    pub fn labels(&self) -> Labels {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Labelled,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Labelled {
            labels: Labels,
        }
        self.read::<Head>().metadata.labels
    }

    /// Creates an object from the template and what `finish` adds. A batch of these holds no copy of the
    /// template, whose size a tenant chooses: each body is built when it is sent.
    pub fn create(
        &self,
        kind: Kind,
        namespace: &str,
        name: NewName,
        finish: impl Fn(&mut Draft) + Send + Sync + 'static,
    ) -> Write {
        let (fixed, prefix) = match &name {
            NewName::Fixed(name) => (name.to_string(), String::new()),
            NewName::Prefixed(prefix) => (String::new(), prefix.to_string()),
        };
        let template = self.clone();
        Write::create_lazily(kind, namespace, name, move || {
            let mut draft: Draft = template.read();
            draft.metadata.name.clone_from(&fixed);
            draft.metadata.generate_name.clone_from(&prefix);
            finish(&mut draft);
            let mut body = json!({"metadata": draft.metadata});
            body["spec"] = draft.spec;
            body
        })
    }

    /// Like [`Self::create`], for an object that `owner` controls.
    pub fn create_for<O: View>(
        &self,
        owner: &O,
        kind: Kind,
        name: NewName,
        finish: impl Fn(&mut Draft) + Send + Sync + 'static,
    ) -> Write {
        let controller = OwnerRef::controller(owner);
        self.create(kind, &owner.meta().namespace, name, move |draft| {
            draft.metadata.owner_references = vec![controller.clone()];
            finish(draft);
        })
    }
}

/// Parses a template, or a patch that holds one. Managed fields that no [`Value`] can hold are left out.
pub fn parse(text: &RawValue) -> Option<Value> {
    parse_within(text, DEEPEST_METADATA)
}

fn parse_within(text: &RawValue, depth: usize) -> Option<Value> {
    if let Ok(value) = serde_json::from_str(text.get()) {
        return Some(value);
    }
    let depth = depth.checked_sub(1)?;
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(text.get()).ok()?;
    fields.remove(MANAGED_FIELDS);
    fields.into_iter().map(|(name, field)| Some((name, parse_within(field, depth)?))).collect()
}

/// For comparing pod templates. Managed fields make no difference to pods, and a copy may have lost them.
pub fn drop_managed_fields(template: &mut Value) {
    if let Some(metadata) = template.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove(MANAGED_FIELDS);
    }
}

/// An object to be created.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    pub metadata: DraftMeta,
    pub spec: Value,
}

/// Of a template's metadata, only labels, annotations and finalizers pass to the new object by themselves.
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

#[cfg(test)]
pub mod tests {
    use super::*;
    use bulkhead_views::testing::{Edit, pod_template};

    /// The text of `object`, with its string `"ODD"` replaced by each kind of managed fields that no [`Value`] holds.
    pub fn with_odd_fields(object: &Value) -> impl Iterator<Item = String> {
        let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(200), "}".repeat(200));
        let oddities = [deep, r#"{"f:a":1e999}"#.to_owned(), r#"{"f:\ud800":{}}"#.to_owned()];
        let text = object.to_string();
        oddities.into_iter().map(move |odd| text.replace(r#""ODD""#, &format!(r#"[{{"fieldsV1":{odd}}}]"#)))
    }

    #[test]
    fn odd_managed_fields_cost_a_template_nothing_else() {
        let odd = json!({"metadata": {"managedFields": "ODD"}});
        let job = |pods: Value| json!({"metadata": {"labels": {"a": "b"}}, "spec": {"template": pods}});
        for text in with_odd_fields(&job(pod_template("web").with(odd.clone())).with(odd)) {
            let template: Template = serde_json::from_str(&text).unwrap();
            assert_eq!(template.to_value(), job(pod_template("web")));
            assert_eq!(json!(template.read::<Draft>()), job(pod_template("web")));
        }
    }

    #[test]
    fn ordinary_managed_fields_stay_in_a_copy() {
        let given = pod_template("web").with(json!({"metadata": {"managedFields": [{"manager": "me"}]}}));
        assert_eq!(serde_json::from_str::<Template>(&given.to_string()).unwrap().to_value(), given);
    }
}
