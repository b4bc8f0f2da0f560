//! What a draft keeps track of so that it can be carried across a change of an online table's definition.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdSet;
use levee_delta::{DataFile, Snapshot};
use levee_schema::{Definition, Field};

use crate::change::{Arrivals, DataChange, Swap};

type Files = Vec<Arc<DataFile>>;

/// Part of a draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct Online {
    /// Whether the table has been online for all of the transaction.
    pub is_on: bool,
    /// The later version that the draft was judged against and carried to, if it was.
    pub caught_up: Option<Arc<Snapshot>>,
    /// The ids of the columns and fields in which it has put a value.
    pub filled: BTreeSet<i64>,
    /// The keys of its files that hold only rows which it has inserted. A new column's default is for those rows.
    pub inserted: OrdSet<String>,
    /// Whether such a row is in another file too.
    pub mixes_inserted: bool,
    /// The ids of the columns and fields that all its rewritten rows still have, if it has rewritten any.
    pub kept: Option<BTreeSet<i64>>,
    pub arrivals: Option<Arrivals>,
    /// The table's files that it has converted, in groups, each with those that it has made of them.
    pub converted: Vec<(Files, Files)>,
}

impl Online {
    pub(crate) fn of(base: Option<&Snapshot>) -> Self {
        Self { is_on: base.is_some_and(|base| base.definition.properties.is_online()), ..Self::default() }
    }

    pub(crate) fn note_swap(&mut self, Swap { removed, added, rows }: &Swap) {
        let own = removed.iter().filter(|file| self.inserted.contains(&file.key())).count();
        if self.is_on && own == removed.len() && !matches!(rows, DataChange::Rows(_)) {
            self.inserted.extend(added.iter().map(|file| file.key()));
        } else if own > 0 && (!added.is_empty() || matches!(rows, DataChange::Rows(_))) {
            self.mixes_inserted = true;
        }
    }

    pub(crate) fn note_rewrite(&mut self, ids: &BTreeSet<i64>) {
        self.kept = Some(self.kept.as_ref().unwrap_or(ids) & ids);
    }

    /// Those of `kept` that a definition has dropped.
    pub(crate) fn kept_besides(&self, definition: &Definition) -> BTreeSet<i64> {
        self.kept.as_ref().map(|kept| kept - &Field::ids(&definition.columns)).unwrap_or_default()
    }

    pub(crate) fn converts(&self) -> bool {
        matches!(self.arrivals, Some(Arrivals::Converted(_)))
    }
}
