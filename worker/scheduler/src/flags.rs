//! The scheduler's flags. Its file is read and checked at start-up.

use crate::config::{Config, DEFAULT_NAME};

#[derive(Clone, Debug, clap::Args)]
pub struct SchedulerFlags {
    /// The schedulerName of the pods that the scheduler places, unless --scheduler-config names its profiles
    #[arg(long, value_name = "NAME", value_parser = super::config::scheduler_name, default_value = DEFAULT_NAME)]
    scheduler_name: String,
    /// A KubeSchedulerConfiguration (v1) with the scheduler's profiles, plugins, weights and arguments
    #[arg(long, value_name = "FILE", value_parser = Config::read)]
    scheduler_config: Option<Config>,
}

#[derive(Debug, thiserror::Error)]
#[error("--scheduler-name is {0}, but --scheduler-config has no profile of that name")]
pub struct NoSuchProfile(String);

impl SchedulerFlags {
    pub fn check(&self) -> Result<(), NoSuchProfile> {
        let name = &self.scheduler_name;
        match name == DEFAULT_NAME || self.config().profile(name).is_some() {
            true => Ok(()),
            false => Err(NoSuchProfile(name.clone())),
        }
    }

    pub(super) fn config(&self) -> Config {
        self.scheduler_config.clone().unwrap_or_default().named(&self.scheduler_name)
    }
}
