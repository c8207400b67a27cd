//! Streamed replies.

use std::pin::Pin;

use futures::Stream;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

pub(super) type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The sending end of a streamed reply.
pub(super) struct Outbox<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Outbox<T> {
    pub async fn send(&self, message: T) {
        // If the caller has hung up, `stream` ends the task.
        let _ = self.0.send(Ok(message)).await;
    }
}

/// Streams what `produce` sends and then its error, if any. It is dropped when the caller hangs up.
pub(super) fn stream<T, F>(produce: impl FnOnce(Outbox<T>) -> F) -> Response<Replies<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(1);
    let producing = produce(Outbox(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            outcome = producing => {
                if let Err(status) = outcome {
                    let _ = sender.send(Err(status)).await;
                }
            }
        }
    });
    Response::new(Box::pin(ReceiverStream::new(receiver)))
}
