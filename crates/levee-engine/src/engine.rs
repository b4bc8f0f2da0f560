//! What all connections of a server share.

use std::sync::{Arc, Weak};
use std::time::Duration;

use levee_error::Result;
use levee_memory::BUDGET;
use levee_pgcatalog::{Backends, NarrowByJoins};
use levee_query::Runtime;
use levee_schema::Properties;
use levee_sql::Dialect;
use levee_store::{Folder, remove_abandoned_temporary_folders};
use levee_txn::Warehouse;
use levee_write::Compactor;
use tokio::sync::mpsc;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// How often a server looks for transactions that another has decided and died on.
const PUBLISH_INTERVAL: Duration = Duration::from_secs(60);
/// How long the start waits for the first round of both.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// What a server is started with, besides its warehouse.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where LOCATION may point, besides `external/` in the warehouse.
    pub allowed_locations: Vec<String>,
    /// Properties for every new table.
    pub table_defaults: Vec<(String, String)>,
    /// The bytes that caches and statements may hold between them. It is the limit of the whole process.
    pub memory_limit: usize,
    /// That of a connection which asks for none.
    pub dialect: Dialect,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            allowed_locations: Vec::new(),
            table_defaults: Vec::new(),
            memory_limit: 2 << 30,
            dialect: Dialect::MIXED,
        }
    }
}

/// One server's warehouse, threads and connections.
#[derive(Debug)]
pub struct Engine {
    /// Its catalog and tables.
    pub warehouse: Arc<Warehouse>,
    pub(crate) runtime: Runtime,
    pub(crate) table_defaults: Properties,
    pub(crate) dialect: Dialect,
    pub(crate) compactor: Arc<Compactor>,
    /// Its connections.
    pub backends: Arc<Backends>,
}

impl Engine {
    /// Opens the warehouse in a folder, or creates one there. With `cluster`, large plans are spread over its servers.
    pub async fn open(folder: Folder, config: &Config, cluster: Option<levee_cluster::Options>) -> Result<Arc<Self>> {
        let mut table_defaults = Properties::default();
        config.table_defaults.iter().try_for_each(|(key, value)| table_defaults.set(key, value))?;
        BUDGET.set_limit(config.memory_limit);
        let warehouse = Warehouse::open(folder.clone(), &config.allowed_locations).await?;
        let mut runtime = Runtime::new(Arc::new(NarrowByJoins))?;
        cluster.map_or(Ok(()), |cluster| runtime.join(cluster, folder, levee_write::read_sink))?;
        let (in_first_round, mut first_rounds) = mpsc::channel(1);
        tokio::spawn(sweep(Arc::downgrade(&warehouse), Some(in_first_round.clone())));
        tokio::spawn(publish(Arc::downgrade(&warehouse), Some(in_first_round)));
        tokio::time::timeout(START_PATIENCE, first_rounds.recv()).await.ok();
        Ok(Arc::new(Self {
            warehouse,
            runtime,
            backends: Backends::new(),
            table_defaults,
            dialect: config.dialect,
            compactor: Arc::default(),
        }))
    }

    /// Whether the store answers.
    pub async fn check_health(&self) -> Result<()> {
        self.warehouse.names().await.map(drop)
    }
}

/// Dropped once a task has made its first round.
type InFirstRound = Option<mpsc::Sender<()>>;

async fn sweep(warehouse: Weak<Warehouse>, mut first: InFirstRound) {
    while let Some(open) = warehouse.upgrade() {
        tokio::task::spawn_blocking(remove_abandoned_temporary_folders).await.ok();
        if let Err(cause) = open.delete_unnamed_tables().await {
            tracing::warn!(%cause, "the files of tables without a name were not deleted");
        }
        drop((open, first.take()));
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

async fn publish(warehouse: Weak<Warehouse>, mut first: InFirstRound) {
    let mut from = None;
    while let Some(open) = warehouse.upgrade() {
        match open.publish_decided(from).await {
            Ok(next) => from = Some(next),
            Err(cause) => tracing::warn!(%cause, "transactions may be unpublished"),
        }
        drop((open, first.take()));
        tokio::time::sleep(PUBLISH_INTERVAL).await;
    }
}
