//! Finds a coordinator that answers. Every admin call is safe to repeat, so any may go to the next.

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, bail};
use axum::http::{HeaderValue, header};
use bulkhead_proto::admin::admin_client::AdminClient;
use bulkhead_serve::address;
use bulkhead_serve::tls::GrpcFlags;
use bulkhead_support::error::one_line;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use tokio::time::{Instant, sleep};
use tonic::metadata::MetadataMap;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};

use super::text::printable;
use super::tunnel::{ClusterFlags, Tunnels};

/// A coordinator that is paused accepts connections, so only pings find it out.
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a call that was under way looks for a coordinator to carry on with.
const RESUME_PATIENCE: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 64 << 20;

pub type Client = AdminClient<InterceptedService<Channel, Token>>;

/// The `Authorization` header of a kubeconfig's user.
#[derive(Clone)]
pub struct Token(Option<HeaderValue>);

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let mut headers = std::mem::take(request.metadata_mut()).into_headers();
        headers.extend(self.0.clone().map(|token| (header::AUTHORIZATION, token)));
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        Ok(request)
    }
}

#[derive(Args)]
pub struct Addresses {
    /// The coordinators' addresses, tried in turn. With this, --insecure or a --grpc-* file, no kubeconfig is used
    #[arg(long = "coordinator", value_name = "URL,..", value_delimiter = ',',
        default_value = "127.0.0.1:7070", value_parser = address::endpoint)]
    endpoints: Vec<Endpoint>,

    #[command(flatten)]
    grpc: GrpcFlags,
}

pub enum Coordinators {
    At(Addresses),
    InCluster(ClusterFlags),
}

impl Args for Coordinators {
    fn augment_args(command: Command) -> Command {
        Addresses::augment_args(ClusterFlags::augment_args(command))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Coordinators {
    /// A flag wins over a variable, so that one left in the shell cannot send a command to another fleet.
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_typed = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let addresses = Addresses::from_arg_matches(matches)?;
        let has_addresses = matches.value_source("endpoints") != Some(ValueSource::DefaultValue);
        match ClusterFlags::IDS.into_iter().find(|id| is_typed(id)) {
            Some(flag) if is_typed("endpoints") => Err(clap::Error::raw(
                ErrorKind::ArgumentConflict,
                format!("give either --coordinator or --{flag}"),
            )),
            None if has_addresses || addresses.grpc.are_set() => Ok(Self::At(addresses)),
            _ => ClusterFlags::from_arg_matches(matches).map(Self::InCluster),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

pub fn with_pings(endpoint: Endpoint) -> Endpoint {
    endpoint.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_TIMEOUT)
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
        let ((channels, token), mut problems) = (self.channels().await?, Vec::new());
        for (name, channel) in channels {
            let client = AdminClient::with_interceptor(channel, token.clone());
            match call(client.max_decoding_message_size(MAX_REPLY_BYTES)).await {
                Ok(answer) => return Ok(Ok(answer)),
                Err(status) if is_refusal(&status) => bail!("{}", printable(status.message())),
                Err(status) => {
                    let problem = status.source().map_or_else(|| status.message().to_owned(), one_line);
                    problems.push(format!("{name}: {problem}"));
                }
            }
        }
        Ok(Err(NoAnswer(problems)))
    }

    async fn channels(&self) -> Result<(Vec<(String, Channel)>, Token)> {
        match self {
            Self::At(Addresses { endpoints, grpc }) => {
                let dialer = grpc.dialer(endpoints)?;
                let channel = |it: &Endpoint| (it.uri().to_string(), dialer.channel(it.uri(), with_pings));
                Ok((endpoints.iter().map(channel).collect(), Token(None)))
            }
            Self::InCluster(flags) => {
                let tunnels = Tunnels::open(flags).await?;
                Ok((tunnels.channels(with_pings).await?, Token(tunnels.authorization().await?)))
            }
        }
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
            | Code::Unauthenticated
    )
}
