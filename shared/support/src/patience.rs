//! Waiting for a peer, in a process that may itself be held up.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

const STEPS: u32 = 5;

/// Like [`timeout`], but a stall of this process uses up only a fifth of the limit, however long it is. After one, the
/// timers fire before the sockets have been read, and would blame a peer whose answer is waiting there.
pub async fn within<T>(limit: Duration, answer: impl Future<Output = T>) -> Option<T> {
    let mut answer = pin!(answer);
    for _ in 0..STEPS {
        if let Ok(answer) = timeout(limit / STEPS, &mut answer).await {
            return Some(answer);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;
    use tokio::task::yield_now;
    use tokio::time::{Instant, advance};

    use super::*;

    const LIMIT: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn silence_ends_the_wait_on_time() {
        let began = Instant::now();
        assert_eq!((within(LIMIT, std::future::pending::<()>()).await, began.elapsed()), (None, LIMIT));
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_of_our_own_does_not() {
        let (answer, answered) = oneshot::channel();
        let waiting = tokio::spawn(within(LIMIT, answered));
        yield_now().await;
        advance(10 * LIMIT).await;
        yield_now().await;
        answer.send(7).unwrap();
        assert_eq!(waiting.await.unwrap(), Some(Ok(7)));
    }
}
