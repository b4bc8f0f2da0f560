//! The data files of a Delta Lake table: Parquet, with statistics, partition values, deletion vectors and change data.
//!
//! A [`FileWriter`] turns rows into files and describes each for the log. The files belong to a [`Scratch`] until a
//! commit claims them. A [`FileReader`] turns a file back into rows of the table's present schema, without those that
//! are deleted. A data file is never changed once it is written, not even by a schema change.
//!
//! [`KeyedRows`] says whether some files hold a key, which is all that enforcing one asks of them.

mod adopt;
mod block_cache;
mod blocks;
mod bounds;
mod calendar;
mod change_type;
mod changes;
mod deletion;
mod dictionary;
mod footers;
mod group_bounds;
mod groups;
mod keys;
mod layout;
mod loose;
mod packed;
mod partition;
mod presence;
mod reader;
mod row_group;
mod scratch;
mod sieve;
mod statistics;
mod unsharded;
mod writer;

pub use adopt::{copy_file, measured};
pub use bounds::{Side, bounds, null_counts};
pub use change_type::{CHANGE_TYPE, ChangeType, change_type_field};
pub use changes::{ChangeFile, ChangeWriter, change_files, check_feed_is_on, commit_changes};
pub use deletion::{deleted_rows, with_deleted_rows, write_deletion_vectors};
pub use footers::is_read_in_blocks;
pub use groups::Rows;
pub use keys::{Fingerprint, KeyedRows, Keys, RowSet, fingerprints, remember_keys};
pub use loose::{LooseFile, is_uuid};
pub use packed::coded_schema;
pub use partition::{Partition, partition_texts, partition_values, partitions, respelled_files};
pub use presence::holds_value;
pub use reader::{FileReader, Querying};
pub use scratch::Scratch;
pub use sieve::{Test, Witness};
pub use writer::{FileWriter, GROUP_ROWS};

/// The most rows that are decoded at once, and that a page holds.
const BATCH_ROWS: usize = 8192;
