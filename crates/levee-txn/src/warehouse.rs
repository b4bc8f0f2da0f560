//! A warehouse's layout, and the caches that a server keeps of it.
//!
//! ```text
//! _catalog/      the log of names
//! tables/<id>/   managed tables, so that a rename moves nothing and a new table is private until it is named
//! external/      open to LOCATION
//! ```

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use levee_catalog::{Edit, Journal, Kind, Names, TableEntry};
use levee_delta::Log;
use levee_error::{Result, refuse};
use levee_store::{Folder, LocationPolicy, now_millis, parse_location};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Table;

/// How long a dropped table's files stay, for the queries that are still reading them.
const DROPPED_TABLE_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// One server's view of a warehouse: the catalog, and a handle for each table that it has used.
#[derive(Debug)]
pub struct Warehouse {
    folder: Folder,
    /// Where LOCATION may point.
    policy: Arc<LocationPolicy>,
    pub(crate) journal: Arc<Journal>,
    tables: Mutex<HashMap<Uuid, Arc<Table>>>,
}

impl Warehouse {
    /// Opens a warehouse, and creates its catalog if it is new. Clients may name locations in its `external/` folder
    /// and under `allowed_locations`.
    ///
    /// Fails if the store cannot be written, or does not honour put-if-absent.
    pub async fn open(folder: Folder, allowed_locations: &[String]) -> Result<Arc<Self>> {
        folder.verify().await?;
        let mut allowed = vec![folder.child("external")?.url().clone()];
        for location in allowed_locations {
            allowed.push(parse_location(location)?);
        }
        let denied = vec![folder.child("tables")?.url().clone(), folder.child("_catalog")?.url().clone()];
        let policy = Arc::new(LocationPolicy { allowed, denied });
        let journal = Arc::new(Journal::open(folder.child("_catalog")?).await?);
        Ok(Arc::new(Self { folder, policy, journal, tables: Mutex::default() }))
    }

    /// The names with every edit that was acknowledged before this call, by any server.
    pub async fn names(&self) -> Result<Names> {
        self.journal.latest().await
    }

    /// The folder that a user's LOCATION names, if it is allowed. A relative one starts at the warehouse.
    pub fn external_folder(&self, location: &str) -> Result<Folder> {
        let absolute = location.starts_with('/') || location.starts_with("file:") || location.contains("://");
        let full = if absolute { location.to_owned() } else { format!("{}/{location}", self.folder.location()) };
        let url = parse_location(&full)?;
        self.policy.check(&url, &location)?;
        Ok(self.folder.sibling(url)?.with_policy(self.policy.clone()))
    }

    fn managed_folder(&self, id: Uuid) -> Result<Folder> {
        self.folder.child(&format!("tables/{id}"))
    }

    /// A handle that nobody else has, for a table that has no name yet.
    pub(crate) fn private_table(&self, entry: &TableEntry) -> Result<Arc<Table>> {
        let folder = match &entry.kind {
            Kind::Managed => self.managed_folder(entry.id)?,
            Kind::External(url) => self.external_folder(url)?,
            Kind::View(_) => refuse!(WrongObjectType, "{} is a view, and this takes a table.", entry.name),
            Kind::Files(files) => {
                refuse!(DeltaOnly, "{} is a table of {} files, and this takes a Delta table.", entry.name, files.format)
            }
            Kind::Temporary => refuse!(Internal, "The temporary table {} has no log.", entry.name),
        };
        Ok(Table::new(Log::new(folder)?, self.journal.clone(), entry.kind != Kind::Managed))
    }

    /// This server's one handle on a Delta table. This makes no request.
    ///
    /// Fails for a view, a table of files or a temporary table, and for a location that is no longer allowed.
    pub fn table(&self, entry: &TableEntry) -> Result<Arc<Table>> {
        if let Some(table) = self.tables.lock().get(&entry.id) {
            return Ok(table.clone());
        }
        let table = self.private_table(entry)?;
        Ok(self.tables.lock().entry(entry.id).or_insert(table).clone())
    }

    pub(crate) fn forget_dropped(&self, edits: &[Edit]) {
        for edit in edits {
            if let Edit::Drop(_, id) = edit {
                self.tables.lock().remove(id);
            }
        }
    }

    pub(crate) async fn delete_managed(&self, id: Uuid) -> Result<()> {
        let folder = self.managed_folder(id)?;
        folder.delete(folder.list().await?.into_iter().map(|file| file.location).collect()).await
    }

    /// Deletes the files of managed tables that were dropped a week ago or more.
    pub async fn purge_dropped_tables(&self) -> Result<()> {
        let age = |at: i64| Duration::from_millis(u64::try_from(now_millis() - at).unwrap_or(0));
        let retired: Vec<_> = self.names().await?.retired().collect();
        for (id, _) in retired.into_iter().filter(|(_, at)| age(*at) >= DROPPED_TABLE_RETENTION) {
            self.delete_managed(id).await?;
            self.journal.commit(&[Edit::Forget(id)]).await?;
        }
        Ok(())
    }
}
