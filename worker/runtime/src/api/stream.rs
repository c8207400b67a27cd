//! Lists and watches. Every one of them is built here, with its selectors.

use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use http_body_util::BodyExt;

use super::list_reader::ListReader;
use super::wire::{Encoded, Header, PageHeader};
use super::{Api, ApiError, JSON, METADATA, METADATA_LIST, Query, Watch, in_time, is_protobuf};
use crate::object::{Kind, Version};

pub(super) const PAGE_SIZE: &str = "500";

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf,application/json";
const PROTOBUF_METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const PROTOBUF_METADATA_LIST: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
    application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The apiserver tests every object against every range, and the selector must fit in a URL.
const MOST_RANGES: usize = 32;

/// Some of the objects of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    pub kind: Kind,
    pub field_selector: Option<&'static str>,
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Metadata,
    /// Those that [`bulkhead_protobuf`] has numbers for.
    KnownFields,
    AllFields,
}

/// Which state a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Newest,
    /// Whatever the apiserver has in its cache, which spares it etcd. It may be far behind.
    Any,
    /// From that cache too, but not behind this version.
    AtLeast(Version),
    Exactly(Version),
}

#[derive(Clone, Copy, Debug)]
pub enum Subset<'a> {
    All,
    /// At least the namespaces whose hashes these are. Only an apiserver with `ShardedListAndWatch` leaves the
    /// others out, so the caller still has to.
    Hashes(&'a RangeSet),
    InNamespace(&'a str),
    Named(&'a str),
}

impl Collection {
    fn query(&self, subset: Subset<'_>) -> Query {
        let (namespace, name) = match subset {
            Subset::All | Subset::Hashes(_) => ("", None),
            Subset::InNamespace(namespace) => (namespace, None),
            Subset::Named(name) => ("", Some(format!("metadata.name={name}"))),
        };
        let mut query = Query::get(self.kind.collection_path(namespace));
        if let Subset::Hashes(ranges) = subset
            && (1..=MOST_RANGES).contains(&ranges.iter().count())
        {
            query = query.parameter("shardSelector", &shard_selector(ranges));
        }
        let fields: Vec<&str> = self.field_selector.into_iter().chain(name.as_deref()).collect();
        if fields.is_empty() { query } else { query.parameter("fieldSelector", &fields.join(",")) }
    }
}

/// Its ranges exclude their ends, so the last possible one ends at 2^64.
fn shard_selector(ranges: &RangeSet) -> String {
    let terms = ranges.iter().map(|range| {
        let (start, end) = (range.first(), u128::from(range.last()) + 1);
        format!("shardRange(object.metadata.namespace, '0x{start:016x}', '0x{end:016x}')")
    });
    terms.collect::<Vec<_>>().join(" || ")
}

impl Api {
    /// Lists the objects, and returns the header of the last page.
    pub async fn list(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        age: Age,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<PageHeader, ApiError> {
        let accept = self.accept(collection, [METADATA_LIST, PROTOBUF_METADATA_LIST]);
        let unpaged = collection.query(subset).accepting(accept);
        let first = unpaged.clone().parameter("limit", PAGE_SIZE);
        let at = |query: Query, version: Version, rule| {
            query.parameter("resourceVersion", &version.to_string()).parameter("resourceVersionMatch", rule)
        };
        let mut query = match age {
            Age::Newest => first.clone(),
            Age::Any => first.clone().parameter("resourceVersion", "0"),
            // Later pages would be read from etcd.
            Age::AtLeast(version) => at(unpaged, version, "NotOlderThan"),
            Age::Exactly(version) => at(first.clone(), version, "Exact"),
        };
        loop {
            let page = in_time(self.read_page(&query, &mut visit)).await?;
            if page.next.is_empty() {
                return Ok(page);
            }
            query = first.clone().parameter("continue", &page.next);
        }
    }

    /// About how many objects a kind has, or 1 if the apiserver does not say.
    pub async fn count(&self, kind: Kind) -> Result<usize, ApiError> {
        let query = Query::metadata_list(kind, "").parameter("limit", "1");
        Ok(in_time(self.read_page(&query, |_, _| {})).await?.remaining + 1)
    }

    async fn read_page(
        &self,
        query: &Query,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<PageHeader, ApiError> {
        let (head, mut body) = self.open(query.request()?).await?.into_parts();
        let mut reader = ListReader::new(is_protobuf(&head.headers));
        let mut take = |item: Encoded<'_>| item.header().map(|header| visit(&header, item));
        while let Some(frame) = body.frame().await {
            if let Some(data) = frame.map_err(|error| ApiError::transport(&error))?.data_ref() {
                reader.push(data, &mut take).map_err(ApiError::unreadable)?;
            }
        }
        reader.finish(take).map_err(ApiError::unreadable)
    }

    pub async fn watch(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        after: Version,
    ) -> Result<Watch, ApiError> {
        let query = collection
            .query(subset)
            .accepting(self.accept(collection, [METADATA, PROTOBUF_METADATA]))
            .parameter("watch", "true")
            .parameter("allowWatchBookmarks", "true")
            .parameter("resourceVersion", &after.to_string());
        // Bare metadata serves heartbeats, quota and the garbage collector, none of which is in a hurry.
        let nap = Duration::from_millis(if collection.detail == Detail::Metadata { 400 } else { 40 });
        Ok(Watch::new(in_time(self.open(query.request()?)).await?, self.metrics.watch_bytes.clone(), nap))
    }

    /// JSON is always acceptable, since an aggregated API or a proxy may speak nothing else.
    fn accept(
        &self,
        collection: Collection,
        [metadata, protobuf_metadata]: [&'static str; 2],
    ) -> &'static str {
        match collection.detail {
            Detail::Metadata if self.protobuf => protobuf_metadata,
            Detail::Metadata => metadata,
            Detail::KnownFields if self.protobuf => PROTOBUF,
            Detail::KnownFields | Detail::AllFields => JSON,
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::HashRange;

    use super::*;

    #[test]
    fn a_shard_selector_has_half_open_ranges() {
        let ranges = [(0, 0xff), (1 << 63, u64::MAX)]
            .into_iter()
            .filter_map(|(first, last)| HashRange::new(first, last));
        assert_eq!(
            shard_selector(&ranges.collect()),
            "shardRange(object.metadata.namespace, '0x0000000000000000', '0x0000000000000100') || \
             shardRange(object.metadata.namespace, '0x8000000000000000', '0x10000000000000000')"
        );
    }
}
