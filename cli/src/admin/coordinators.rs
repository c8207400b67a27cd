//! Finds a coordinator that answers. Every admin call is safe to repeat, so any may go to the next.

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, bail};
use bulkhead_proto::admin::admin_client::AdminClient;
use bulkhead_serve::address;
use bulkhead_serve::tls::GrpcFlags;
use bulkhead_support::error::one_line;
use tokio::time::{Instant, sleep};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status, Streaming};

use super::text::printable;

/// A coordinator that is paused accepts connections, so only pings find it out.
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a call that was under way looks for a coordinator to carry on with.
const RESUME_PATIENCE: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 64 << 20;

pub type Client = AdminClient<Channel>;

#[derive(clap::Args)]
pub struct Coordinators {
    /// The coordinators' addresses, tried in turn
    #[arg(long = "coordinator", value_name = "URL,..", value_delimiter = ',',
        default_value = "127.0.0.1:7070", value_parser = address::endpoint)]
    endpoints: Vec<Endpoint>,

    #[command(flatten)]
    grpc: GrpcFlags,
}

impl Coordinators {
    pub async fn ask<T>(&self, call: impl AsyncFn(Client) -> Result<Response<T>, Status>) -> Result<T> {
        Ok(self.try_each(async |client| call(client).await.map(Response::into_inner)).await??)
    }

    /// Shows each message of a stream until it ends. A stream that breaks is started again.
    pub async fn follow<T>(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<Streaming<T>>, Status>,
        show: impl Fn(T) -> Result<()>,
    ) -> Result<()> {
        let mut give_up = Instant::now();
        loop {
            let mut has_spoken = false;
            let attempt = self.try_each(async |client| {
                let mut stream = call(client).await?.into_inner();
                while let Some(message) = stream.message().await? {
                    has_spoken = true;
                    if let Err(error) = show(message) {
                        return Ok(Err(error));
                    }
                }
                Ok(Ok(()))
            });
            match attempt.await? {
                Ok(outcome) => return outcome,
                Err(_) if has_spoken => give_up = Instant::now() + RESUME_PATIENCE,
                Err(problems) if Instant::now() >= give_up => bail!(problems),
                Err(_) => sleep(Duration::from_millis(250)).await,
            }
        }
    }

    /// A refusal is the outer error. The inner one says why none could answer.
    async fn try_each<T>(
        &self,
        mut call: impl AsyncFnMut(Client) -> Result<T, Status>,
    ) -> Result<Result<T, NoAnswer>> {
        let dialer = self.grpc.dialer(&self.endpoints)?;
        let mut problems = Vec::new();
        for endpoint in &self.endpoints {
            let channel = dialer.channel(endpoint.uri(), |endpoint| {
                endpoint.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_TIMEOUT)
            });
            match call(Client::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)).await {
                Ok(answer) => return Ok(Ok(answer)),
                Err(status) if is_refusal(&status) => bail!("{}", printable(status.message())),
                Err(status) => {
                    let problem = status.source().map_or_else(|| status.message().to_owned(), one_line);
                    problems.push(format!("{}: {problem}", endpoint.uri()));
                }
            }
        }
        Ok(Err(NoAnswer(problems)))
    }
}

/// What went wrong with each coordinator.
#[derive(Debug, thiserror::Error)]
#[error("no coordinator answers: {}", .0.join("; "))]
struct NoAnswer(Vec<String>);

fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument
            | Code::NotFound
            | Code::FailedPrecondition
            | Code::Aborted
            | Code::PermissionDenied
    )
}
