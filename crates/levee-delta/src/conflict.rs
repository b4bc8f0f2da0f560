//! Whether a draft may still commit after someone else has.
//!
//! Nobody locks. A draft is made against a pinned snapshot, and is judged against each commit that came since:
//!
//! ```text
//! pinned ──▶ winner ──▶ winner ──▶ (ours, if no rule fires)
//! ```
//!
//! The invariant is that the result equals some serial order of the commits. Under WriteSerializable that order may
//! put us before a blind append that the log shows before us; under Serializable it is the log's own.
//!
//! No write lands past a definition that it has not seen, unless the table is online. Then this lets it pass, and the
//! draft has to be carried across.

use std::collections::BTreeSet;
use std::sync::Arc;

use levee_error::{Class, Error, Result};
use levee_schema::{ChangeKind, Definition, Isolation, diff};

use crate::data_file::file_key;
use crate::{Add, Commit, CommitInfo, Continuity, DataFile, Reads, Snapshot, Version};

/// What a transaction has read and written of one table, as far as conflicts depend on it.
#[derive(Debug)]
pub struct Footprint<'a> {
    /// The snapshot that it started from, or nothing if it creates the table.
    pub base: Option<&'a Snapshot>,
    /// The level at which it runs.
    pub isolation: Isolation,
    /// The conditions under which it has read the table.
    pub reads: &'a Reads,
    /// Whether it writes a `protocol` action.
    pub sets_protocol: bool,
    /// Whether it writes a `metaData` action.
    pub sets_metadata: bool,
    /// The [key](crate::DataFile::key) of each file that it removes.
    pub removed_files: BTreeSet<&'a str>,
    /// The application id of each `txn` action that it writes.
    pub applications: BTreeSet<&'a str>,
    /// Later versions that only moved rows, and whose files `base` already has.
    pub adopted: &'a [Version],
    /// If it may be carried across a change of the definition: the table's definition before the next commit to check.
    pub carried_to: Option<Arc<Definition>>,
    /// The ids of the dropped columns whose values it brings back.
    pub returning: &'a [i64],
    /// Whether its reads and removals are judged by rows, which is then left to the caller.
    pub by_rows: bool,
}

/// The error of a transaction that has lost to the commit at a version. `what` says what that commit did.
pub fn lost_to(version: Version, winner: &CommitInfo, class: Class, what: &str) -> Error {
    let [operation, user] = ["operation", "userName"].map(|key| winner.0[key].as_str().unwrap_or("unknown"));
    Error::new(class, format!("A concurrent commit {what}."))
        .with_detail(format!("It is version {version}: {operation}, by {user}."))
        .with_hint("Run the transaction again.")
}

impl Footprint<'_> {
    /// Checks the transaction against `winner`, the commit at `version`. Fails with SQLSTATE 40001 and the class of the
    /// first rule that is broken. The commits have to come in order.
    pub fn check_against(&mut self, version: Version, winner: &Commit) -> Result<()> {
        let conflict = self.conflict(winner).filter(|_| !self.adopted.contains(&version));
        conflict.map_or(Ok(()), |(class, what)| Err(lost_to(version, &winner.info, class, what)))
    }

    /// Whether the transaction may count as having come before a commit, and so need not have seen its rows.
    pub fn may_precede(&self, winner: &Commit) -> bool {
        self.isolation == Isolation::WriteSerializable && !self.sets_metadata && winner.info.is_blind_append()
    }

    /// Whether a column has another type now than in its conditions, which would then round that column's values.
    pub fn has_stale_types(&self) -> bool {
        self.base.zip(self.carried_to.as_ref()).is_some_and(|(base, now)| {
            !Arc::ptr_eq(now, &base.definition)
                && diff(&base.definition.columns, &now.columns).iter().any(|change| change.kind == ChangeKind::Retype)
        })
    }

    fn conflict(&mut self, winner: &Commit) -> Option<(Class, &'static str)> {
        let Some(base) = self.base else { return Some((Class::ProtocolChanged, "created the table")) };
        if let Some(protocol) = &winner.protocol {
            let dropped_feature = !protocol.features().is_superset(&base.protocol.features());
            if self.sets_protocol || dropped_feature {
                return Some((Class::ProtocolChanged, "changed the protocol"));
            }
        }
        if winner.redefinition().is_some() && !self.crosses(winner) {
            return Some((Class::MetadataChanged, "changed the schema or properties"));
        }
        if winner.txns.iter().any(|txn| self.applications.contains(txn.app_id.as_str())) {
            return Some((Class::ConcurrentTransaction, "loaded the same file or stream"));
        }
        if self.by_rows {
            return None;
        }
        if !self.may_precede(winner) && self.has_read_any(winner.new_rows()) {
            return Some((Class::ConcurrentAppend, "added rows where this transaction read"));
        }
        let removed: Vec<_> = winner.removes.iter().map(|remove| file_key(&remove.path)).collect();
        let seen: Vec<Arc<_>> = removed.iter().filter_map(|key| base.files.get(key).cloned()).collect();
        if self.reads.matches_any(&seen) {
            return Some((Class::ConcurrentDeleteRead, "removed a file that this transaction read"));
        }
        if self.returning.iter().any(|id| !winner.keeps_dropped(*id)) && !winner.rewritten_files().is_empty() {
            return Some((
                Class::ConcurrentDeleteRead,
                "rewrote rows without a column that this transaction brings back",
            ));
        }
        let both = removed.iter().any(|key| self.removed_files.contains(key.as_str()));
        both.then_some((Class::ConcurrentDeleteDelete, "removed a file that this transaction removes"))
    }

    /// Whether the transaction can be carried across a commit's metadata.
    fn crosses(&mut self, winner: &Commit) -> bool {
        let after = |before: Arc<Definition>| {
            let after = winner.metadata.as_ref()?.definition().ok()?;
            (winner.continuity() == Continuity::Kept && after.is_online_change_from(&before)).then(|| Arc::new(after))
        };
        self.carried_to = self.carried_to.take().and_then(after);
        self.carried_to.is_some()
    }

    fn has_read_any(&self, mut files: Vec<Arc<DataFile>>) -> bool {
        if !self.reads.is_empty() && self.has_stale_types() {
            files = files.iter().map(|file| DataFile::new(Add { stats: None, ..file.add.clone() })).collect();
        }
        self.reads.matches_any(&files)
    }
}
