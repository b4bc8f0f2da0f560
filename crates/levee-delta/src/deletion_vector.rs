//! Where a deletion vector is stored, as the log describes it.

use levee_error::{Error, Result, error};
use levee_store::{Folder, Path};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const ENCODED_UUID: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

impl DeletionVector {
    pub fn damaged(&self) -> Error {
        error!(Corrupt, "The deletion vector {} is damaged.", self.path_or_inline_dv)
    }

    /// The file that holds the vector, unless it is inline.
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

    pub fn file_name(id: Uuid) -> String {
        format!("deletion_vector_{id}.bin")
    }
}
