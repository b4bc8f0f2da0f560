//! The catalog: which schemas, tables, views and sequences there are, and what a user may do.
//!
//! [`Names`] is the whole catalog at one moment. It changes only by [`Edit`]s, which the [`Journal`] stores as a small
//! log beside the tables. A table's columns and files are not here but in its own Delta log, so a write or an ALTER of
//! columns does not go through the catalog.

mod edit;
mod entry;
mod journal;
mod names;
mod role;
mod sequence;

pub use edit::Edit;
pub use entry::{
    FileTable, Kind, NameKey, Oid, Routine, SchemaName, Summary, TableEntry, TableName, View, ViewDialect,
};
pub use journal::{Decision, Journal};
pub use names::{Names, OID_STRIDE};
pub use role::{Role, User};
pub use sequence::{Owner, Sequence};
