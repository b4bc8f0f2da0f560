//! The log of a Delta Lake table, to the protocol.
//!
//! A table is a folder of Parquet files and a numbered list of commits, each of which adds and removes some of them.
//! Replaying the commits up to a version gives the table at that version. A checkpoint stores the result of such a
//! replay, so that a reader need not start from 0.
//!
//! ```text
//! _delta_log/…00.json                  protocol, metaData
//! _delta_log/…01.json                  add a.parquet
//! _delta_log/…02.json                  remove a.parquet, add b.parquet
//! _delta_log/…02.checkpoint.parquet    protocol, metaData, remove a.parquet, add b.parquet
//! ```
//!
//! A [`Log`] reads and writes [`Commit`]s and checkpoints, and replays them into a [`Snapshot`]. A [`Footprint`] tells
//! whether a transaction conflicts with a commit that came after its snapshot. Nothing here opens a data file.

mod action;
mod checkpoint;
mod checkpoint_writer;
mod checkpointer;
mod commit;
mod conflict;
mod continuity;
mod data_file;
mod deletion_vector;
mod domains;
mod erase;
mod history;
mod identity;
mod log;
mod operation;
mod parquet_footer;
mod parquet_options;
mod placing;
mod prepared;
mod protocol;
mod reads;
mod retention;
mod snapshot;
mod statistics;
mod stored_file;
mod streaming;
mod tombstones;
mod typed_statistics;
mod undo;
mod version;

pub use action::{Add, CommitInfo, Domain, Format, Metadata, Remove, Sidecar, StringMap, Txn};
pub use checkpointer::Checkpointer;
pub use commit::Commit;
pub use conflict::{Footprint, lost_to};
pub use continuity::Continuity;
pub use data_file::DataFile;
pub use deletion_vector::DeletionVector;
pub use history::AsOf;
pub use identity::Marks;
pub use log::Log;
pub use operation::Operation;
pub use parquet_options::{MAX_BOUND_BYTES, codec, parquet_options, parquet_properties};
pub use prepared::{Prepared, Ticket};
pub use protocol::Protocol;
pub use reads::{FileFilter, NumberedBatches, Reads, RowFilter};
pub use retention::CHANGE_DATA_FOLDER;
pub use snapshot::Snapshot;
pub use statistics::Statistics;
pub use stored_file::StoredFile;
pub use streaming::{ResumePoint, SkipMode, StreamRules};
pub use undo::{Departure, replaced_at};
pub use version::Version;
