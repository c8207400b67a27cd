//! Runs the agent under Windows' service manager.

use std::process::ExitCode;
use std::time::Duration;

use bulkhead_serve::command_line;
use tokio_util::sync::CancellationToken;
use windows_service::service::{
    ServiceControl, ServiceControlAccept, ServiceExitCode, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult};
use windows_service::service_dispatcher;

use crate::program::{parse, run};

/// Windows ignores it for a service that has its process to itself, so the service may be registered under any name.
const NAME: &str = "bulkhead-node-agent";

/// Returns when the service has stopped.
pub fn dispatch() -> ExitCode {
    match service_dispatcher::start(NAME, service_main) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!(
                "error: --windows-service is for a process that the service manager has started: {error}"
            );
            ExitCode::FAILURE
        }
    }
}

/// The flags are the process's own, and not these.
extern "system" fn service_main(_: u32, _: *mut *mut u16) {
    if let Err(error) = serve() {
        eprintln!("error: cannot report to the service manager: {error}");
    }
}

fn serve() -> windows_service::Result<()> {
    let shutdown = CancellationToken::new();
    let stop = shutdown.clone();
    let manager = service_control_handler::register(NAME, move |control| match control {
        ServiceControl::Stop | ServiceControl::Shutdown => {
            stop.cancel();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    })?;
    let report = |current_state, controls_accepted, exit_code| {
        manager.set_service_status(ServiceStatus {
            service_type: ServiceType::OWN_PROCESS,
            current_state,
            controls_accepted,
            exit_code,
            checkpoint: 0,
            wait_hint: Duration::ZERO,
            process_id: None,
        })
    };
    report(
        ServiceState::Running,
        ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN,
        ServiceExitCode::NO_ERROR,
    )?;
    let end = command_line::finish(async { run(parse()?.args, shutdown).await });
    let exit_code = if end == ExitCode::SUCCESS {
        ServiceExitCode::NO_ERROR
    } else {
        ServiceExitCode::ServiceSpecific(1)
    };
    report(ServiceState::Stopped, ServiceControlAccept::empty(), exit_code)
}
