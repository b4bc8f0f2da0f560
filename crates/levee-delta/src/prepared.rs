//! A table's side of a transaction over several tables.
//!
//! ```text
//! … ──▶ P: PREPARE, holding the staged actions ──▶ the actions themselves, or ABORT ──▶ …
//! ```
//!
//! To any other reader a PREPARE changes nothing. Three `txn` actions keep the state, since those outlast checkpoints
//! and need no table feature. A table is *pending* while its last prepare is not yet resolved.

use std::sync::Arc;

use levee_error::{Result, error};
use levee_store::new_id;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::action::Txn;
use crate::{Commit, CommitInfo, DataFile, Snapshot, Version};

/// The version of the last prepare, and of the last one that was resolved.
const PREPARED: &str = "levee-prepared";
const RESOLVED: &str = "levee-resolved";
/// The catalog entry that decided the last transaction that was published.
const DECIDED: &str = "levee-decided";

/// Names a transaction, and where in the catalog's log to look for its decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// Tells this transaction from every other.
    pub id: Uuid,
    /// How many entries the catalog's log had before the transaction was prepared. None of those decides it.
    pub since: u64,
}

/// A PREPARE entry, parsed: a commit that waits for its transaction's decision.
#[derive(Debug)]
pub struct Prepared {
    /// Where the entry stands in the table's log.
    pub version: Version,
    /// The transaction that it belongs to.
    pub ticket: Ticket,
    /// When it was written, in milliseconds.
    pub timestamp: i64,
    /// What it commits if its transaction does.
    pub staged: Commit,
}

fn marker(application: &str, value: u64) -> Txn {
    Txn { app_id: application.to_owned(), version: value.cast_signed(), last_updated: None }
}

/// A commit that changes no row.
fn marker_commit(operation: &str, staged: &Commit, markers: Vec<Txn>) -> Commit {
    let info = json!({"operation": operation, "userName": staged.info.0["userName"], "isBlindAppend": true, "txnId": new_id()});
    Commit { info: CommitInfo(info), txns: markers, ..Commit::default() }
}

impl Snapshot {
    fn marker_value(&self, application: &str) -> Option<u64> {
        self.txns.get(application).map(|txn| txn.version.unsigned_abs())
    }

    /// The version of the last PREPARE, whether or not it is resolved.
    pub fn last_prepare(&self) -> Option<Version> {
        self.marker_value(PREPARED).map(Version)
    }

    /// The version of the last PREPARE, if it is not yet resolved.
    pub fn pending_prepare(&self) -> Option<Version> {
        self.last_prepare().filter(|_| self.marker_value(PREPARED) > self.marker_value(RESOLVED))
    }

    /// The catalog entry that decided the last prepared transaction which this snapshot shows.
    pub fn last_decision(&self) -> Option<u64> {
        self.marker_value(DECIDED)
    }
}

impl Commit {
    /// The entry that holds this commit in waiting, to follow `latest`.
    pub fn prepare(&self, ticket: Ticket, latest: &Snapshot) -> Result<Self> {
        // What could not be published must not be prepared.
        self.clone().following(Some(latest))?;
        let mut prepare = marker_commit("PREPARE", self, vec![marker(PREPARED, latest.version.next().0)]);
        prepare.info.0["leveeTicket"] = json!(ticket);
        prepare.info.0["leveeStaged"] = String::from_utf8_lossy(&self.to_bytes()?).into();
        prepare.following(Some(latest))
    }

    /// A prepare that holds nothing, and so only makes other writers wait. Its writer follows it with a commit that
    /// [releases](Self::releasing) it.
    pub fn reservation(user: &str, ticket: Ticket, latest: &Snapshot) -> Result<Self> {
        Self { info: CommitInfo(json!({"userName": user})), ..Self::default() }.prepare(ticket, latest)
    }

    /// The same commit, which also resolves the reservation at a version.
    pub fn releasing(mut self, reservation: Version) -> Self {
        self.txns.push(marker(RESOLVED, reservation.0));
        self
    }
}

impl Prepared {
    /// Parses the entry at a version. Fails with `Corrupt` if it is not a PREPARE.
    pub fn of(version: Version, prepare: &Commit) -> Result<Self> {
        let info = &prepare.info.0;
        let mut staged = Commit::default();
        let parts = Ticket::deserialize(&info["leveeTicket"]).ok().zip(info["leveeStaged"].as_str());
        let (ticket, lines) =
            parts.ok_or_else(|| error!(Corrupt, "Version {version} is not the PREPARE that the log says."))?;
        staged.read(lines.as_bytes(), &version)?;
        Ok(Self { version, ticket, timestamp: prepare.info.timestamp().unwrap_or(0), staged })
    }

    /// The entry that resolves this one, to follow `latest`. `decided` is the catalog entry that committed it, if one
    /// did.
    pub fn resolution(&self, decided: Option<u64>, latest: &Snapshot) -> Result<Commit> {
        let resolved = marker(RESOLVED, self.version.0);
        let mut commit =
            decided.map_or_else(|| marker_commit("ABORT", &self.staged, Vec::new()), |_| self.staged.clone());
        commit.txns.extend([resolved].into_iter().chain(decided.map(|entry| marker(DECIDED, entry))));
        // Two servers that resolve it at once must not write the same bytes.
        commit.info.0["txnId"] = json!(new_id());
        commit.following(Some(latest))
    }

    /// Another program knows nothing of a prepare, and may have made `foreign` commits after it, up to `latest`. Mostly
    /// both can stand. If the other has only moved rows out of files that the prepared commit removes, as OPTIMIZE
    /// does, this returns a commit that moves them back, which has to come first.
    ///
    /// Fails with `Corrupt` if they cannot both stand: if the other has changed the definition or those rows, or has
    /// added rows that the prepared definition has not been checked against.
    pub fn make_way(&self, prepared: &Snapshot, foreign: &[Arc<Commit>], latest: &Snapshot) -> Result<Option<Commit>> {
        let lost = || {
            error!(
                Corrupt,
                "Another program wrote to this managed table across a committed transaction, whose part waits in version \
                 {}. A copy of the folder, as an external table, reads without that part.",
                self.version
            )
        };
        let admits_any_rows = self
            .staged
            .metadata
            .as_ref()
            .map_or(Ok(true), |new| new.definition().map(|new| new.admits_rows_of(&prepared.definition)))?;
        let clashes = |commit: &Arc<Commit>| {
            commit.metadata.is_some() || commit.protocol.is_some() || (!admits_any_rows && commit.changes_rows())
        };
        let is_ready =
            |table: &Snapshot| self.staged.removes.iter().all(|remove| table.contains(&DataFile::removed_by(remove)));
        if foreign.iter().any(clashes) {
            return Err(lost());
        } else if is_ready(latest) {
            return Ok(None);
        }
        let unmoved = without_moves(prepared, foreign, latest);
        if !is_ready(&unmoved) {
            return Err(lost());
        }
        let only_in = |these: &Snapshot, other: &Snapshot| {
            these.files().into_iter().filter(|file| !other.contains(file)).collect::<Vec<_>>()
        };
        let undo = Commit {
            removes: only_in(latest, &unmoved).iter().map(|file| file.removal(false)).collect(),
            adds: only_in(&unmoved, latest).iter().map(|file| file.with_data_change(false)).collect(),
            ..marker_commit("UNDO OPTIMIZE", &self.staged, Vec::new())
        };
        undo.following(Some(latest)).map(Some)
    }
}

/// `latest` with the same rows, but in the files that they had before the commits since `first` that only moved them.
fn without_moves(first: &Snapshot, commits: &[Arc<Commit>], latest: &Snapshot) -> Snapshot {
    let mut before = vec![first.clone()];
    for commit in commits {
        let mut next = before[before.len() - 1].clone();
        next.apply(next.version.next(), commit);
        before.push(next);
    }
    let mut unmoved = latest.clone();
    for (commit, before) in commits.iter().zip(&before).rev() {
        if !commit.changes_rows() && commit.adds.iter().all(|file| unmoved.contains(file)) {
            commit.adds.iter().for_each(|file| unmoved.remove_file(file));
            let touched = commit.removes.iter().map(DataFile::removed_by).chain(commit.adds.iter().cloned());
            touched.filter_map(|file| before.file_like(&file)).for_each(|file| unmoved.add_file(file.clone()));
        }
    }
    unmoved
}
