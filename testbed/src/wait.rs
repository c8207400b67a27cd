//! Waiting on conditions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// How long anything may take. Generous, because a loaded machine must not fail a test.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls `check` until it succeeds. After [`PATIENCE`], fails with the last error it gave.
pub async fn until<T, F: Future<Output = Result<T>>>(what: &str, check: impl FnMut() -> F) -> Result<T> {
    until_within(PATIENCE, what, check).await
}

/// Like [`until`], with a limit of the caller's choice.
pub async fn until_within<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(25);
    let mut last = anyhow!("the check never returned");
    while Instant::now() < deadline {
        let began = Instant::now();
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        // On a busy machine, checks must not crowd out the work that they wait for.
        sleep(pause.max(began.elapsed().min(Duration::from_secs(1)))).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
    Err(last.context(format!("waited {limit:?} in vain until {what}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_timeout_names_the_goal_and_the_last_state() {
        let error = until("pigs fly", || async { Err::<(), _>(anyhow!("on the ground")) }).await.unwrap_err();
        assert_eq!(format!("{error:#}"), "waited 60s in vain until pigs fly: on the ground");
    }
}
