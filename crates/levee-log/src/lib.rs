//! A Delta Lake table in a folder, to the protocol.
//!
//! - The log: [`Log`] reads and writes [`Commit`]s and checkpoints, and replays them into a [`Snapshot`].
//! - The data: [`FileReader`] and [`FileWriter`], with statistics, partition values and deletion vectors.
//! - A change in the making: a [`Draft`], which knows what it conflicts with.

mod action;
mod bounds;
mod changes;
mod checkpoint;
mod conflict;
mod data_file;
mod deletion;
mod draft;
mod group_bounds;
mod history;
mod layout;
mod log;
mod partition;
mod prepared;
mod protocol;
mod reader;
mod retention;
mod row_group;
mod scratch;
mod snapshot;
mod statistics;
mod stored_file;
mod streaming;
mod tombstones;
mod upkeep;
mod writer;

pub use action::{Commit, CommitInfo, Operation, Version};
pub use bounds::{Side, bounds, null_counts};
pub use changes::{CHANGE_TYPE, ChangeFile, ChangeType, ChangeWriter, change_type_field};
pub use data_file::DataFile;
pub use deletion::{deleted_rows, write_deletion_vectors};
pub use draft::{DataChange, Draft, FileFilter, Reads};
pub use history::AsOf;
pub use levee_store::now_millis;
pub use log::Log;
pub use partition::{Partition, partition_values, partitions};
pub use prepared::{Prepared, Ticket};
pub use protocol::Protocol;
pub use reader::{FileReader, Rows};
pub use row_group::parquet_options;
pub use scratch::Scratch;
pub use snapshot::Snapshot;
pub use streaming::{Resumption, Skipping, StreamRules};
pub use upkeep::Upkeep;
pub use writer::FileWriter;
