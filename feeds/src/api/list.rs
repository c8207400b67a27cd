//! Lists, page by page.

use http_body_util::BodyExt;
use tokio::time::Instant;

use super::client::{Api, Shape, in_time};
use super::error::ApiError;
use super::list_reader::ListReader;
use super::object::Encoded;
use super::query::{Line, Query, Subset};
use super::wire::{Header, PageHeader, is_protobuf};
use crate::collection::{Collection, Detail};
use crate::kind::Kind;
use crate::version::Version;

pub const PAGE_SIZE: &str = "500";

/// Which state a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Newest,
    /// Whatever the apiserver has in its cache, which spares it etcd. It may be far behind.
    Any,
    Exactly(Version),
}

impl Api {
    /// Visits the objects, and returns the list's version.
    pub async fn list(
        &self,
        collection: Collection,
        subset: Subset<'_>,
        age: Age,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<Version, ApiError> {
        let unpaged =
            Query::collection(collection, subset).accepting(self.accept(collection.detail, Shape::List));
        // The apiserver's cache sends a whole kind in one piece, and is asked only for large ones.
        let is_huge = age == Age::Any && subset.namespace.is_empty() && collection.detail != Detail::Metadata;
        let first = unpaged.on(if is_huge { Line::Own } else { Line::Shared }).parameter("limit", PAGE_SIZE);
        let mut query = match age {
            Age::Newest => first.clone(),
            Age::Any => first.clone().parameter("resourceVersion", "0"),
            Age::Exactly(version) => first
                .clone()
                .parameter("resourceVersion", &version.to_string())
                .parameter("resourceVersionMatch", "Exact"),
        };
        let (began, mut objects) = (Instant::now(), 0);
        loop {
            let count = |header: &Header, encoded: Encoded<'_>| {
                objects += 1;
                visit(header, encoded);
            };
            let page = self.read_page(&query, count).await?;
            if page.next.is_empty() {
                let (kind, took) = (collection.kind, began.elapsed());
                tracing::debug!(%kind, namespace = subset.namespace, ?age, objects, ?took, "listed");
                return Ok(page.version);
            }
            query = first.clone().parameter("continue", &page.next);
        }
    }

    /// A kind's newest version, and about how many objects it has: 1 if the apiserver does not say.
    pub(crate) async fn probe(&self, kind: Kind) -> Result<(Version, usize), ApiError> {
        let page = self.read_page(&Query::metadata_list(kind, "").parameter("limit", "1"), |_, _| {}).await?;
        Ok((page.version, page.remaining + 1))
    }

    async fn read_page(
        &self,
        query: &Query,
        mut visit: impl FnMut(&Header, Encoded<'_>),
    ) -> Result<PageHeader, ApiError> {
        let (head, mut body) = self.open_page(query).await?.into_parts();
        let mut reader = ListReader::new(is_protobuf(&head.headers));
        let mut take = |item: Encoded<'_>| item.header().map(|header| visit(&header, item));
        let read = async move {
            while let Some(frame) = body.frame().await {
                if let Some(data) = frame.map_err(|error| ApiError::transport(&error))?.data_ref() {
                    reader.push(data, &mut take).map_err(ApiError::unreadable)?;
                    // The visitor may have queued the objects for this very task, and they must not pile up.
                    tokio::task::yield_now().await;
                }
            }
            reader.finish(take).map_err(ApiError::unreadable)
        };
        in_time(read).await
    }
}
