//! What an operator's command does to the table, and when it is done. No I/O.
//!
//! Commands change only where shards belong. The planner then moves them by the usual handover.

use bulkhead_model::shard::Shard;
use bulkhead_protocol::overlapping;

use crate::member_id::MemberId;
use crate::members::Members;
use crate::planner::{self, Roster, Tolerance};
use crate::table::{MAX_CORDONS, MAX_PINS, Ranges, Row, Table};

#[derive(Clone, Debug)]
pub enum Command {
    Move { shard: Shard, to: String },
    Pin { namespace: String, to: String },
    Unpin { namespace: String },
    Drain { worker: String },
    Uncordon { worker: String },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "unknown shard {0}; shards are split and merged as load changes, and `bulkhead status` lists them"
    )]
    UnknownShard(Shard),
    #[error("unknown worker {0:?}; `bulkhead status` lists the workers that are up")]
    UnknownWorker(String),
    #[error("{0:?} is not the name of a namespace")]
    BadNamespace(String),
    #[error("no worker runs a controller called {0:?}; docs/controllers.md lists them")]
    UnknownController(String),
    #[error("worker {0} is cordoned; run `bulkhead uncordon {0}` first")]
    Cordoned(String),
    #[error("worker {0} is unhealthy or has only just recovered; `bulkhead status` says why")]
    Sidelined(String),
    #[error("{0} is held back, because workers that held it kept dying; it is tried again by itself")]
    HeldBack(Shard),
    #[error("worker {worker} does not run the controllers of {shard}")]
    LacksDuty { worker: String, shard: Shard },
    #[error("{shard} is pinned to {worker}; unpin its namespace first")]
    Pinned { shard: Shard, worker: String },
    #[error("cannot drain {0}: it is the last worker that takes shards")]
    LastWorker(String),
    #[error("cannot drain {worker}: it is the last worker that runs the controllers of {shard}")]
    LastWithDuty { worker: String, shard: Shard },
    #[error("there are already {limit} {what}, which is the limit")]
    TooMany { what: &'static str, limit: usize },
    #[error("another command has overtaken this one")]
    Overtaken,
}

impl Refusal {
    pub fn bad_namespace(name: &str) -> Self {
        Self::BadNamespace(name.chars().take(70).collect())
    }
}

/// The table and its members, and whether Bulkhead may write at all.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub table: &'a Table,
    pub members: &'a Members,
    pub working: bool,
}

impl Scene<'_> {
    /// While stock runs the cluster nothing is granted, and having a home is all that a shard can do.
    fn has_arrived(&self, row: &Row) -> bool {
        match row.owner {
            Some(owner) => {
                !row.is_moving() && self.members.get(owner).is_some_and(|owner| owner.writes(&row.shard))
            }
            None => self.table.withholds(&row.shard) || (!self.working && row.home.is_some()),
        }
    }

    /// How many of the rows that hold part of `shards` are not at work at their home yet.
    pub fn in_transit(&self, shards: &[Shard]) -> usize {
        let shards = shards.iter().map(|shard| (shard.clone(), ())).collect();
        let is_concerned = |row: &&Row| overlapping(&shards, &row.shard).next().is_some();
        self.table.rows.iter().filter(is_concerned).filter(|row| !self.has_arrived(row)).count()
    }

    fn rows_on<'a>(&'a self, worker: &'a str) -> impl Iterator<Item = &'a Row> {
        let is_it = move |id: Option<MemberId>| self.members.name(id) == Some(worker);
        self.table.rows.iter().filter(move |row| is_it(row.owner) || is_it(row.home))
    }
}

impl Command {
    /// The next table, or `None` if this one already says so.
    pub fn apply(&self, parent: &Table, members: &Members) -> Result<Option<Table>, Refusal> {
        let roster = Roster::new(members, parent);
        let mut table = parent.clone();
        match self {
            Self::Move { shard, to } => {
                let position = table.position(shard).ok_or_else(|| Refusal::UnknownShard(shard.clone()))?;
                if parent.withholds(shard) {
                    return Err(Refusal::HeldBack(shard.clone()));
                }
                let target = open_worker(&roster, parent, to)?;
                if !roster.can_take(target, shard) {
                    return Err(Refusal::LacksDuty { worker: to.clone(), shard: shard.clone() });
                }
                if let Some(&worker) = parent.pinned().get(shard).filter(|worker| *worker != to) {
                    return Err(Refusal::Pinned { shard: shard.clone(), worker: worker.to_owned() });
                }
                let row = &mut table.rows[position];
                (row.home, row.by_hand) = (Some(target), true);
            }
            Self::Pin { namespace, to } => {
                check_namespace(namespace)?;
                open_worker(&roster, parent, to)?;
                table.policy.pins.insert(namespace.clone(), to.clone());
                at_most(table.policy.pins.len(), MAX_PINS, "pins")?;
            }
            Self::Unpin { namespace } => {
                check_namespace(namespace)?;
                table.policy.pins.remove(namespace);
            }
            Self::Drain { worker } => {
                known_worker(&roster, worker)?;
                table.policy.cordons.insert(worker.clone());
                at_most(table.policy.cordons.len(), MAX_CORDONS, "cordons")?;
                check_replaceable(&table, members, worker)?;
            }
            Self::Uncordon { worker } => {
                if !table.policy.cordons.remove(worker) {
                    known_worker(&roster, worker)?;
                }
            }
        }
        Ok((table != *parent).then(|| Table { version: parent.version + 1, ..table }))
    }

    /// The shards that the command is about to take from where they are.
    pub fn concerns(&self, scene: Scene) -> Vec<Shard> {
        match self {
            Self::Drain { worker } => scene.rows_on(worker).map(|row| row.shard.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// How many moves the command still waits for. It fails if they can no longer happen.
    pub fn moves_left(&self, scene: Scene, concerns: &[Shard]) -> Result<usize, Refusal> {
        let Scene { table, members, .. } = scene;
        if let Self::Move { to, .. } | Self::Pin { to, .. } = self {
            open_worker(&Roster::new(members, table), table, to)?;
        }
        let is_on =
            |row: &Row, worker: &str| members.name(row.home) == Some(worker) && scene.has_arrived(row);
        let still_stands = |stands: bool| if stands { Ok(()) } else { Err(Refusal::Overtaken) };
        Ok(match self {
            Self::Move { shard, to } => {
                let row = table.row(shard).filter(|row| row.by_hand).ok_or(Refusal::Overtaken)?;
                still_stands(members.name(row.home) == Some(to))?;
                usize::from(!is_on(row, to))
            }
            Self::Pin { namespace, to } => {
                still_stands(table.policy.pins.get(namespace) == Some(to))?;
                let row = table.locate(Ranges::NAMESPACES, namespace);
                usize::from(!(table.pinned().contains_key(&row.shard) && is_on(row, to)))
            }
            Self::Unpin { .. } => 0,
            Self::Drain { worker } => {
                still_stands(table.policy.cordons.contains(worker))?;
                check_replaceable(table, members, worker)?;
                scene.rows_on(worker).count().max(scene.in_transit(concerns))
            }
            Self::Uncordon { worker } => {
                still_stands(!table.policy.cordons.contains(worker))?;
                let moving = table.rows.iter().filter(|row| !scene.has_arrived(row)).count();
                moving.max(planner::rebalance(table, members, Tolerance::LOOSE).has_work().into())
            }
        })
    }

    pub fn outcome(&self) -> String {
        match self {
            Self::Move { shard, to } => format!("{shard} is on {to}"),
            Self::Pin { namespace, to } => format!("namespace {namespace} is pinned to {to}"),
            Self::Unpin { namespace } => format!("namespace {namespace} is not pinned"),
            Self::Drain { worker } => format!("{worker} is drained and cordoned"),
            Self::Uncordon { worker } => format!("{worker} is uncordoned"),
        }
    }
}

fn known_worker(roster: &Roster, name: &str) -> Result<MemberId, Refusal> {
    roster.named(name).ok_or_else(|| Refusal::UnknownWorker(name.chars().take(260).collect()))
}

fn open_worker(roster: &Roster, table: &Table, name: &str) -> Result<MemberId, Refusal> {
    let id = known_worker(roster, name)?;
    if table.trouble.sidelined.contains(name) && !roster.workers().contains(&id) {
        return Err(Refusal::Sidelined(name.to_owned()));
    }
    if roster.is_cordoned(name) { Err(Refusal::Cordoned(name.to_owned())) } else { Ok(id) }
}

/// A cordoned worker stays on the roster only for what nobody else can do.
fn check_replaceable(table: &Table, members: &Members, worker: &str) -> Result<(), Refusal> {
    let roster = Roster::new(members, table);
    let Some(id) = roster.named(worker) else { return Ok(()) };
    match table.rows.iter().map(|row| &row.shard).find(|shard| roster.can_take(id, shard)) {
        None => Ok(()),
        Some(shard @ Shard::Duty(_)) => {
            Err(Refusal::LastWithDuty { worker: worker.to_owned(), shard: shard.clone() })
        }
        Some(_) => Err(Refusal::LastWorker(worker.to_owned())),
    }
}

pub fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), Refusal> {
    if count <= limit { Ok(()) } else { Err(Refusal::TooMany { what, limit }) }
}

/// Whether `name` is a DNS label, as the names of namespaces and of duties are.
pub fn is_label(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len())
        && name.bytes().all(is_allowed)
        && !name.starts_with('-')
        && !name.ends_with('-')
}

pub fn check_namespace(name: &str) -> Result<(), Refusal> {
    if is_label(name) { Ok(()) } else { Err(Refusal::bad_namespace(name)) }
}
