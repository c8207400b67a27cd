//! Reads the fleet's etcd ten times a second, past every faulty link: whose lease exists, and the shard table.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_model::shard::{Shard, Space, hash_name};
use bulkhead_testbed::Etcd;
use etcd_client::{Client, GetOptions, KeyValue};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const PREFIX: &str = "/bulkhead/v1/";
const READ_EVERY: Duration = Duration::from_millis(100);
const READ_PATIENCE: Duration = Duration::from_millis(500);

/// One linearizable read: it was all true at some moment between `asked` and `answered`.
pub struct Reading {
    pub asked: Timestamp,
    pub answered: Timestamp,
    /// The incarnations whose etcd lease exists.
    pub leased: BTreeSet<String>,
    pub grants: Vec<Grant>,
}

pub struct Grant {
    pub shard: Shard,
    /// An incarnation.
    pub owner: Option<String>,
    /// Rises with every grant.
    pub epoch: u64,
}

impl Reading {
    pub fn grant_of(&self, space: Space, name: &str) -> Option<&Grant> {
        let hash = hash_name(name);
        self.grants.iter().find(|grant| grant.shard.space() == space && grant.shard.range().contains(hash))
    }
}

pub struct Ledger {
    stop: CancellationToken,
    readings: AbortOnDropHandle<Result<Vec<Reading>>>,
}

impl Ledger {
    pub async fn start(etcd: &Etcd) -> Result<Self> {
        let mut members = Vec::new();
        for url in etcd.urls() {
            members.push(Client::connect([url], None).await?);
        }
        let stop = CancellationToken::new();
        let readings = AbortOnDropHandle::new(tokio::spawn(keep_reading(members, stop.clone())));
        Ok(Self { stop, readings })
    }

    /// The readings, oldest first.
    pub async fn finish(self) -> Result<Vec<Reading>> {
        self.stop.cancel();
        self.readings.await?.context("cannot read the fleet's etcd")
    }
}

async fn keep_reading(mut members: Vec<Client>, stop: CancellationToken) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    while !stop.is_cancelled() {
        let asked = Timestamp::now();
        match timeout(READ_PATIENCE, members[0].get(PREFIX, Some(GetOptions::new().with_prefix()))).await {
            Ok(Ok(reply)) => readings.push(parse(asked, Timestamp::now(), reply.kvs())?),
            _ => members.rotate_left(1),
        }
        sleep(READ_EVERY).await;
    }
    Ok(readings)
}

/// A row of the stored table. The owner is the revision that created its member's key.
#[derive(Deserialize)]
struct Row(Shard, Option<i64>, u64, IgnoredAny, IgnoredAny, IgnoredAny, IgnoredAny, IgnoredAny, IgnoredAny);

fn parse(asked: Timestamp, answered: Timestamp, keys: &[KeyValue]) -> Result<Reading> {
    let (mut leased, mut members, mut rows) = (BTreeSet::new(), HashMap::new(), Vec::new());
    for entry in keys {
        match entry.key_str()?.trim_start_matches(PREFIX).split_once('/') {
            Some(("reports", incarnation)) if entry.lease() != 0 => {
                leased.insert(incarnation.to_owned());
            }
            Some(("members", incarnation)) => {
                members.insert(entry.create_revision(), incarnation);
            }
            Some(("table", part)) if part.starts_with("rows/") => {
                rows.extend(serde_json::from_slice::<Vec<Row>>(entry.value())?);
            }
            _ => {}
        }
    }
    let grant = |Row(shard, owner, epoch, ..)| {
        let owner =
            owner.map(|id| members.get(&id).with_context(|| format!("{shard} has the unknown owner {id}")));
        Ok(Grant { owner: owner.transpose()?.map(|&id| id.to_owned()), shard, epoch })
    };
    Ok(Reading { asked, answered, leased, grants: rows.into_iter().map(grant).collect::<Result<_>>()? })
}
