//! The catalog: which schemas, tables and views there are, and what a user may do.

mod entry;
mod journal;
mod names;
mod role;

pub use entry::{FileTable, Kind, NameKey, Oid, SchemaName, Summary, TableEntry, TableName, View};
pub use journal::{Decision, Journal};
pub use names::{Edit, Names, OID_STRIDE};
pub use role::{Role, User};
