//! Columns that take their values from a sequence: `serial` and identity columns.
//!
//! Spark has no `nextval`, so such a default is not stored as an expression. The column's metadata has the sequence's
//! OID, which other programs pass over.

use serde::{Deserialize, Serialize};

use crate::Field;

const NUMBERING: &str = "levee.sequence";

/// Where a column gets its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbering {
    /// The sequence's OID in the catalog.
    pub sequence: u32,
    /// Nothing for a `serial`, or any other column whose default is a call of `nextval`.
    pub identity: Option<Identity>,
}

/// `GENERATED … AS IDENTITY`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Identity {
    /// A write may not give the column a value.
    Always,
    /// It may.
    ByDefault,
}

impl Field {
    /// The sequence that fills this column when a write leaves it out.
    pub fn numbering(&self) -> Option<Numbering> {
        Numbering::deserialize(self.metadata.get(NUMBERING)?).ok()
    }

    /// Sets or removes that.
    pub fn set_numbering(&mut self, numbering: Option<Numbering>) {
        match numbering {
            Some(numbering) => self.metadata.insert(NUMBERING.to_owned(), serde_json::json!(numbering)),
            None => self.metadata.shift_remove(NUMBERING),
        };
    }

    /// Which kind of identity column it is, if it is one.
    pub fn identity(&self) -> Option<Identity> {
        match self.delta_identity() {
            Some(counted) => Some(if counted.takes_values { Identity::ByDefault } else { Identity::Always }),
            None => self.numbering()?.identity,
        }
    }

    /// Whether a release of the warehouse's first format knows all that it declares.
    pub fn is_in_first_format(&self) -> bool {
        self.numbering().is_none() && !self.data_type.contains(&crate::DataType::is_stored_as_text)
    }

    /// Whether an expression or a sequence fills it when a write leaves it out.
    pub fn has_default(&self) -> bool {
        self.default().is_some() || self.numbering().is_some() || self.is_computed()
    }
}
