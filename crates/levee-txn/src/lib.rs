//! Transactions over the tables of a warehouse, and the one path by which they commit.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. A [`Transaction`] pins snapshots and stages a [`Draft`]
//! for each table that it uses. Each [`Table`] has one committer, the only writer of its log.
//!
//! Concurrency is optimistic. A transaction takes no lock that another server could see, and learns at its commit
//! whether it has lost a race. The files to read first are `transaction.rs`, `commit.rs` and `committer.rs`.

mod catalog_snapshot;
mod change;
mod commit;
mod committer;
mod draft;
mod draft_commit;
mod erase;
mod follow;
mod participant;
mod pending;
mod pins;
mod queue;
mod sweep;
mod table;
mod temporary;
mod transaction;
mod warehouse;

pub use catalog_snapshot::CatalogSnapshot;
pub use change::{DataChange, Swap, TableChange};
pub use draft::Draft;
pub use follow::{Follower, StreamBatch};
pub use participant::Participant;
pub use table::Table;
pub use temporary::TemporaryTables;
pub use transaction::{Transaction, TransactionScope};
pub use warehouse::Warehouse;
