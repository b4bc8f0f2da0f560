//! Telling, as a load's rows go by, which of them a key would refuse. ON CONFLICT and a quarantine take those out.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use levee_catalog::TableName;
use levee_data::{Fingerprint, KeyedRows, Keys, fingerprints};
use levee_error::{Error, Result};
use levee_memory::{Reservation, Share};
use levee_schema::{Definition, Field, Key, find_field};

use super::check::{Outcome, orphaned, repeated, spelled};
use crate::Transaction;

/// What a key takes in a hash set that is partly empty.
const BYTES_PER_KEY: usize = 32;

/// What a load asks to be screened for.
pub struct Screening<'a> {
    /// The table's definition after the load.
    pub definition: &'a Arc<Definition>,
    /// The names of unique keys. A row is held to these first.
    pub arbiters: &'a [String],
    /// Whether it is held to every other key that is not deferred too.
    pub has_all_keys: bool,
    /// Whether the table's present rows stay.
    pub keeps_rows: bool,
}

/// The keys that a load is screened for, and those of its rows that have passed.
pub struct Screen {
    table: TableName,
    keys: Vec<Screened>,
    memory: Reservation,
}

struct Screened {
    key: Key,
    columns: Vec<Field>,
    positions: Vec<usize>,
    /// The table's own keys, or for a foreign key its parent's.
    stored: KeyedRows,
    parent: Option<TableName>,
    passed: HashSet<Fingerprint>,
}

/// Why a row does not pass.
#[derive(Clone, Copy, Debug)]
pub struct Clash {
    /// The key's position. The arbiters come first.
    pub key: usize,
    /// Whether it repeats an earlier row of the load, and not one of the table.
    pub is_within_load: bool,
}

impl Transaction {
    /// A screen for a load into a table. Nothing if there is no key to screen for.
    pub async fn screen(&mut self, name: &TableName, asked: Screening<'_>, memory: &Share) -> Result<Option<Screen>> {
        let Screening { definition, arbiters, has_all_keys, keeps_rows } = asked;
        let table = self.table(name).await?;
        let (oid, mut keys) = (table.entry.oid, table.enforced_keys());
        // A row's parent in the same table may come later in the load.
        let can_tell =
            |key: &Key| !self.checks.defers(key) && key.reference().is_none_or(|reference| reference.oid != oid);
        keys.retain(|key| arbiters.contains(&key.name) || (has_all_keys && can_tell(key)));
        keys.retain(|key| definition.properties.key(&key.name).is_some());
        keys.sort_by_key(|key| !arbiters.contains(&key.name));
        if keys.is_empty() {
            return Ok(None);
        }
        let present = self.outcome(name).await?;
        let emptied = Outcome { name: name.clone(), rows: Arc::new(present.rows.emptied()) };
        let mut screened = Vec::new();
        for key in keys {
            let parent = if key.is_unique() { None } else { Some(self.parent(&key).await?) };
            let stored = match &parent {
                Some(parent) => parent.referenced_by(&present, &key)?,
                None if keeps_rows && definition.inherits_key(&key, &present.rows.definition) => present.keyed(&key),
                None => emptied.keyed(&key),
            };
            let columns = definition.columns_of(&key);
            let positions = Field::names(&columns).filter_map(|name| find_field(&definition.columns, name)).collect();
            let parent = parent.map(|parent| parent.name);
            screened.push(Screened { key, columns, positions, stored, parent, passed: HashSet::new() });
        }
        Ok(Some(Screen { table: name.clone(), keys: screened, memory: memory.reservation() }))
    }
}

impl Screen {
    /// The rows that do not pass, of a batch that has the table's columns. Those that it `skips` are not looked at.
    pub async fn clashes(
        &mut self,
        rows: &RecordBatch,
        skips: impl Fn(usize) -> bool,
    ) -> Result<BTreeMap<usize, Clash>> {
        self.memory.try_grow(rows.num_rows() * self.keys.len() * BYTES_PER_KEY, "keys of new rows")?;
        let mut looked_up = Vec::new();
        for key in &self.keys {
            looked_up.push(key.look_up(rows).await?);
        }
        let mut clashes = BTreeMap::new();
        for row in (0..rows.num_rows()).filter(|row| !skips(*row)) {
            let clash = |(position, screened): (usize, &Screened)| {
                let (fingerprint, is_stored) = looked_up[position][row]?;
                let is_within_load = screened.passed.contains(&fingerprint);
                (is_within_load || is_stored == screened.key.is_unique())
                    .then_some(Clash { key: position, is_within_load })
            };
            if let Some(clash) = self.keys.iter().enumerate().find_map(clash) {
                clashes.insert(row, clash);
                continue;
            }
            for (screened, found) in
                self.keys.iter_mut().zip(&looked_up).filter(|(screened, _)| screened.key.is_unique())
            {
                screened.passed.extend(found[row].map(|(fingerprint, _)| fingerprint));
            }
        }
        Ok(clashes)
    }

    /// The error that a row would get from its key.
    pub fn refusal(&self, clash: Clash, rows: &RecordBatch, row: usize) -> Result<Error> {
        let screened = &self.keys[clash.key];
        let spelled = spelled(&screened.columns, &screened.values(&rows.slice(row, 1)))?;
        Ok(match &screened.parent {
            Some(parent) => orphaned(&self.table, &screened.key, &spelled, parent),
            None => repeated(&self.table, &screened.key, &spelled),
        })
    }
}

impl Screened {
    fn values(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.positions.iter().map(|position| rows.column(*position).clone()).collect()
    }

    /// Each row's key, and whether that is stored.
    async fn look_up(&self, rows: &RecordBatch) -> Result<Vec<Option<(Fingerprint, bool)>>> {
        let values = self.values(rows);
        let keys = Keys::of_values(&values, &self.columns)?;
        let counts = self.stored.count(&keys).await?;
        let found =
            |fingerprint| (fingerprint, keys.fingerprints().binary_search(&fingerprint).is_ok_and(|at| counts[at] > 0));
        Ok(fingerprints(&values, &self.columns)?.into_iter().map(|fingerprint| fingerprint.map(found)).collect())
    }
}
