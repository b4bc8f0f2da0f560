//! The catalog's log: numbered entries of edits, each written only if absent.
//!
//! Entries are never deleted, so a missing next entry always means that the cached names are current, and a decision
//! is never forgotten. A checkpoint is an entry whose edits build the whole state.
//!
//! An entry may also decide a transaction over several tables. Such an entry is written only if no earlier one decides
//! that transaction, and put-if-absent makes sure that its writer has seen all earlier ones. So each transaction gets
//! at most one decision.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use imbl::OrdMap;
use levee_delta::Ticket;
use levee_error::{Class, Error, Result, error, refuse};
use levee_store::{CreateOutcome, Folder, Path, Probed, new_id};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::names::FIRST_OID;
use crate::{Edit, Names, OID_STRIDE, SchemaName};

/// The latest version of the warehouse's layout and of these entries. A warehouse has the lowest that serves it.
const FORMAT: u64 = 3;
const CHECKPOINT_INTERVAL: u64 = 100;
const PARALLEL_READS: usize = 16;
const ENTRY: &str = "json";
const CHECKPOINT: &str = "checkpoint.json";
/// The decisions of older entries are read from the store.
const CACHED_DECISIONS: u64 = 1000;

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u64,
    /// Makes the entry's bytes unique.
    id: Uuid,
    edits: Vec<Edit>,
    /// A prepared transaction, and whether it commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decides: Option<(Uuid, bool)>,
}

/// The outcome of a prepared transaction, which never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The entry of this number commits it.
    Committed(u64),
    /// It will never commit.
    Aborted,
}

#[derive(Clone, Debug, Default)]
struct State {
    names: Names,
    /// What each entry from `cached_from` on has decided.
    decisions: OrdMap<u64, (Uuid, bool)>,
    cached_from: u64,
}

/// The catalog's log, and the latest names that this server has read from it.
#[derive(Debug)]
pub struct Journal {
    folder: Folder,
    state: Mutex<State>,
    /// This server's writers take turns, rather than race each other.
    writing: tokio::sync::Mutex<()>,
}

impl Journal {
    /// Opens the log, and starts it in a new warehouse.
    ///
    /// Fails with `Unsupported` if a newer Levee wrote it, and with `Corrupt` if an entry does not parse or apply.
    pub async fn open(folder: Folder) -> Result<Self> {
        let files = folder.list().await?;
        let journal = Self { folder, state: Mutex::default(), writing: Default::default() };
        let number = |path: &Path| path.filename()?.strip_suffix(CHECKPOINT)?.trim_end_matches('.').parse::<u64>().ok();
        if let Some(last) = files.iter().filter_map(|file| number(&file.location)).max() {
            let bytes = journal.folder.get(&journal.path(last, CHECKPOINT)).await?;
            let mut empty = State::default();
            (empty.names.position, empty.cached_from) = (last, last + 1);
            journal.advance(empty, &bytes)?;
        }
        if journal.refresh().await?.names.position == 0 {
            let schema = SchemaName::initial();
            let first = [
                Edit::CreateCatalog(schema.catalog.clone(), FIRST_OID),
                Edit::CreateSchema(schema, FIRST_OID + OID_STRIDE),
            ];
            journal.folder.create(&journal.path(0, ENTRY), encode(&first, None, 1)?.into()).await?;
            journal.refresh().await?;
        }
        Ok(journal)
    }

    fn path(&self, number: u64, suffix: &str) -> Path {
        self.folder.file(&format!("{number:020}.{suffix}"))
    }

    /// The names with every edit that was acknowledged before this call, by any server.
    pub async fn latest(&self) -> Result<Names> {
        Ok(self.refresh().await?.names)
    }

    /// The latest names that this server has seen.
    pub fn cached(&self) -> Names {
        self.state.lock().names.clone()
    }

    async fn refresh(&self) -> Result<State> {
        let mut state = self.state.lock().clone();
        let mut entries = Vec::new();
        while let Some(bytes) = self.read(state.names.position + entries.len() as u64).await? {
            entries.push(bytes);
        }
        if !entries.is_empty() {
            // A write to a table is lost with its name, and a publish must not outlast its decision.
            self.folder.sync().await?;
        }
        for bytes in entries {
            state = self.advance(state, &bytes)?;
        }
        Ok(state)
    }

    async fn read(&self, number: u64) -> Result<Option<Bytes>> {
        let path = self.path(number, ENTRY);
        match self.folder.probe(&path).await? {
            Probed::Absent => Ok(None),
            Probed::Small(bytes) => Ok(Some(bytes)),
            Probed::Large => self.folder.get(&path).await.map(Some),
        }
    }

    /// When the log was started, in milliseconds.
    pub async fn started_at(&self) -> Result<i64> {
        Ok(self
            .folder
            .head(&self.path(0, ENTRY))
            .await?
            .map_or(i64::MAX, |first| first.last_modified.timestamp_millis()))
    }

    /// The ids of the tables that have a part in the transactions which these entries commit.
    pub async fn decided_tables(&self, entries: Range<u64>) -> Result<BTreeSet<Uuid>> {
        let read = |number| async move { decode(number, &self.folder.get(&self.path(number, ENTRY)).await?) };
        let mut entries = stream::iter(entries).map(read).buffer_unordered(PARALLEL_READS);
        let mut tables = BTreeSet::new();
        while let Some(Entry { edits, decides, .. }) = entries.try_next().await? {
            let edits = edits.into_iter().filter(|_| matches!(decides, Some((_, true))));
            tables.extend(edits.filter_map(|edit| if let Edit::Expect(_, id) = edit { Some(id) } else { None }));
        }
        Ok(tables)
    }

    fn advance(&self, mut state: State, entry: &[u8]) -> Result<State> {
        let number = state.names.position;
        let Entry { format, edits, decides, .. } = decode(number, entry)?;
        state.names.format = state.names.format.max(format);
        edits.iter().try_for_each(|edit| state.names.apply_in_place(edit)).map_err(|cause| damaged(number, &cause))?;
        let name_changes =
            edits.iter().filter(|edit| matches!(edit, Edit::Create(_) | Edit::Drop(..) | Edit::Rename(..)));
        if matches!(decides, Some((_, true))) || name_changes.count() > 1 {
            state.names.last_compound = number;
        }
        state.decisions.extend(decides.map(|decision| (number, decision)));
        if number >= state.cached_from + CACHED_DECISIONS {
            state.decisions.remove(&state.cached_from);
            state.cached_from += 1;
        }
        state.names.position += 1;
        let mut shared = self.state.lock();
        if state.names.position > shared.names.position {
            *shared = state.clone();
        }
        Ok(state)
    }

    /// A transaction's decision, if that is among the entries that this server has seen.
    pub async fn decision(&self, ticket: Ticket) -> Result<Option<Decision>> {
        let state = self.state.lock().clone();
        self.decision_in(&state, ticket).await
    }

    async fn decision_in(&self, state: &State, ticket: Ticket) -> Result<Option<Decision>> {
        let ours = |number, (id, commits)| {
            (id == ticket.id).then_some(if commits { Decision::Committed(number) } else { Decision::Aborted })
        };
        for number in ticket.since..state.cached_from {
            let entry = decode(number, &self.folder.get(&self.path(number, ENTRY)).await?)?;
            if let Some(decision) = entry.decides.and_then(|decides| ours(number, decides)) {
                return Ok(Some(decision));
            }
        }
        Ok(state.decisions.range(ticket.since..).find_map(|(number, decides)| ours(*number, *decides)))
    }

    /// Makes all the edits visible at once, or none.
    ///
    /// Fails with SQLSTATE 40001 if another commit has made an edit invalid. After `CommitUnknown`, the edits may have
    /// been written or may yet appear.
    pub async fn commit(&self, edits: &[Edit]) -> Result<()> {
        self.append(edits, None).await.map(drop)
    }

    /// Commits a prepared transaction together with its edits, or with `None` aborts it. An earlier decision stands,
    /// and is returned. This fails as [`Self::commit`] does.
    pub async fn decide(&self, ticket: Ticket, edits: Option<&[Edit]>) -> Result<Decision> {
        self.append(edits.unwrap_or_default(), Some((ticket, edits.is_some()))).await
    }

    async fn append(&self, edits: &[Edit], decides: Option<(Ticket, bool)>) -> Result<Decision> {
        let bytes = encode(edits, decides.map(|(ticket, commits)| (ticket.id, commits)), self.cached().format)?;
        let write_lock = self.writing.lock().await;
        let mut state = self.refresh().await?;
        loop {
            if let Some((ticket, _)) = decides
                && let Some(earlier) = self.decision_in(&state, ticket).await?
            {
                return Ok(earlier);
            }
            let mut trial = state.names.clone();
            edits.iter().try_for_each(|edit| trial.apply_in_place(edit)).map_err(lost_race)?;
            match self.folder.create(&self.path(state.names.position, ENTRY), bytes.clone().into()).await? {
                CreateOutcome::Exists(theirs) => {
                    self.folder.sync().await?;
                    state = self.advance(state, &theirs)?;
                }
                CreateOutcome::Created => break,
            }
        }
        let number = state.names.position;
        let names = self.advance(state, &bytes)?.names;
        drop(write_lock);
        if number.is_multiple_of(CHECKPOINT_INTERVAL)
            && let Err(cause) = self
                .folder
                .put(&self.path(number, CHECKPOINT), encode(&names.to_edits(), None, names.format)?.into())
                .await
        {
            tracing::warn!(%cause, "no catalog checkpoint was written");
        }
        Ok(if matches!(decides, Some((_, false))) { Decision::Aborted } else { Decision::Committed(number) })
    }
}

/// An entry that could not be read back would close the warehouse for good, so it is never written.
fn encode(edits: &[Edit], decides: Option<(Uuid, bool)>, least_format: u64) -> Result<Vec<u8>> {
    let format = edits.iter().map(Edit::format).fold(least_format, u64::max);
    serde_json::to_vec(&Entry { format, id: new_id(), edits: edits.to_vec(), decides })
        .and_then(|bytes| serde_json::from_slice::<Entry>(&bytes).map(|_| bytes))
        .map_err(|cause| error!(Unsupported, "The catalog cannot hold this definition: {cause}."))
}

fn decode(number: u64, bytes: &[u8]) -> Result<Entry> {
    let entry: serde_json::Value = serde_json::from_slice(bytes).map_err(|cause| damaged(number, &cause))?;
    if let Some(format) = entry["format"].as_u64().filter(|format| *format > FORMAT) {
        refuse!(Unsupported, "The warehouse has format {format}, and this Levee knows {FORMAT}. Upgrade Levee.");
    }
    Entry::deserialize(entry).map_err(|cause| damaged(number, &cause))
}

fn damaged(number: u64, cause: &dyn std::fmt::Display) -> Error {
    error!(Corrupt, "Catalog entry {number} is damaged: {cause}")
}

/// The edits were valid when they were staged, so another transaction got there first.
fn lost_race(cause: Error) -> Error {
    let class = if cause.class == Class::TableExists { Class::ProtocolChanged } else { Class::MetadataChanged };
    Error::new(class, "Another commit changed the catalog first.")
        .with_detail(&cause.message)
        .with_hint("Run the transaction again.")
}
