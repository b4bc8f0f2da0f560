//! Transactions over the tables of a warehouse, and the one path by which they commit.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. A [`Transaction`] pins snapshots and stages a [`Draft`]
//! for each table that it uses. Each [`Table`] has one committer, the only writer of its log.
//!
//! Concurrency is optimistic. A transaction takes no lock that another server could see, and learns at its commit
//! whether it has lost a race. The files to read first are `transaction.rs`, `commit.rs` and `committer.rs`.

mod authorship;
mod carry;
mod catalog_snapshot;
mod change;
mod commit;
mod committer;
mod draft;
mod draft_commit;
mod earlier;
mod erase;
mod follow;
mod loads;
mod online;
mod participant;
mod pending;
mod pins;
mod queue;
mod rehearsal;
mod row_step;
mod sweep;
mod table;
mod temporary;
mod transaction;
mod undrop;
mod warehouse;

pub use authorship::Authorship;
pub use catalog_snapshot::CatalogSnapshot;
pub use change::{Arrivals, DataChange, Swap, TableChange};
pub use draft::Draft;
pub use follow::{Follower, OpenStream, StreamBatch};
pub use loads::{file_record, source_record, stream_record};
pub use participant::Participant;
pub use rehearsal::{OpenWrites, Rehearsal};
pub use row_step::{Conversion, RowStep, RuleBinder};
pub use table::{Point, Table};
pub use temporary::TemporaryTables;
pub use transaction::{Transaction, TransactionScope};
pub use warehouse::Warehouse;
