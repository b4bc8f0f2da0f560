//! A draft as the checks of keys see it.

use std::collections::HashSet;
use std::sync::Arc;

use levee_data::{Fingerprint, fingerprints};
use levee_delta::Snapshot;
use levee_error::{Class, Result};
use levee_schema::find_field;

use crate::Draft;
use crate::keys::{Contents, Staged};

/// A draft with more rows than this shares no commit if its table has a unique key.
const MAX_SHARED_ROWS: usize = 4096;

/// The keys of some rows, each with the position of its constraint.
pub(crate) type Claims = HashSet<(usize, Fingerprint)>;

impl Draft {
    pub(crate) fn contents(&self) -> Contents {
        Contents {
            table: self.scratch.table().clone(),
            snapshot: self.snapshot.clone(),
            buffered: self.buffered.clone(),
        }
    }

    pub(crate) fn staged(&self) -> Staged {
        Staged {
            table: self.scratch.table().clone(),
            definition: self.definition(),
            added: self.adds.values().cloned().collect(),
            removed: self.removes.values().map(|(file, _)| file.clone()).collect(),
            rows: self.buffered.iter().cloned().collect(),
            touched: self.keys.touched.clone(),
            is_guard: self.keys.is_guard,
            converts: self.online.converts(),
        }
    }

    /// Checks its keys against the commits from the version that it has `seen` up to `latest`.
    pub(crate) async fn check_keys(&self, seen: &Arc<Snapshot>, latest: &Snapshot) -> Result<()> {
        let has_keys = || self.snapshot.definition.properties.enforced_keys().next().is_some();
        let had_keys = || seen.definition.properties.enforced_keys().next().is_some();
        let Some(rivals) =
            self.keys.rivals.as_ref().filter(|_| seen.version < latest.version && (has_keys() || had_keys()))
        else {
            return Ok(());
        };
        rivals.check(self.staged(), seen, latest).await.map_err(|broken| match broken.class {
            Class::UniqueViolated | Class::ForeignKeyViolated if self.keys.expects_repeats => broken
                .with_class(Class::ConcurrentKey)
                .adding("A concurrent commit came first.")
                .with_hint("Run the transaction again."),
            _ => broken,
        })
    }

    /// The unique keys of its buffered rows. Nothing if it is not to share a commit.
    pub(crate) fn claims(&self) -> Result<Option<Claims>> {
        let (definition, mut claims) = (&self.snapshot.definition, Claims::new());
        for (number, key) in definition.properties.enforced_keys().filter(|key| key.is_unique()).enumerate() {
            if !self.is_buffered_append()
                || self.buffered.iter().map(|rows| rows.num_rows()).sum::<usize>() > MAX_SHARED_ROWS
            {
                return Ok(None);
            }
            let positions: Vec<_> =
                key.columns.iter().filter_map(|name| find_field(&definition.columns, name)).collect();
            for rows in &self.buffered {
                let values: Vec<_> = positions.iter().map(|position| rows.column(*position).clone()).collect();
                claims.extend(
                    fingerprints(&values, &definition.columns_of(&key))?.into_iter().flatten().map(|key| (number, key)),
                );
            }
        }
        Ok(Some(claims))
    }
}
