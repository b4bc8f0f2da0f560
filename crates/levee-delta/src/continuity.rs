//! Whether a column is still the same column after a commit.
//!
//! Two definitions alone cannot tell: after CREATE OR REPLACE, a column may have its old name, type and physical name,
//! and mean something else. So Levee says it in the `commitInfo` of each commit that writes metadata. For any other
//! writer's, it goes by the operation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Commit;

const CONTINUITY: &str = "leveeContinuity";
const KEPT_COLUMNS: &str = "leveeKeptColumns";

/// What a commit means for what was done under the definition before it. The more drastic compares as greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Continuity {
    /// The columns go on, as after an ALTER TABLE or a write that evolves the schema.
    #[default]
    Kept,
    /// They go on, but no transaction that began before may commit. A RESTORE of rows is such a commit.
    Interrupted,
    /// They were replaced, as by `overwriteSchema`, OR REPLACE or `TYPE … USING`.
    Broken,
}

impl Commit {
    fn operation(&self) -> &str {
        self.info.0["operation"].as_str().unwrap_or_default()
    }

    /// What it does to the columns. Where that is not certain, this errs towards the more drastic.
    pub fn continuity(&self) -> Continuity {
        if self.redefinition().is_none() {
            return Continuity::Kept;
        }
        let parameters = &self.info.0["operationParameters"];
        let replaces = |operations: &str| operations.contains("REPLACE TABLE");
        match self.operation() {
            _ if let Ok(stated) = Continuity::deserialize(&self.info.0[CONTINUITY]) => stated,
            "RESTORE" | "ERASE" | "DROP TABLE" | "RENAME TABLE" => Continuity::Interrupted,
            "MERGE" => Continuity::Kept,
            other if replaces(other) || parameters["operations"].as_str().is_some_and(replaces) => Continuity::Broken,
            _ if self.removes_rows() || parameters["mode"] == "Overwrite" => Continuity::Broken,
            _ => Continuity::Kept,
        }
    }

    /// Says what it does to the columns, and the ids of the dropped ones whose values its new files still hold.
    pub fn with_continuity(mut self, continuity: Continuity, kept_columns: &BTreeSet<i64>) -> Self {
        if self.metadata.is_some() {
            self.info.0[CONTINUITY] = json!(continuity);
        }
        if !kept_columns.is_empty() {
            self.info.0[KEPT_COLUMNS] = json!(kept_columns);
        }
        self
    }

    /// The files that take over rows of those that it removes. It has none if it only deletes files, marks rows as
    /// deleted, or overwrites.
    pub fn rewritten_files(&self) -> Vec<String> {
        let overwrites = ["WRITE", "RESTORE"].contains(&self.operation()) || self.removes.is_empty();
        let removed: BTreeSet<_> = self.removes.iter().map(|remove| crate::data_file::file_key(&remove.path)).collect();
        self.adds.iter().filter(|_| !overwrites).map(|file| file.key()).filter(|key| !removed.contains(key)).collect()
    }

    /// Whether it says that those files hold the values of a dropped column.
    pub fn keeps_dropped(&self, id: i64) -> bool {
        self.info.0[KEPT_COLUMNS].as_array().is_some_and(|kept| kept.contains(&json!(id)))
    }
}
