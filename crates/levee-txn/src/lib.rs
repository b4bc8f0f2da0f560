//! Transactions over the tables of a warehouse, and the one path by which they commit.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. A [`Transaction`] pins snapshots and stages a [`Draft`]
//! for each table that it uses. Each [`Table`] has one committer, the only writer of its log.

mod catalog_snapshot;
mod commit;
mod committer;
mod draft;
mod follow;
mod pending;
mod table;
mod temporary;
mod transaction;
mod warehouse;

pub use catalog_snapshot::CatalogSnapshot;
pub use draft::{DataChange, Draft};
pub use follow::{Follower, StreamBatch};
pub use table::Table;
pub use temporary::TemporaryTables;
pub use transaction::{Participant, Transaction, TransactionScope};
pub use warehouse::Warehouse;
