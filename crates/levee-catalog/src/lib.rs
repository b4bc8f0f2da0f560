//! The catalog service: which tables there are, their latest snapshots, and transactions over them.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. Names live in a small versioned log. A [`Transaction`]
//! pins snapshots and stages drafts, and each [`Table`] has one committer, the only writer of its log.

mod commit;
mod committer;
mod entry;
mod follow;
mod journal;
mod names;
mod pending;
mod role;
mod survey;
mod table;
mod temporary;
mod transaction;
mod warehouse;

pub use entry::{FileTable, Kind, Oid, SchemaName, Summary, TableEntry, TableName, View};
pub use follow::{Arrivals, Follower};
pub use names::{Edit, Names, OID_STRIDE};
pub use role::{Role, User};
pub use survey::Survey;
pub use table::Table;
pub use temporary::Temporary;
pub use transaction::{Participant, Scope, Transaction};
pub use warehouse::Warehouse;
