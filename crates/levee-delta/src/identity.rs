//! The high-water marks of the identity columns that Databricks makes.
//!
//! A mark lies in the schema, so each insert writes metadata, and on Databricks that fails every other writer. Levee's
//! servers share a counter instead. A commit of theirs that only raises marks says so, and to them changes nothing.

use std::collections::BTreeMap;

use levee_error::{Result, error};
use levee_schema::{Field, HIGH_WATER_MARK, schema_from_json};
use serde_json::Value;

use crate::{Commit, Metadata, Snapshot};

const ONLY_MARKS: &str = "leveeOnlyRaisesMarks";

/// The furthest value of some identity columns, by their physical names.
pub type Marks = BTreeMap<String, i64>;

impl Metadata {
    /// The marks that the schema has.
    pub fn marks(&self) -> Marks {
        let has_any = self.schema_string.contains(HIGH_WATER_MARK);
        let columns = has_any.then(|| schema_from_json(&self.schema_string).ok()).flatten().unwrap_or_default();
        let mark =
            |column: &Field| Some((column.physical_name().to_owned(), column.metadata.get(HIGH_WATER_MARK)?.as_i64()?));
        columns.iter().filter_map(mark).collect()
    }

    /// The same with each identity column's mark as far as any of these has it. All else stays as it is spelled.
    fn with_marks(&self, all: [&Marks; 2]) -> Result<Self> {
        let mut schema: Value =
            serde_json::from_str(&self.schema_string).map_err(|cause| error!(Internal, "{cause}"))?;
        for (position, column) in schema_from_json(&self.schema_string)?.iter().enumerate() {
            let marks = all.iter().filter_map(|marks| marks.get(column.physical_name()).copied());
            if let Some(mark) = column.delta_identity().and_then(|identity| marks.reduce(|a, b| identity.further(a, b)))
            {
                schema["fields"][position]["metadata"][HIGH_WATER_MARK] = mark.into();
            }
        }
        Ok(Self { schema_string: schema.to_string(), ..self.clone() })
    }
}

impl Commit {
    /// The same commit, to follow `latest`, with marks that cover the numbers which it has `taken`. No mark goes back.
    pub fn with_marks(mut self, taken: &Marks, latest: Option<&Snapshot>) -> Result<Self> {
        if taken.is_empty() && self.metadata.is_none() {
            return Ok(self);
        }
        let known = latest.map(|latest| latest.metadata.marks()).unwrap_or_default();
        match (&self.metadata, latest) {
            (Some(own), _) if !known.is_empty() || !taken.is_empty() => {
                self.metadata = Some(own.with_marks([&known, taken])?)
            }
            (None, Some(latest)) => {
                self.metadata =
                    Some(latest.metadata.with_marks([&known, taken])?).filter(|raised| raised.marks() != known);
                self.info.0[ONLY_MARKS] = true.into();
            }
            _ => {}
        }
        Ok(self)
    }

    /// Its metadata, unless Levee has written that only to raise marks.
    pub fn redefinition(&self) -> Option<&Metadata> {
        self.metadata.as_ref().filter(|_| self.info.0[ONLY_MARKS] != true)
    }
}
