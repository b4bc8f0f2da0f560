//! What a table's log remembers of its loads: which files COPY INTO has loaded, and how far each stream was read.
//!
//! Each record is a `txn` action in the very commit that holds the rows. So a crash loses both or neither, and of two
//! loads of the same rows the second conflicts. Delta has no way to remove such an action, so one is forgotten by
//! giving it the version -1.

use std::collections::BTreeMap;
use std::fmt::Write;

use levee_delta::Snapshot;
use sha2::{Digest, Sha256};

use crate::Draft;

const FILE: &str = "levee-copy:";
const STREAM: &str = "levee-stream:";
const SOURCE: &str = "levee-source:";
const FORGOTTEN: i64 = -1;

/// The id of the record that a file has been loaded.
pub fn file_record(location: &str) -> String {
    let mut id = FILE.to_owned();
    for byte in Sha256::digest(location) {
        write!(id, "{byte:02x}").ok();
    }
    id
}

/// The id of the record of a stream's position. The name is the stream's `checkpoint`, or else its table's id.
pub fn stream_record(name: &str) -> String {
    format!("{STREAM}{name}")
}

/// The id and the version of the record that a stream's `checkpoint` belongs to the table with this id.
pub fn source_record(checkpoint: &str, table: &str) -> (String, i64) {
    let mark = Sha256::digest(table).iter().take(7).fold(0, |mark, byte| mark << 8 | i64::from(*byte));
    (format!("{SOURCE}{checkpoint}"), mark)
}

impl Draft {
    /// The version in a record, unless there is none or it is forgotten.
    pub fn load_record(&self, id: &str) -> Option<i64> {
        self.app_version(id).filter(|version| *version != FORGOTTEN)
    }

    /// What has to be staged for all records to be as they were in an `earlier` version, or else forgotten.
    pub fn load_records_as_of(&self, earlier: Option<&Snapshot>) -> Vec<(String, i64)> {
        let present = self.snapshot.applications().chain(self.txns.keys().map(String::as_str));
        let ids = present.chain(earlier.into_iter().flat_map(Snapshot::applications));
        let wanted = |id| (id, earlier.and_then(|earlier| earlier.app_version(id)).unwrap_or(FORGOTTEN));
        let is_record = |id: &&str| [FILE, STREAM, SOURCE].iter().any(|kind| id.starts_with(kind));
        let all: BTreeMap<_, _> = ids.filter(is_record).map(wanted).collect();
        let differs = |(id, version): &(&str, i64)| self.app_version(id).unwrap_or(FORGOTTEN) != *version;
        all.into_iter().filter(differs).map(|(id, version)| (id.to_owned(), version)).collect()
    }
}
