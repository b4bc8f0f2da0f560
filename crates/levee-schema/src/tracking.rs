//! Row tracking: each row has an id for life, and knows the version that last changed it.
//!
//! A new row needs nothing stored. Its id is its file's `baseRowId` plus its position there, and its version is the
//! file's. Once it is written to another file, two hidden columns have to carry what it had:
//!
//! ```text
//! file a, base 0, version 1      file b, base 3, version 2
//! name                           name    (id)   (version)
//! ada                            ada     0      1            copied
//! bob        ── UPDATE ──▶       rob     1      NULL         changed, and so of version 2
//! cyd                            cyd     2      1
//! ```

use uuid::Uuid;

use crate::{DataType, Definition, Field, Properties};

/// What a hidden column carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracked {
    /// The row's id.
    Id,
    /// The version that inserted or last updated it.
    CommitVersion,
}

impl Tracked {
    const ALL: [Self; 2] = [Self::Id, Self::CommitVersion];

    /// The column's name in memory, the property that has its name in files, and how that starts.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Id => ["\0\0row_id", "delta.rowTracking.materializedRowIdColumnName", "_row-id-col-"],
            Self::CommitVersion => [
                "\0\0row_commit_version",
                "delta.rowTracking.materializedRowCommitVersionColumnName",
                "_row-commit-version-col-",
            ],
        }
    }
}

impl Field {
    /// What it carries, if it is one of the [tracking columns](Properties::tracking_columns).
    pub fn tracked(&self) -> Option<Tracked> {
        Tracked::ALL.into_iter().find(|tracked| tracked.names()[0] == self.name)
    }
}

impl Properties {
    /// The hidden columns that the table's files may have, whether or not it still tracks rows: the id, and then the
    /// version.
    pub fn tracking_columns(&self) -> Vec<Field> {
        let column = |tracked: Tracked| {
            let [name, key, _] = tracked.names();
            let mut column = Field::new(name, DataType::Long);
            column.store_as(&Field::new(self.get(key)?, DataType::Long));
            Some(column)
        };
        Tracked::ALL.into_iter().map(column).collect::<Option<_>>().unwrap_or_default()
    }

    /// Names the hidden columns, if the table tracks rows and has not done so.
    pub(crate) fn name_tracking_columns(&mut self) {
        if self.row_tracking() {
            for [_, key, start] in Tracked::ALL.map(Tracked::names) {
                self.0.entry(key.to_owned()).or_insert_with(|| format!("{start}{}", Uuid::new_v4()));
            }
        }
    }

    /// Whether writers conflict by the rows that they change, and not by the files that hold those.
    pub fn conflicts_by_row(&self) -> bool {
        self.deletion_vectors() && self.row_tracking() && !self.tracking_columns().is_empty()
    }
}

impl Definition {
    /// The definition with the tracking columns last, if the table tracks rows.
    pub fn with_tracking(&self) -> Self {
        let mut wider = self.clone();
        if self.properties.row_tracking() && self.columns.iter().all(|column| column.tracked().is_none()) {
            wider.columns.extend(self.properties.tracking_columns());
        }
        wider
    }
}
