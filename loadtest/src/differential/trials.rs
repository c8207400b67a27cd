//! Has both engines play scripts, each on a fresh cluster in its turn, unless there is a record already.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result};
use bulkhead_testbed::{Binaries, FleetOptions};

use super::catalog::Catalog;
use super::compare::{Difference, differences};
use super::digest::Digest;
use super::performance::Play;
use super::record::{Record, Shelf};
use super::script::{Script, Step};
use super::stage::Stage;
use crate::arena::Contender;
use crate::report::progress;

pub struct Trials<'a> {
    catalog: &'a Catalog,
    dir: &'a Path,
    at_once: usize,
    fleet: FleetOptions,
    /// Stock's, then Bulkhead's.
    sides: [Side; 2],
}

struct Side {
    contender: Contender,
    shelf: Shelf,
}

/// What came of one script.
pub struct Trial {
    pub differences: Vec<Difference>,
    /// The first take under stock, and under Bulkhead.
    pub records: [Record; 2],
}

impl<'a> Trials<'a> {
    pub async fn new(
        catalog: &'a Catalog,
        dir: &'a Path,
        records: &Path,
        fleet: FleetOptions,
        at_once: usize,
    ) -> Result<Self> {
        let side = |contender: Contender, program: &Path| {
            let file = program.metadata().with_context(|| format!("cannot read {}", program.display()))?;
            let build = hash((file.len(), file.modified()?));
            let shelf = Shelf(records.join(format!("{}-{build}", contender.name())));
            anyhow::Ok(Side { contender, shelf })
        };
        let stock = side(Contender::TunedStock, &Binaries::find().await?.controller_manager)?;
        let bulkhead = side(Contender::Bulkhead, &fleet.binary)?;
        Ok(Self { catalog, dir, at_once, fleet, sides: [stock, bulkhead] })
    }

    /// Compares the first `takes` plays of each script.
    pub async fn run(&self, scripts: &[&Script], takes: usize) -> Result<Vec<Trial>> {
        let ids = scripts.iter().map(|script| self.ids(script, takes)).collect::<Result<Vec<_>>>()?;
        let plays: BTreeMap<&String, &Script> = ids
            .iter()
            .zip(scripts)
            .flat_map(|(ids, script)| ids.iter().map(move |id| (id, *script)))
            .collect();
        for side in &self.sides {
            let missing = plays.iter().filter(|(id, _)| !side.shelf.has(id));
            let missing = missing.map(|(id, script)| (*script, id.to_string())).collect();
            self.perform(side, missing).await.with_context(|| format!("under {}", side.contender.name()))?;
        }
        ids.iter().map(|ids| self.judge(ids)).collect()
    }

    /// A namespace for each take, whose name follows from all that is sent to the apiserver.
    fn ids(&self, script: &Script, takes: usize) -> Result<Vec<String>> {
        let mut content = script.to_string();
        for step in &script.0 {
            if let Step::Create { object, with } = step {
                content += &self.catalog.manifest(object, with)?.to_string();
            }
        }
        Ok((0..takes).map(|take| format!("p{}t{take}", hash(&content))).collect())
    }

    async fn perform(&self, side: &Side, mut plays: Vec<Play<'_>>) -> Result<()> {
        if plays.is_empty() {
            return Ok(());
        }
        // Long plays go first, so that the round does not wait for one that began last.
        plays.sort_by_key(|(script, _)| std::cmp::Reverse(script.outage().0));
        let bar = progress(side.contender, "plays", plays.len())?;
        let stage = Stage::set_up(
            &self.dir.join(side.contender.name()),
            self.catalog,
            side.contender,
            self.fleet.clone(),
        )
        .await?;
        let keep = |record: Record| {
            bar.inc(1);
            side.shelf.write(&record)
        };
        stage.perform(&plays, self.at_once, keep).await
    }

    fn judge(&self, ids: &[String]) -> Result<Trial> {
        let read = |side: &Side| {
            let records = ids.iter().map(|id| side.shelf.read(id)).collect::<Result<Vec<_>>>()?;
            let digests: Vec<_> = records.iter().map(Digest::of).collect();
            anyhow::Ok((records.into_iter().next().context("there is no take")?, digests))
        };
        let (stock, bulkhead) = (read(&self.sides[0])?, read(&self.sides[1])?);
        Ok(Trial { differences: differences(&stock.1, &bulkhead.1), records: [stock.0, bulkhead.0] })
    }
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:012x}", hasher.finish() >> 16)
}
