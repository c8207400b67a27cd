//! The same seeded changes under both engines must leave the same objects, after every step.

mod changes;
mod digest;

use futures::future::try_join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::digest::Digest;
use crate::harness::*;

const STEPS: usize = 10;

pub fn scenarios() -> Vec<Scenario> {
    vec![own_cluster(random_changes_settle_alike_under_both_engines)]
}

/// Each seed has a namespace. `DIFFERENTIAL_SEEDS=5,6,7` tries others.
fn seeds() -> Result<Vec<u64>> {
    let list = std::env::var("DIFFERENTIAL_SEEDS").unwrap_or("1,2,3,4".into());
    list.split(',').map(|seed| seed.parse().context("DIFFERENTIAL_SEEDS")).collect()
}

async fn random_changes_settle_alike_under_both_engines(lab: &Lab) -> Result<()> {
    let (cluster, seeds) = (&lab.cluster(lab.cluster_options()).await?, seeds()?);
    let stock = Stock::start(cluster, StockOptions::default()).await?;
    let record = async |seed: &u64| {
        let cx = &lab.cx(cluster, None, &format!("stock-{seed}")).await?;
        play(cx, *seed, async |_| at_rest(cx).await).await
    };
    let expected = try_join_all(seeds.iter().map(record)).await?;
    stock.process.terminate().await?;

    let fleet = Fleet::start(cluster, lab.fleet_options()).await?;
    let compare = async |(seed, expected): (&u64, &Vec<Digest>)| {
        let cx = &lab.cx(cluster, None, &format!("ours-{seed}")).await?;
        let matches = async |step: usize| {
            eventually("the objects are as under stock", async || {
                expected[step].require(&Digest::take(cx).await?)
            })
            .await
        };
        play(cx, *seed, matches).await?;
        expected[STEPS].require(&at_rest(cx).await?)
    };
    try_join_all(seeds.iter().zip(&expected).map(compare)).await?;
    fleet.check()
}

/// Calls `look` after the set-up and after each change.
async fn play<T>(cx: &Cx, seed: u64, look: impl AsyncFn(usize) -> Result<T>) -> Result<Vec<T>> {
    let (mut rng, mut story, mut seen) = (StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    changes::set_up(cx).await?;
    for step in 0..=STEPS {
        if step > 0 {
            story.push(changes::make_one(cx, &mut rng).await?);
        }
        seen.push(look(step).await.with_context(|| format!("seed {seed}, after {story:?}"))?);
    }
    Ok(seen)
}

async fn at_rest(cx: &Cx) -> Result<Digest> {
    eventually("the namespace is at rest", async || {
        changes::require_all_done(cx).await?;
        let digest = Digest::take(cx).await?;
        cx.settle().await?;
        digest.require(&Digest::take(cx).await?)?;
        Ok(digest)
    })
    .await
}
