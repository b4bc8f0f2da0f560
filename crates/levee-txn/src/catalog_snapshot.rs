//! A look at many tables that pins none: what `pg_catalog` shows a statement.

use std::collections::HashMap;
use std::sync::Arc;

use levee_catalog::{Kind, Names, Oid, SchemaName, Summary, TableEntry};
use levee_delta::Snapshot;
use levee_error::{Class, Result};
use levee_schema::Definition;
use parking_lot::Mutex;

use crate::{Position, Warehouse};

/// Names and definitions for one statement. A table's log is read only when it is asked about.
#[derive(Debug)]
pub struct CatalogSnapshot {
    pub(crate) warehouse: Arc<Warehouse>,
    /// The warehouse's names, with the transaction's edits.
    pub names: Names,
    pub(crate) temporary: Names,
    /// The tables that the transaction has pinned or staged.
    pub(crate) own: HashMap<Oid, Arc<Snapshot>>,
    pub(crate) horizon: u64,
    /// In milliseconds.
    pub(crate) schema_as_of: Option<i64>,
    /// Not the snapshots, which together may be larger than the cache.
    pub(crate) seen: Mutex<HashMap<Oid, Arc<Definition>>>,
}

impl CatalogSnapshot {
    /// The names that a schema is among.
    pub fn names_of(&self, schema: &SchemaName) -> &Names {
        if schema.is_temporary() { &self.temporary } else { &self.names }
    }

    /// The table or view that has this OID, temporary ones included.
    pub fn by_oid(&self, oid: Oid) -> Option<&TableEntry> {
        self.temporary.by_oid(oid).or_else(|| self.names.by_oid(oid))
    }

    /// A table's comment and keys, with the transaction's own changes. This costs no request.
    pub fn summary(&self, entry: &TableEntry) -> Summary {
        let known = entry.declared_definition().or_else(|| self.own.get(&entry.oid).map(|own| own.definition.clone()));
        known.map_or_else(|| entry.summary.clone(), |definition| Summary::of(&definition))
    }

    /// The definition of a table or a view. Fails if it has a log that cannot be read.
    pub async fn definition(&self, entry: &TableEntry) -> Result<Arc<Definition>> {
        if let Some(known) = entry.declared_definition().or_else(|| self.seen.lock().get(&entry.oid).cloned()) {
            return Ok(known);
        }
        let snapshot = self.snapshot(entry).await?;
        let shape = match self.schema_as_of.filter(|_| entry.kind != Kind::Temporary && snapshot.timestamp > 0) {
            Some(time) => self.warehouse.table(entry)?.shape_of(&snapshot, time).await,
            None => Ok(None),
        };
        // One whose columns were replaced since is listed as it is. Only using it is refused.
        let shape = shape.or_else(|cause| if cause.class == Class::ShapeReplaced { Ok(None) } else { Err(cause) })?;
        let definition = shape.map_or_else(|| snapshot.definition.clone(), Arc::new);
        Ok(self.seen.lock().entry(entry.oid).or_insert(definition).clone())
    }

    /// How far a sequence has counted.
    pub async fn position(&self, sequence: &TableEntry) -> Result<Position> {
        self.warehouse.counter(sequence)?.position(sequence).await
    }

    /// The bytes in a table's live files, and its rows if the log counts them.
    pub async fn size(&self, entry: &TableEntry) -> Result<(u64, Option<u64>)> {
        let files = if entry.declared_definition().is_some() {
            return Ok((0, None));
        } else {
            self.snapshot(entry).await?.files()
        };
        Ok((files.iter().map(|file| file.size()).sum(), files.iter().map(|file| file.live_rows()).sum()))
    }

    async fn snapshot(&self, entry: &TableEntry) -> Result<Arc<Snapshot>> {
        if let Some(own) = self.own.get(&entry.oid) {
            return Ok(own.clone());
        }
        let table = self.warehouse.table(entry)?;
        table.apply_horizon(table.probe_tip().await?, self.horizon).await
    }
}
