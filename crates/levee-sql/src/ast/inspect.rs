//! These statements report on the warehouse (DESCRIBE and SHOW) or look after a table's files (OPTIMIZE, REORG, VACUUM
//! and RESTORE).

use levee_schema::ColumnPath;
use sqlparser::ast::Expr;

use super::{GrantTarget, Grantee, Level, Name};

/// A DESCRIBE or SHOW, which returns rows about the warehouse and changes nothing.
#[derive(Clone, Debug)]
pub enum Inspect {
    /// `DESCRIBE [TABLE] table`, with the value of any `SCHEMA AS OF`.
    Columns(Name, Option<Box<Expr>>),
    /// `SHOW COLUMNS IN table`, likewise.
    ColumnNames(Name, Option<Box<Expr>>),
    /// `DESCRIBE [TABLE] {EXTENDED | FORMATTED} table`
    Extended(Name),
    /// `DESCRIBE [TABLE] [EXTENDED] table column`
    Column(Name, ColumnPath),
    /// `SHOW CREATE TABLE table`
    Creation(Name),
    /// `SHOW ALIASES IN table`
    Aliases(Name),
    /// `SHOW TABLES DROPPED [IN schema]`
    Dropped(Option<Name>),
    /// `DESCRIBE HISTORY table [LIMIT n]`
    History {
        /// The table whose commits are listed.
        table: Name,
        /// The greatest number of commits to list.
        limit: Option<u64>,
    },
    /// `DESCRIBE SCHEMA HISTORY table`
    SchemaHistory(Name),
    /// `DESCRIBE DETAIL table`
    Detail(Name),
    /// `SHOW TBLPROPERTIES table [('key')]`
    Properties {
        /// The table whose properties are listed.
        table: Name,
        /// The one property to show. `None` shows them all.
        key: Option<String>,
    },
    /// `SHOW {CATALOGS | SCHEMAS | TABLES | VIEWS} [IN name] [LIKE 'pattern']`
    List {
        /// The kind of object to list.
        level: Level,
        /// The catalog or schema to look in, if not the connection's own.
        within: Option<Name>,
        /// The pattern that a listed name must match.
        like: Option<String>,
    },
    /// `SHOW GRANTS [grantee] [ON target]`
    Grants(Option<Grantee>, Option<GrantTarget>),
    /// `SHOW TOKENS`
    Tokens,
    /// `SHOW [USER | SYSTEM | ALL] FUNCTIONS [LIKE 'pattern']`
    Functions {
        /// Whether Levee's own are listed.
        built_in: bool,
        /// Whether those of CREATE FUNCTION are.
        stored: bool,
        /// The pattern that a listed name must match.
        like: Option<String>,
    },
}

/// A point in a table's history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    /// `VERSION AS OF number`
    Version(Expr),
    /// `TIMESTAMP AS OF time`
    Timestamp(Expr),
}

/// A statement that rewrites, deletes or brings back a table's files.
#[derive(Clone, Debug)]
pub enum Maintenance {
    /// `OPTIMIZE table [FULL] [WHERE condition] [ZORDER BY (column, …)]`
    Optimize {
        /// Which partitions to work on. `None` means all.
        condition: Option<Expr>,
        /// The columns to cluster the rows by. Without any, small files are only merged.
        zorder: Vec<ColumnPath>,
        /// Whether the files that are clustered already are rewritten too.
        is_full: bool,
    },
    /// `REORG TABLE table [WHERE condition] APPLY (PURGE)`
    Purge {
        /// Which partitions to work on. `None` means all.
        condition: Option<Expr>,
    },
    /// `REORG TABLE table APPLY (ERASE)`
    Erase,
    /// `VACUUM table [RETAIN n HOURS] [DRY RUN]`
    Vacuum {
        /// How long an unused file is kept. `None` leaves that to the table's properties.
        retain_hours: Option<f64>,
        /// Whether to list the files without deleting them.
        dry_run: bool,
    },
    /// `RESTORE [TABLE] table [TO] {VERSION | TIMESTAMP} AS OF …`
    Restore(Moment),
    /// `RESTORE [TABLE] table SCHEMA TO {VERSION | TIMESTAMP} AS OF … [FORCE]`
    RestoreSchema {
        /// When the table had the schema that it is to have again.
        moment: Moment,
        /// Whether it goes ahead even if values are lost.
        force: bool,
    },
    /// `ALTER TABLE table DROP FEATURE feature`
    DropFeature(String),
    /// `ALTER TABLE table ALTER COLUMN column SYNC IDENTITY`
    SyncIdentity(String),
}

impl Maintenance {
    /// Whether it goes back to an old version, or deletes those. Such a statement runs only on its own.
    pub fn is_administrative(&self) -> bool {
        matches!(self, Self::Erase | Self::Vacuum { .. } | Self::Restore(_) | Self::RestoreSchema { .. })
    }

    /// Whether its client is given rows.
    pub fn reports(&self) -> bool {
        !matches!(self, Self::RestoreSchema { .. } | Self::DropFeature(_) | Self::SyncIdentity(_))
    }
}
