//! The two engines that can run a cluster's controllers.
//!
//! An engine is started on a running cluster, so swapping is stopping one and starting the other, and
//! both may run at once.

mod admin;
pub mod canary;
mod fleet;
mod mover;
mod stock;

use anyhow::{Result, bail};

pub use self::admin::{Admin, Location, RelayStatus, ShardStatus, Status, WorkerStatus};
pub use self::fleet::{Fleet, FleetOptions, Server, pin_binary};
pub use self::mover::Mover;
pub use self::stock::{Stock, StockOptions};
use crate::Usage;

/// What a test can do without knowing which engine it has.
pub enum Engine {
    Stock(Stock),
    Bulkhead(Box<Fleet>),
}

impl From<Stock> for Engine {
    fn from(stock: Stock) -> Self {
        Self::Stock(stock)
    }
}

impl From<Fleet> for Engine {
    fn from(fleet: Fleet) -> Self {
        Self::Bulkhead(Box::new(fleet))
    }
}

impl Engine {
    pub fn fleet(&self) -> Result<&Fleet> {
        match self {
            Self::Bulkhead(fleet) => Ok(fleet),
            Self::Stock(_) => bail!("the engine is stock, which has no fleet"),
        }
    }

    /// Hands a namespace to controllers that remember nothing of it: Bulkhead moves its shard, and
    /// stock restarts.
    pub async fn move_namespace(&self, namespace: &str) -> Result<()> {
        match self {
            Self::Stock(stock) => stock.restart().await,
            Self::Bulkhead(fleet) => fleet.move_namespace(namespace).await.map(drop),
        }
    }

    /// SIGKILLs the process that serves a namespace. Stock is started again; a worker stays dead, and
    /// its shards go to the others once its lease has run out.
    pub async fn crash_owner_of(&self, namespace: &str) -> Result<()> {
        match self {
            Self::Stock(stock) => stock.process.restart(),
            Self::Bulkhead(fleet) => fleet.owner_of(namespace).await.map(|worker| worker.kill()),
        }
    }

    /// Stops it with SIGTERM. `heal` starts it again.
    pub async fn stop(&self) -> Result<()> {
        match self {
            Self::Stock(stock) => stock.process.terminate().await.map(drop),
            Self::Bulkhead(fleet) => fleet.stop().await,
        }
    }

    /// Starts, resumes and reconnects whatever needs it, and waits until it works.
    pub async fn heal(&self) -> Result<()> {
        match self {
            Self::Stock(stock) => {
                stock.process.start()?;
                stock.ready().await
            }
            Self::Bulkhead(fleet) => fleet.heal().await,
        }
    }

    /// Fails if one of its processes has exited by itself.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Stock(stock) => stock.process.check(),
            Self::Bulkhead(fleet) => fleet.check(),
        }
    }

    /// Summed over stock, or over the workers, relays and coordinators. Bulkhead's etcd is not included.
    pub fn usage(&self) -> Result<Usage> {
        match self {
            Self::Stock(stock) => stock.process.usage(),
            Self::Bulkhead(fleet) => fleet.servers().iter().map(|server| server.usage()).sum(),
        }
    }
}
