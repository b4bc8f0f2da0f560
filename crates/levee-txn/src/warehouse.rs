//! A warehouse's layout, and the caches that a server keeps of it.
//!
//! ```text
//! _catalog/      the log of names
//! tables/<id>/   managed tables, so that a rename moves nothing and a new table is private until it is named
//! _counters/     how far each sequence has counted
//! _locks/        advisory locks
//! external/      open to LOCATION
//! ```

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use levee_catalog::{Edit, Journal, Kind, Names, TableEntry};
use levee_delta::Log;
use levee_error::{Result, refuse};
use levee_memory::BUDGET;
use levee_store::{Folder, LocationPolicy, parse_location};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::{Counter, Locks, Table};

pub(crate) const COUNTERS: &str = "_counters";
const LOCKS: &str = "_locks";

/// One server's view of a warehouse: the catalog, and a handle for each table that it has used lately.
#[derive(Debug)]
pub struct Warehouse {
    pub(crate) folder: Folder,
    /// Where LOCATION may point.
    policy: Arc<LocationPolicy>,
    pub(crate) journal: Arc<Journal>,
    tables: Mutex<Handles>,
    pub(crate) counters: Mutex<HashMap<Uuid, Arc<Counter>>>,
}

#[derive(Debug, Default)]
struct Handles {
    /// Each with the count at its last use.
    by_id: HashMap<Uuid, (Arc<Table>, u64)>,
    uses: u64,
}

impl Handles {
    /// Takes out the longest unused tables, while the caches hold too much. One that anything still holds stays, so
    /// that no table ever has two committers.
    fn evict(&mut self) -> Vec<Arc<Table>> {
        let mut excess = BUDGET.cache_excess();
        if excess == 0 {
            return Vec::new();
        }
        let idle = self.by_id.iter().filter(|(_, (table, _))| Arc::strong_count(table) == 1);
        let mut idle: Vec<_> = idle.map(|(id, (_, used))| (*used, *id)).collect();
        idle.sort_unstable();
        let take = |(_, id)| {
            let (table, _) = (excess > 0).then(|| self.by_id.remove(&id))??;
            excess = excess.saturating_sub(table.memory.bytes());
            Some(table)
        };
        idle.into_iter().map_while(take).collect()
    }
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
        let own = ["tables", "_catalog", COUNTERS, LOCKS].map(|name| Ok(folder.child(name)?.url().clone()));
        let denied = own.into_iter().collect::<Result<_>>()?;
        let policy = Arc::new(LocationPolicy { allowed, denied });
        let journal = Arc::new(Journal::open(folder.child("_catalog")?).await?);
        Ok(Arc::new(Self { folder, policy, journal, tables: Mutex::default(), counters: Mutex::default() }))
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

    pub(crate) fn managed_folder(&self, id: Uuid) -> Result<Folder> {
        self.folder.child(&format!("tables/{id}"))
    }

    /// A handle that nobody else has, for a table that has no name yet.
    pub(crate) fn private_table(&self, entry: &TableEntry) -> Result<Arc<Table>> {
        let folder = match &entry.kind {
            Kind::Managed => self.managed_folder(entry.id)?,
            Kind::External(url) => self.external_folder(url)?,
            Kind::View(_) => refuse!(WrongObjectType, "{} is a view, and this takes a table.", entry.name),
            Kind::Sequence(_) => refuse!(WrongObjectType, "{} is a sequence, and this takes a table.", entry.name),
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
        let mut handles = self.tables.lock();
        let table =
            handles.by_id.get(&entry.id).map_or_else(|| self.private_table(entry), |(table, _)| Ok(table.clone()))?;
        handles.uses += 1;
        let now = handles.uses;
        handles.by_id.insert(entry.id, (table.clone(), now));
        let _evicted = handles.evict();
        drop(handles);
        Ok(table)
    }

    /// This server's one handle on a sequence's count. This makes no request, and fails for anything but a sequence.
    pub fn counter(&self, entry: &TableEntry) -> Result<Arc<Counter>> {
        let Some(sequence) = entry.sequence() else { refuse!(WrongObjectType, "{} is not a sequence.", entry.name) };
        Ok(match self.counters.lock().entry(sequence.counter) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(free) => {
                let folder = self.folder.child(&format!("{COUNTERS}/{}", sequence.counter))?;
                free.insert(Arc::new(Counter::new(folder, self.journal.clone()))).clone()
            }
        })
    }

    /// The advisory locks of a new connection, which holds none yet.
    pub fn locks(&self) -> Result<Locks> {
        self.folder.child(LOCKS).map(Locks::new)
    }

    pub(crate) fn forget_dropped(&self, edits: &[Edit]) {
        for edit in edits {
            if let Edit::Drop(_, id) = edit {
                self.tables.lock().by_id.remove(id);
            }
        }
    }

    pub(crate) async fn delete_managed(&self, id: Uuid) -> Result<()> {
        delete_folder(&self.managed_folder(id)?).await
    }
}

pub(crate) async fn delete_folder(folder: &Folder) -> Result<()> {
    folder.delete(folder.list().await?.into_iter().map(|file| file.location).collect()).await?;
    folder.remove_unlisted(std::time::SystemTime::now()).await
}
