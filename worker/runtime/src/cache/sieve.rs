//! Live lists of metadata that bypass the cache. They are sifted page by page, so only what was asked for is kept.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_feeds::{Api, ApiError, PAGE_SIZE, Query, Version};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::object::{OwnerRef, Uid, null_as_default};

/// Which objects of a list are wanted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sieve {
    All,
    OwnedByAnyOf(BTreeSet<Uid>),
}

#[derive(Deserialize)]
struct Item<M> {
    metadata: M,
}

#[derive(Deserialize)]
struct Owned {
    #[serde(rename = "ownerReferences", default, deserialize_with = "null_as_default")]
    owners: Vec<OwnerRef>,
}

/// Without a version, which some aggregated APIs leave out.
#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: Cursor,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
struct Cursor {
    #[serde(rename = "continue", default)]
    next: String,
}

impl Sieve {
    /// The metadata of an object that is wanted, without its bulky parts.
    pub(crate) fn sift(&self, object: &str) -> serde_json::Result<Option<Value>> {
        if let Self::OwnedByAnyOf(wanted) = self {
            let Item { metadata: Owned { owners } } = serde_json::from_str(object)?;
            if !owners.iter().any(|owner| wanted.contains(&owner.uid)) {
                return Ok(None);
            }
        }
        // The bulky parts stay unparsed: they may be nested deeper, or hold larger numbers, than a `Value` can.
        let Item::<BTreeMap<String, &RawValue>> { mut metadata } = serde_json::from_str(object)?;
        metadata.retain(|field, value| match field.as_str() {
            "managedFields" | "annotations" | "labels" => false,
            "resourceVersion" => serde_json::from_str::<Version>(value.get()).is_ok(),
            _ => true,
        });
        serde_json::to_value(metadata).map(Some)
    }

    /// Reads every page, and returns what passes the sieve as one JSON array.
    pub(super) async fn list(&self, api: &Api, list: &Query) -> Result<Bytes, ApiError> {
        let first = list.clone().parameter("limit", PAGE_SIZE);
        let (mut query, mut kept) = (first.clone(), Vec::new());
        loop {
            let body = api.page(&query).await?;
            let body = String::from_utf8_lossy(&body);
            let page: Page<'_> = serde_json::from_str(&body).map_err(ApiError::unreadable)?;
            for item in page.items.into_iter().flatten() {
                let metadata = self.sift(item.get()).map_err(ApiError::unreadable)?;
                kept.extend(metadata.map(|metadata| metadata.to_string()));
            }
            if page.metadata.next.is_empty() {
                return Ok(format!("[{}]", kept.join(",")).into());
            }
            query = first.clone().parameter("continue", &page.metadata.next);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_slim_metadata_of_wanted_objects_is_kept() {
        let owners = json!([{"uid": "a"}]);
        let object =
            json!({"metadata": {"ownerReferences": owners, "resourceVersion": "x1", "managedFields": []}});
        let sift = |uid: &str| Sieve::OwnedByAnyOf([uid.into()].into()).sift(&object.to_string()).unwrap();
        assert_eq!(sift("a"), Some(json!({"ownerReferences": owners})));
        assert_eq!(sift("b"), None);
    }

    #[test]
    fn depth_and_huge_numbers_do_not_fail_an_object() {
        let odd = format!("{}1e999{}", "[".repeat(200), "]".repeat(200));
        let object = format!(r#"{{"metadata":{{"name":"a","managedFields":{odd}}},"spec":{odd}}}"#);
        assert_eq!(Sieve::All.sift(&object).unwrap(), Some(json!({"name": "a"})));
    }
}
