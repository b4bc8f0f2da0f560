//! What all connections of a server share.

use std::sync::Arc;
use std::time::Duration;

use levee_error::Result;
use levee_pgcatalog::{Backends, NarrowByJoins};
use levee_query::Runtime;
use levee_schema::Properties;
use levee_store::Folder;
use levee_txn::Warehouse;
use levee_write::Compactor;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// What a server is started with, besides its warehouse.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where LOCATION may point, besides `external/` in the warehouse.
    pub allowed_locations: Vec<String>,
    /// Properties for every new table.
    pub table_defaults: Vec<(String, String)>,
    /// The bytes that sorts, joins and aggregates may hold between them before they spill.
    pub memory_limit: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { allowed_locations: Vec::new(), table_defaults: Vec::new(), memory_limit: 2 << 30 }
    }
}

/// One server's warehouse, threads and connections.
#[derive(Debug)]
pub struct Engine {
    pub(crate) warehouse: Arc<Warehouse>,
    pub(crate) runtime: Runtime,
    pub(crate) table_defaults: Properties,
    pub(crate) compactor: Arc<Compactor>,
    /// Its connections.
    pub backends: Arc<Backends>,
}

impl Engine {
    /// Opens the warehouse in a folder, or creates one there. With `cluster`, large plans are spread over its servers.
    pub async fn open(folder: Folder, config: &Config, cluster: Option<levee_cluster::Options>) -> Result<Arc<Self>> {
        let mut table_defaults = Properties::default();
        config.table_defaults.iter().try_for_each(|(key, value)| table_defaults.set(key, value))?;
        let warehouse = Warehouse::open(folder.clone(), &config.allowed_locations).await?;
        let mut runtime = Runtime::new(config.memory_limit, Arc::new(NarrowByJoins))?;
        cluster.map_or(Ok(()), |cluster| runtime.join(cluster, folder, levee_write::read_sink))?;
        tokio::spawn(sweep(Arc::downgrade(&warehouse)));
        Ok(Arc::new(Self { warehouse, runtime, backends: Backends::new(), table_defaults, compactor: Arc::default() }))
    }

    /// Whether the store answers.
    pub async fn check_health(&self) -> Result<()> {
        self.warehouse.names().await.map(drop)
    }
}

async fn sweep(warehouse: std::sync::Weak<Warehouse>) {
    while let Some(open) = warehouse.upgrade() {
        if let Err(cause) = open.purge_dropped_tables().await {
            tracing::warn!(%cause, "dropped tables' files were not deleted");
        }
        drop(open);
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
