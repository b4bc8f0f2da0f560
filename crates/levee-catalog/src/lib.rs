//! The catalog service: which tables there are, their latest snapshots, and transactions over them.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. Names live in a small versioned log. A [`Transaction`]
//! pins snapshots and stages drafts, and each [`Table`] has one committer, the only writer of its log.

mod committer;
mod journal;
mod names;
mod table;
mod transaction;
mod warehouse;

pub use names::{Edit, Names, SchemaName, TableEntry, TableName};
pub use table::Table;
pub use transaction::{Participant, Scope, Transaction};
pub use warehouse::Warehouse;
