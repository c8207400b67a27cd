//! How a feed is listed. A small kind takes one consistent list. For a large one the apiserver's time matters, so it is
//! first read from the apiserver's cache, and what is urgent comes before the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, hash_name};
use futures::channel::mpsc::UnboundedSender;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::{Age, Api, ApiError, Encoded, EventType, Header, Object, Subset};
use crate::collection::Collection;
use crate::feed::{Coverage, Input, Listed, Method, Population, is_worth_listing_singly};
use crate::kind::{Kind, Name};
use crate::seam::Demand;
use crate::version::Version;

/// Up to here a kind fits in one page.
const SMALL: usize = 500;
const LISTS_AT_ONCE: usize = 4;

/// A new worker's shards come in several steps, and each would start a long list again.
const NEXT_STEP: Duration = Duration::from_millis(300);

/// About what the urgent lists take. Others that ran beside them would only share the apiserver's time.
const TURN_PER_OBJECT: Duration = Duration::from_micros(120);
const LONGEST_TURN: Duration = Duration::from_secs(15);

/// The most objects that a kind had when it was first listed.
#[derive(Default)]
pub struct LargestKind(AtomicUsize);

impl LargestKind {
    /// How long a list that is not urgent waits.
    pub fn turn(&self) -> Duration {
        let objects = u32::try_from(self.0.load(Ordering::Relaxed)).unwrap_or(u32::MAX);
        (TURN_PER_OBJECT * objects).min(LONGEST_TURN)
    }
}

pub struct Lister {
    pub api: Api,
    pub largest_kind: Arc<LargestKind>,
    pub collection: Collection,
    pub may_start_old: bool,
    pub demand: watch::Receiver<Demand>,
    /// Objects outside these are only counted.
    pub hashes: RangeSet,
    pub inputs: UnboundedSender<Input>,
}

impl Lister {
    pub async fn run(self, method: Method) {
        let listed = match method {
            Method::First if self.may_start_old => self.first().await,
            Method::First | Method::Newest => self.whole(Age::Newest).await,
            Method::AtLeast(version) => self.whole(Age::AtLeast(version)).await,
            Method::Singly(namespaces, version, sent) => {
                match self.singly(&namespaces, Age::Exactly(version)).await {
                    Some(versions) if versions.iter().all(|listed| *listed == version) => {
                        Ok(Listed { version, sent, coverage: Coverage::Asked })
                    }
                    _ => self.whole(Age::Newest).await,
                }
            }
        };
        self.tell(Input::ListEnded(listed));
    }

    async fn first(&self) -> Result<Listed, ApiError> {
        // The count is of the whole kind, since etcd must be read through to apply a field selector.
        let (_, total) = self.api.probe(self.collection.kind).await?;
        if total <= SMALL {
            return self.whole(Age::Newest).await;
        }
        self.largest_kind.0.fetch_max(total, Ordering::Relaxed);
        tokio::time::sleep(NEXT_STEP).await;
        // Decoding it once more for each duty would take several times as long.
        self.tell(Input::ListIsLarge);
        if self.collection.kind.namespaced
            && let Some(head_start) = self.head_start(total).await
        {
            return Ok(head_start);
        }
        self.whole(Age::Any).await
    }

    /// Lists the urgent namespaces one by one, so that the fleet needs each object once before it can work, and not
    /// once for each worker. It cannot stand for the whole list, since objects can outlive their Namespace.
    async fn head_start(&self, total: usize) -> Option<Listed> {
        let (mut names, namespaces) = (Vec::<Name>::new(), Collection::metadata_of(Kind::NAMESPACE));
        self.api
            .list(namespaces, Subset::default(), Age::Any, |header, _| names.push(header.name.clone()))
            .await
            .ok()?;
        let mut demand = self.demand.clone();
        let is_urgent = |demand: &Demand, name: &Name| !demand.urgent.readers_of(hash_name(name)).is_empty();
        let any_is_urgent = demand.wait_for(|demand| names.iter().any(|name| is_urgent(demand, name)));
        drop(tokio::time::timeout(self.largest_kind.turn(), any_is_urgent).await);

        let (each, demand) = (total / names.len().max(1), demand.borrow().clone());
        names.retain(|name| is_urgent(&demand, name) && self.hashes.contains(hash_name(name)));
        // With half as much again, since the whole list must still follow.
        let weighted = names.len() * 3 / 2;
        if !is_worth_listing_singly(weighted, weighted * each, total) {
            return None;
        }
        let version = self.singly(&names, Age::Any).await?.into_iter().min()?;
        let listed = names.iter().map(|name| HashRange::single(hash_name(name))).collect();
        Some(Listed { version, sent: None, coverage: Coverage::HeadStart(listed) })
    }

    async fn whole(&self, age: Age) -> Result<Listed, ApiError> {
        self.tell(Input::ListAgain);
        let (sent, mut population) = ((age == Age::Newest).then(Instant::now), Population::default());
        let visit = |header: &Header, encoded: Encoded<'_>| {
            if self.collection.kind.namespaced {
                population.note(EventType::Added, &header.namespace);
            }
            self.pass_on(header, encoded);
        };
        let version = self.api.list(self.collection, Subset::default(), age, visit).await?;
        Ok(Listed { version, sent, coverage: Coverage::Whole(population) })
    }

    /// The version of each namespace's list. `None` if one fails.
    async fn singly(&self, namespaces: &[Name], age: Age) -> Option<Vec<Version>> {
        let list_one = async |namespace: Name| {
            let subset = Subset { namespace: &namespace, name: "" };
            self.api.list(self.collection, subset, age, |header, encoded| self.pass_on(header, encoded)).await
        };
        let lists: Vec<_> = namespaces.iter().cloned().map(list_one).collect();
        stream::iter(lists).buffer_unordered(LISTS_AT_ONCE).try_collect().await.ok()
    }

    fn pass_on(&self, header: &Header, encoded: Encoded<'_>) {
        if self.hashes.contains(header.hash()) {
            self.tell(Input::Listed(Object::copy_of(header, encoded)));
        }
    }

    fn tell(&self, input: Input) {
        // The receiver is dropped together with the list.
        let _ = self.inputs.unbounded_send(input);
    }
}
