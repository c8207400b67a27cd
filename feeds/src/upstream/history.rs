//! Whether the cluster's history is still the one that the feeds have followed.
//!
//! After etcd is restored from a backup, a watch that resumes at an old version gets no error. It waits for a
//! version that has yet to come, or goes on from one that now means something else. But a restore breaks every watch.
//! So after a break the newest event that was seen, the *witness*, is looked up at exactly its version. If it is
//! there, so is all that came before it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::{Age, Api, ApiError, Header, Subset};
use crate::collection::Collection;
use crate::kind::Kind;
use crate::version::Version;

const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// After so many refusals to show the witness, listing everything again is the quicker way to be sure.
const MOST_REFUSALS: u32 = 30;

/// A stretch of unbroken history. Versions of different eras cannot be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era(Option<Instant>);

impl Era {
    /// `None` for the one in which this process started.
    pub fn began(self) -> Option<Instant> {
        self.0
    }
}

#[derive(Default)]
pub struct History {
    era: watch::Sender<Era>,
    evidence: Mutex<Evidence>,
    breaks: watch::Sender<u64>,
    /// How many of the breaks have been looked into.
    verified: AtomicU64,
    verifying: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Evidence {
    witness: Option<(Kind, Header)>,
    /// The newest list. If no event has come since, all that can be asked is whether the versions have gone back.
    list: Option<(Kind, Version)>,
}

impl History {
    pub fn era(&self) -> Era {
        *self.era.borrow()
    }

    /// Waits until every break so far has been looked into. Nothing may be written from a cache before then.
    pub async fn verified(&self, api: &Api) -> Era {
        let breaks = *self.breaks.borrow();
        if self.verified.load(Ordering::Acquire) < breaks {
            let _turn = self.verifying.lock().await;
            if self.verified.load(Ordering::Acquire) < breaks {
                self.verify(api).await;
            }
        }
        self.era()
    }

    pub(super) fn eras(&self) -> watch::Receiver<Era> {
        self.era.subscribe()
    }

    pub(super) fn note_event(&self, era: Era, kind: Kind, header: &Header) {
        let witness = &mut self.evidence.lock().witness;
        if witness.as_ref().is_none_or(|(_, older)| older.version < header.version) && era == self.era() {
            *witness = Some((kind, header.clone()));
        }
    }

    pub(super) fn note_list(&self, era: Era, kind: Kind, version: Version) {
        let list = &mut self.evidence.lock().list;
        if list.is_none_or(|(_, older)| older < version) && era == self.era() {
            *list = Some((kind, version));
        }
    }

    /// A watch that the feeds rest on has broken, here or in a relay.
    pub fn note_break(&self) {
        self.breaks.send_modify(|breaks| *breaks += 1);
    }

    /// How many there have been.
    pub fn breaks(&self) -> watch::Receiver<u64> {
        self.breaks.subscribe()
    }

    /// Several feeds may find out at once, and only the first counts.
    pub(super) fn end(&self, era: Era) {
        let mut evidence = self.evidence.lock();
        if self.era() == era {
            tracing::warn!("the cluster may have been restored from a backup; listing everything again");
            *evidence = Evidence::default();
            self.era.send_replace(Era(Some(
                era.0.map_or(Instant::now(), |last| Instant::now().max(last + Duration::from_nanos(1))),
            )));
        }
    }

    async fn verify(&self, api: &Api) {
        let (mut retry, mut refusals) = (RETRY, 0);
        loop {
            let (breaks, era) = (*self.breaks.borrow(), self.era());
            let evidence = self.evidence.lock().clone();
            let is_unbroken = evidence.holds(api).await;
            refusals += u32::from(is_unbroken.as_ref().is_err_and(ApiError::is_refusal));
            match is_unbroken {
                Ok(true) => {}
                // 404 and 410 say that the kind or the version is gone, so there is no telling.
                Err(error) if refusals < MOST_REFUSALS && !matches!(error.code, Some(404 | 410)) => {
                    retry.wait().await;
                    continue;
                }
                Ok(false) | Err(_) => self.end(era),
            }
            return self.verified.store(breaks, Ordering::Release);
        }
    }
}

impl Evidence {
    async fn holds(self, api: &Api) -> Result<bool, ApiError> {
        let witnessed = self.witness.as_ref().map(|(_, header)| header.version);
        if let Some((kind, listed)) = self.list.filter(|(_, listed)| Some(*listed) > witnessed)
            && api.probe(kind).await?.0 < listed
        {
            return Ok(false);
        }
        match self.witness {
            Some((kind, header)) => is_in_history(api, kind, &header).await,
            None => Ok(true),
        }
    }
}

async fn is_in_history(api: &Api, kind: Kind, witness: &Header) -> Result<bool, ApiError> {
    let (newest, version) = look_up(api, kind, witness, Age::Newest).await?;
    if version == Some(witness.version) || newest < witness.version {
        return Ok(version == Some(witness.version));
    }
    Ok(look_up(api, kind, witness, Age::Exactly(witness.version)).await?.1 == Some(witness.version))
}

/// The version of the list, and that of the object if it is in it.
async fn look_up(
    api: &Api,
    kind: Kind,
    object: &Header,
    age: Age,
) -> Result<(Version, Option<Version>), ApiError> {
    let (subset, mut found) = (Subset { namespace: &object.namespace, name: &object.name }, None);
    let listed = api
        .list(Collection::metadata_of(kind), subset, age, |header, _| found = Some(header.version))
        .await?;
    Ok((listed, found))
}
