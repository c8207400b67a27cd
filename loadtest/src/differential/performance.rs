//! Plays many scripts on one stage.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::player::Player;
use super::record::Record;
use super::script::Script;
use super::stage::Stage;

/// Either engine reads discovery again after thirty seconds.
const REDISCOVERY: Duration = Duration::from_secs(33);

/// A script, and the name of the namespace to play it in.
pub type Play<'a> = (&'a Script, String);

impl Stage<'_> {
    /// Hands over each record as its play ends.
    pub async fn perform(
        &self,
        plays: &[Play<'_>],
        at_once: usize,
        keep: impl Fn(Record) -> Result<()>,
    ) -> Result<()> {
        tokio::select! {
            outcome = self.play_all(plays, at_once, keep) => outcome?,
            Err(error) = self.feel_pulse() => return Err(error),
            Err(death) = self.watch_engine() => return Err(death),
        }
        self.engine.check()
    }

    /// An API that is away concerns the whole cluster, so the scripts that ask for that go through one outage together,
    /// when the others have ended.
    async fn play_all(
        &self,
        plays: &[Play<'_>],
        at_once: usize,
        keep: impl Fn(Record) -> Result<()>,
    ) -> Result<()> {
        let keep = &keep;
        let openings = futures::stream::iter(plays).map(|(script, id)| async move {
            self.wait_for_room().await;
            let mut player = Player::begin(self, script, id).await?;
            player.play(0..script.outage().0).await?;
            if script.has_outage() {
                return anyhow::Ok(Some(player));
            }
            keep(player.finish().await?).map(|()| None)
        });
        let waiting: Vec<_> = openings.buffer_unordered(at_once).try_collect().await?;
        let mut waiting: Vec<_> = waiting.into_iter().flatten().collect();
        if waiting.is_empty() {
            return Ok(());
        }

        self.serve_widgets(false).await?;
        let during = waiting.iter_mut().map(|player| {
            let (goes, returns) = player.script.outage();
            player.play(goes..returns)
        });
        let (played, ()) = tokio::join!(try_join_all(during), sleep(REDISCOVERY));
        played?;
        self.serve_widgets(true).await?;
        sleep(REDISCOVERY).await;
        let endings = waiting.into_iter().map(|mut player| async move {
            player.play(player.script.outage().1..player.script.0.len()).await?;
            keep(player.finish().await?)
        });
        try_join_all(endings).await.map(drop)
    }
}
