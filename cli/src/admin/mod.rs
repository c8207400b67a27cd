//! The commands that ask a coordinator.

mod command;
mod coordinators;
mod findings;
pub mod page;
mod render;
mod text;
mod tunnel;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_proto::admin::locate_request::Key;
use bulkhead_proto::admin::{self as pb, Progress};
use bulkhead_support::error::one_line;
use tonic::{Response, Status, Streaming};

pub use self::command::Command;
use self::command::{Change, Kind, Query};
use self::coordinators::Client;
use self::text::printable;

const TOP_PERIOD: Duration = Duration::from_secs(2);

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Diff { namespace, controller, query } => {
            return Ok(diff(pb::DiffRequest { namespace, controller }, query).await);
        }
        Command::Status { watch: false, query } => {
            let status =
                query.coordinators.ask(async |mut admin| admin.get_status(pb::GetStatusRequest {}).await);
            query.output.print(&status.await?, render::status)
        }
        Command::Status { watch: true, query } => {
            let show = |status| query.output.print_over(&status, render::status);
            query
                .coordinators
                .follow(async |mut admin| admin.watch_status(pb::GetStatusRequest {}).await, show)
                .await
        }
        Command::Locate { kind, name, query } => {
            let key = Some(match kind {
                Kind::Namespace => Key::Namespace(name),
                Kind::Node => Key::Node(name),
            });
            let request = pb::LocateRequest { key };
            let shard = query.coordinators.ask(async |mut admin| admin.locate(request.clone()).await).await?;
            query
                .output
                .print(&render::Location::of(&shard), |_| render::shards(std::slice::from_ref(&shard)))
        }
        Command::Explain { object, name, namespace, query } => {
            let parts = name.as_deref().map_or(object.split_once('/'), |name| Some((&object, name)));
            let (kind, name) = parts.context("expected KIND/NAME, such as deploy/web")?;
            let request = pb::ExplainRequest { kind: kind.into(), name: name.into(), namespace };
            let explanation = query.coordinators.ask(async |mut admin| admin.explain(request.clone()).await);
            query.output.print(&explanation.await?, findings::explanation)
        }
        Command::Top { watch, query } => top(watch, query).await,
        Command::Pause { scope, duration, reason, change } => {
            let for_ms = duration.map(|duration| duration.as_millis().try_into().unwrap_or(u64::MAX));
            let request =
                pb::PauseRequest { scope: Some(scope.into()), for_ms, reason: reason.unwrap_or_default() };
            change.make(async |mut admin| admin.pause(request.clone()).await).await
        }
        Command::Resume { scope, all, change } => {
            let scope = pb::PauseScope::from(scope);
            ensure!(
                !all || scope == pb::PauseScope::default(),
                "--all lifts every pause, and takes no condition"
            );
            let request = pb::ResumeRequest { scope: Some(scope), all };
            change.make(async |mut admin| admin.resume(request.clone()).await).await
        }
        Command::Limit { name, writes_per_second, change, .. } => {
            let request = pb::LimitRequest { namespace: name, writes_per_second: Some(writes_per_second) };
            change.make(async |mut admin| admin.limit(request.clone()).await).await
        }
        Command::Unlimit { name, change, .. } => {
            let request = pb::LimitRequest { namespace: name, writes_per_second: None };
            change.make(async |mut admin| admin.limit(request.clone()).await).await
        }
        Command::Rebalance { dry_run, change } => {
            change.make(async |mut admin| admin.rebalance(pb::RebalanceRequest { dry_run }).await).await
        }
        Command::Move { shard, to, change } => {
            let request = pb::MoveRequest { shard, to };
            change.make(async |mut admin| admin.r#move(request.clone()).await).await
        }
        Command::Pin { name, to, change, .. } => {
            let request = pb::PinRequest { namespace: name, to };
            change.make(async |mut admin| admin.pin(request.clone()).await).await
        }
        Command::Unpin { name, change, .. } => {
            let request = pb::UnpinRequest { namespace: name };
            change.make(async |mut admin| admin.unpin(request.clone()).await).await
        }
        Command::Drain { worker, dry_run, change } => {
            let request = pb::DrainRequest { worker };
            let drain = async |mut admin: Client| match dry_run {
                true => admin.preview_drain(request.clone()).await,
                false => admin.drain(request.clone()).await,
            };
            change.make(drain).await
        }
        Command::Uncordon { worker, change } => {
            let request = pb::UncordonRequest { worker };
            change.make(async |mut admin| admin.uncordon(request.clone()).await).await
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

/// It exits as diff(1) does, so its errors must not end in the usual 1.
async fn diff(request: pb::DiffRequest, query: Query) -> ExitCode {
    let shown = async {
        let diff = query.coordinators.ask(async |mut admin| admin.diff(request.clone()).await).await?;
        query.output.print(&diff, findings::diff)?;
        ensure!(diff.problems.is_empty(), "the diff is incomplete: {}", printable(&diff.problems.join("; ")));
        Ok(diff.count())
    };
    match shown.await {
        Ok(writes) => ExitCode::from(u8::from(writes > 0)),
        Err(error) => {
            eprintln!("error: {}", one_line(error.as_ref()));
            ExitCode::from(2)
        }
    }
}

async fn top(watch: bool, query: Query) -> Result<()> {
    loop {
        let top = query.coordinators.ask(async |mut admin| admin.top(pb::TopRequest {}).await).await?;
        if !watch {
            return query.output.print(&top, findings::top);
        }
        query.output.print_over(&top, findings::top)?;
        tokio::time::sleep(TOP_PERIOD).await;
    }
}

impl Change {
    async fn make(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<Streaming<Progress>>, Status>,
    ) -> Result<()> {
        let Query { output, coordinators } = &self.query;
        let show = |progress: Progress| {
            if progress.warning && !output.is_json() {
                eprintln!("warning: {}", printable(&progress.message));
                return Ok(());
            }
            output.print_next(&progress, |progress| printable(&progress.message))
        };
        let gave_up =
            || format!("not done after {:?}; the work goes on, and `bulkhead status` shows it", self.timeout);
        tokio::time::timeout(self.timeout, coordinators.follow(call, show))
            .await
            .ok()
            .with_context(gave_up)?
    }
}
