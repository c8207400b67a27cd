//! Live reads, which go to the apiserver whatever the feeds come from. The cache learns from their answers.

use std::sync::Arc;

use bulkhead_feeds::{Age, Api, ApiError, Encoded, Glance, Header, Kind, Name, Query, from_json};
use bytes::Bytes;
use futures::future::join_all;
use tokio::time::Instant;

use super::partition::Partition;
use super::sieve::Sieve;
use super::store::Cache;
use super::table::Listed;
use super::view::CachedView;
use crate::limits::RateLimiter;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Object(Query, Subject),
    List(Query, Sieve),
    Other(Query),
}

/// The object that a live read is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

impl Question {
    pub fn query(&self) -> &Query {
        let (Self::Object(query, _) | Self::List(query, _) | Self::Other(query)) = self;
        query
    }
}

#[derive(Clone)]
pub struct Live {
    pub api: Api,
    pub cache: Arc<Cache>,
}

impl Live {
    pub async fn ask(&self, question: &Question) -> Result<Bytes, ApiError> {
        match question {
            Question::Object(query, subject) => self.read(query, subject).await,
            Question::List(query, sieve) => sieve.list(&self.api, query).await,
            Question::Other(query) => self.api.query(query).await,
        }
    }

    /// Brings one object up to date. Returns whether the apiserver answered for it.
    pub async fn refresh(&self, kind: Kind, namespace: Name, name: Name) -> bool {
        let answer =
            self.read(&Query::object(kind, &namespace, &name), &Subject { kind, namespace, name }).await;
        answer.err().is_none_or(|error| error.is_not_found())
    }

    /// Sees to it that the table is [confirmed](super::table::Table::is_confirmed) `since` then.
    pub async fn confirm(
        &self,
        view: &Arc<CachedView>,
        partition: &Arc<Partition>,
        since: Instant,
        limiter: &RateLimiter,
    ) -> Result<(), ApiError> {
        // Concurrent passes share one list.
        let _turn = view.listing.lock(partition.home.clone()).await;
        let few = partition.tables.read().get(&view.id).and_then(|table| table.few_doubts(since));
        let read_one = async |(namespace, name)| {
            limiter.admit().await;
            self.refresh(view.kind(), namespace, name).await
        };
        if let Some(objects) = few
            && join_all(Vec::from_iter(objects.into_iter().map(read_one)))
                .await
                .into_iter()
                .all(|answered| answered)
        {
            return Ok(());
        }
        limiter.admit().await;
        let (sent, mut listed) = (Instant::now(), Listed::new());
        let keep = |header: &Header, encoded: Encoded<'_>| {
            let key = view.key_of(&header.namespace, &header.name);
            listed.extend(view.source.decode(header, encoded).map(|object| (key.into(), object)));
        };
        let subset = view.subset_for(partition.home.as_ref());
        let version = self.api.list(view.source.collection, subset, Age::Newest, keep).await?;
        self.cache.confirm(view, partition, listed, version, sent);
        Ok(())
    }

    async fn read(
        &self,
        query: &Query,
        Subject { kind, namespace, name }: &Subject,
    ) -> Result<Bytes, ApiError> {
        // Taken first: a 404 says nothing about a successor that is cached while the request is under way.
        let (cached, sent) = (self.cache.newest(*kind, namespace, name), Instant::now());
        let answer = self.api.query(query).await;
        match &answer {
            Ok(json) => self.cache.absorb(*kind, &from_json::<Glance>(json).unwrap_or_default(), json),
            Err(error) if error.is_not_found() => {
                cached.inspect(|cached| self.cache.bury(*kind, namespace, name, &cached.metadata().uid));
            }
            Err(_) => return answer,
        }
        if query.is_for_whole_object() {
            self.cache.settle(*kind, namespace, name, sent);
        }
        answer
    }
}
