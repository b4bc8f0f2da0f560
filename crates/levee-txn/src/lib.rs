//! Transactions over the tables of a warehouse, and the one path by which they commit.
//!
//! A [`Warehouse`] holds only caches; the store is the truth. A [`Transaction`] pins snapshots and stages a [`Draft`]
//! for each table that it uses. Each [`Table`] has one committer, the only writer of its log.
//!
//! Concurrency is optimistic. A transaction takes no lock on a table, and learns at its commit whether it has lost a
//! race. The files to read first are `transaction.rs`, `commit.rs` and `committer.rs`.

mod authorship;
mod carry;
mod catalog_snapshot;
mod change;
mod commit;
mod committer;
mod compaction;
mod companions;
mod counter;
mod dependents;
mod draft;
mod draft_commit;
mod draft_keys;
mod draft_sharing;
mod earlier;
mod erase;
mod follow;
mod judge;
mod keys;
mod loads;
mod locks;
mod marks;
mod numbers;
mod online;
mod participant;
mod pending;
mod pins;
mod queue;
mod rehearsal;
mod row_step;
mod rows;
mod sweep;
mod table;
mod temporary;
mod transaction;
mod undrop;
mod warehouse;

pub use authorship::Authorship;
pub use catalog_snapshot::CatalogSnapshot;
pub use change::{Arrivals, DataChange, Swap, TableChange, Touched};
pub use counter::{Counter, Position};
pub use dependents::Referrer;
pub use draft::Draft;
pub use follow::{Follower, OpenStream, StreamBatch};
pub use keys::{Clash, Screen, Screening};
pub use loads::{file_record, source_record, stream_record};
pub use locks::{LockKey, LockMode, LockScope, Locks};
pub use numbers::IdentityNumbers;
pub use participant::Participant;
pub use rehearsal::{OpenWrites, Rehearsal};
pub use row_step::{Conversion, RowStep, RuleBinder};
pub use table::{Point, Table};
pub use temporary::TemporaryTables;
pub use transaction::{Transaction, TransactionScope};
pub use warehouse::Warehouse;
