//! What the log tells of the columns that went since an old version, and of whether their values are still there.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_error::{Error, Result, error};
use levee_schema::{Definition, Dropped};

use crate::data_file::file_key;
use crate::{Continuity, Log, Snapshot, Version};

/// The last time that a column or field was dropped.
#[derive(Clone, Debug)]
pub struct Departure {
    /// As it then was.
    pub dropped: Dropped,
    /// The commit that dropped it.
    pub version: Version,
}

/// The error for an old definition that a commit has cut off from today's.
pub fn replaced_at(version: Version) -> Error {
    error!(
        ShapeReplaced,
        "The table's columns were replaced at version {version}, so an earlier schema does not fit its rows."
    )
    .with_detail("overwriteSchema, OR REPLACE and TYPE … USING do that.")
}

impl Log {
    /// The columns and fields that were dropped after `old`, and that `latest` lacks.
    ///
    /// Fails with `ShapeReplaced` if one of those commits has replaced the columns.
    pub async fn departures(&self, old: &Snapshot, latest: Version) -> Result<Vec<Departure>> {
        let (mut before, mut found) = (old.definition.clone(), Vec::new());
        let mut commits = self.read_commits(old.version.0 + 1..=latest.0).boxed();
        while let Some((version, commit)) = commits.try_next().await? {
            let Some(metadata) = &commit.metadata else { continue };
            if commit.continuity() == Continuity::Broken {
                return Err(replaced_at(version));
            }
            let after: Arc<Definition> = Arc::new(metadata.definition()?);
            let missing = |Departure { dropped, version }| {
                dropped.missing_from(&after.columns).into_iter().map(move |dropped| Departure { dropped, version })
            };
            found = found.into_iter().flat_map(missing).collect();
            found.extend(
                Dropped::between(&before.columns, &after.columns)
                    .into_iter()
                    .map(|dropped| Departure { dropped, version }),
            );
            before = after;
        }
        Ok(found)
    }

    /// Whether a row of `latest` has lost its value in a dropped column, by being rewritten without it. `holding` has
    /// the keys of the files that had such values before the drop.
    pub async fn loses_values(&self, departure: &Departure, holding: Vec<String>, latest: &Snapshot) -> Result<bool> {
        // For each file whose rows had values: whether it has lost them.
        let mut has_lost: HashMap<_, _> = holding.into_iter().map(|key| (key, false)).collect();
        let mut commits = self.read_commits(departure.version.0..=latest.version.0).boxed();
        while let Some((_, commit)) = commits.try_next().await? {
            let sources = commit.removes.iter().filter_map(|remove| has_lost.get(&file_key(&remove.path)).copied());
            if let Some(had_lost) = sources.max() {
                let keeps = departure.dropped.field.id().is_some_and(|id| commit.keeps_dropped(id));
                has_lost.extend(commit.rewritten_files().into_iter().map(|key| (key, had_lost || !keeps)));
            }
        }
        Ok(latest.files.keys().any(|key| has_lost.get(key) == Some(&true)))
    }
}
