//! The catalog's log: numbered entries of edits, each written only if absent.
//!
//! Entries are never deleted, so a missing next entry always means that the cached names are current. A checkpoint
//! is an entry whose edits build the whole state.

use levee_schema::{Class, Error, Result, error, refuse};
use levee_store::{Folder, Path, Slot};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::names::FIRST_OID;
use crate::{Edit, Names, OID_STRIDE, SchemaName};

/// The version of the warehouse's layout and of these entries.
const FORMAT: u64 = 1;
const CHECKPOINT_INTERVAL: u64 = 100;
const ENTRY: &str = "json";
const CHECKPOINT: &str = "checkpoint.json";

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u64,
    /// Makes the entry's bytes unique.
    id: Uuid,
    edits: Vec<Edit>,
}

/// The names after `entries` entries.
#[derive(Clone, Debug, Default)]
struct State {
    entries: u64,
    names: Names,
}

#[derive(Debug)]
pub(crate) struct Journal {
    folder: Folder,
    state: Mutex<State>,
}

impl Journal {
    /// Opens the log, and starts it in a new warehouse.
    pub(crate) async fn open(folder: Folder) -> Result<Self> {
        let files = folder.list().await?;
        let journal = Self { folder, state: Mutex::default() };
        let number = |path: &Path| path.filename()?.strip_suffix(CHECKPOINT)?.trim_end_matches('.').parse::<u64>().ok();
        if let Some(last) = files.iter().filter_map(|file| number(&file.location)).max() {
            let bytes = journal.folder.get(&journal.path(last, CHECKPOINT)).await?;
            journal.advance(State { entries: last, names: Names::default() }, &bytes)?;
        }
        if journal.refresh().await?.entries == 0 {
            let schema = SchemaName::initial();
            let first = encode(vec![
                Edit::CreateCatalog(schema.catalog.clone(), FIRST_OID),
                Edit::CreateSchema(schema, FIRST_OID + OID_STRIDE),
            ])?;
            journal.folder.create(&journal.path(0, ENTRY), first.into()).await?;
        }
        Ok(journal)
    }

    fn path(&self, number: u64, suffix: &str) -> Path {
        self.folder.file(&format!("{number:020}.{suffix}"))
    }

    /// The names with every edit that was acknowledged before this call, by any server.
    pub(crate) async fn latest(&self) -> Result<Names> {
        Ok(self.refresh().await?.names)
    }

    async fn refresh(&self) -> Result<State> {
        let mut state = self.state.lock().clone();
        while let Some(bytes) = self.folder.get_if_present(&self.path(state.entries, ENTRY)).await? {
            state = self.advance(state, &bytes)?;
        }
        Ok(state)
    }

    fn advance(&self, mut state: State, entry: &[u8]) -> Result<State> {
        let damaged =
            |cause: &dyn std::fmt::Display| error!(Corrupt, "Catalog entry {} is damaged: {cause}", state.entries);
        let entry: serde_json::Value = serde_json::from_slice(entry).map_err(|cause| damaged(&cause))?;
        if let Some(format) = entry["format"].as_u64().filter(|format| *format > FORMAT) {
            refuse!(Unsupported, "The warehouse has format {format}, and this Levee knows {FORMAT}. Upgrade Levee.");
        }
        for edit in Entry::deserialize(entry).map_err(|cause| damaged(&cause))?.edits {
            state.names.apply_in_place(&edit).map_err(|cause| damaged(&cause))?;
        }
        state.entries += 1;
        let mut shared = self.state.lock();
        if state.entries > shared.entries {
            *shared = state.clone();
        }
        Ok(state)
    }

    /// Makes all the edits visible at once, or none.
    pub(crate) async fn commit(&self, edits: Vec<Edit>) -> Result<()> {
        let mut state = self.refresh().await?;
        let bytes = encode(edits.clone())?;
        loop {
            let mut trial = state.names.clone();
            edits.iter().try_for_each(|edit| trial.apply_in_place(edit)).map_err(overtaken)?;
            match self.folder.create(&self.path(state.entries, ENTRY), bytes.clone().into()).await? {
                Slot::Theirs(theirs) => state = self.advance(state, &theirs)?,
                Slot::Ours => break,
            }
        }
        let number = state.entries;
        let names = self.advance(state, &bytes)?.names;
        if number.is_multiple_of(CHECKPOINT_INTERVAL)
            && let Err(cause) = self.folder.put(&self.path(number, CHECKPOINT), encode(names.to_edits())?.into()).await
        {
            tracing::warn!(%cause, "no catalog checkpoint was written");
        }
        Ok(())
    }
}

fn encode(edits: Vec<Edit>) -> Result<Vec<u8>> {
    serde_json::to_vec(&Entry { format: FORMAT, id: Uuid::new_v4(), edits })
        .map_err(|cause| error!(Internal, "{cause}"))
}

/// The edits were valid when they were staged, so another transaction got there first.
fn overtaken(cause: Error) -> Error {
    let class = if cause.class == Class::TableExists { Class::ProtocolChanged } else { Class::MetadataChanged };
    Error::new(class, "Another commit changed the catalog first.")
        .with_detail(&cause.message)
        .with_hint("Run the transaction again.")
}
