//! Where a deletion vector is stored, as the log describes it.

use levee_error::{Error, Result, error};
use levee_store::{Folder, Path};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const ENCODED_UUID: usize = 20;

/// Describes the bitmap of a data file's deleted rows: where it is stored, and how many rows it holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    /// `u` for a file that is named by a UUID, `p` for one at an absolute path, and `i` for inline bytes.
    pub storage_type: String,
    /// For these in turn: an optional folder and the UUID in Z85, the path, or the bitmap itself in Z85.
    pub path_or_inline_dv: String,
    /// Where in its file the vector starts, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    /// The length of the serialized bitmap.
    pub size_in_bytes: u32,
    /// The number of deleted rows.
    pub cardinality: u64,
}

impl DeletionVector {
    /// The error for a vector that cannot be decoded.
    pub fn damaged(&self) -> Error {
        error!(Corrupt, "The deletion vector {} is damaged.", self.path_or_inline_dv)
    }

    /// The file that holds the vector, unless it is inline.
    ///
    /// Fails if the UUID does not decode, or if the file lies outside the table's folder.
    pub fn file(&self, table: &Folder) -> Result<Option<Path>> {
        let text = &self.path_or_inline_dv;
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => table.resolve(text).map(Some),
            _ => {
                let split = text.len().checked_sub(ENCODED_UUID).and_then(|at| text.split_at_checked(at));
                let (prefix, encoded) = split.ok_or_else(|| self.damaged())?;
                let id = z85::decode(encoded).ok().and_then(|id| Uuid::from_slice(&id).ok());
                let name = Self::file_name(id.ok_or_else(|| self.damaged())?);
                table.resolve(format!("{prefix}/{name}").trim_start_matches('/')).map(Some)
            }
        }
    }

    /// The name of the vector file that has this UUID.
    pub fn file_name(id: Uuid) -> String {
        format!("deletion_vector_{id}.bin")
    }
}
