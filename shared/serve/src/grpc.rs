//! What every gRPC server needs: a listener with or without TLS, and streamed replies.

use std::pin::Pin;

use futures::{Stream, StreamExt};
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::{Router, TcpIncoming};
use tonic::{Response, Status};

use crate::tls::{self, Reloading};

/// In plain text without `tls`.
pub async fn serve(
    router: Router,
    listener: TcpListener,
    tls: Option<Reloading<ServerConfig>>,
) -> Result<(), tonic::transport::Error> {
    match tls {
        Some(config) => {
            router.serve_with_incoming(tls::accept(listener, config).map(Ok::<_, std::io::Error>)).await
        }
        None => router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await,
    }
}

pub type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The sending end of a streamed reply.
pub struct Outbox<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Outbox<T> {
    pub async fn send(&self, message: T) {
        // If the caller has hung up, `stream` ends the task.
        let _ = self.0.send(Ok(message)).await;
    }
}

/// Streams what `produce` sends and then its error, if any. It is dropped when the caller hangs up.
pub fn stream<T, F>(produce: impl FnOnce(Outbox<T>) -> F) -> Response<Replies<T>>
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
