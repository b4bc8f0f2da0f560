//! What a change of a table's definition would do to the transactions that are open, for EXPLAIN IMPACT.

use std::sync::{Arc, Weak};

use levee_catalog::TableName;
use levee_delta::{Commit, Continuity, Snapshot, StreamRules};
use levee_error::Result;
use levee_schema::Definition;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::carry::CatchUp;
use crate::{Draft, Participant, RuleBinder, Transaction};

/// A transaction's drafts by table id, as they were when it last [showed](Transaction::show_writes) them.
pub(crate) type Shown = Mutex<Vec<(Uuid, Draft)>>;

/// Lets other connections see what a transaction has staged, for as long as that is open.
#[derive(Clone, Debug, Default)]
pub struct OpenWrites(Weak<Shown>);

impl OpenWrites {
    /// Its draft of the table with this id, if it writes to that.
    pub fn draft_of(&self, table: Uuid) -> Option<Draft> {
        self.0.upgrade()?.lock().iter().find(|(id, _)| *id == table).map(|(_, draft)| draft.clone())
    }
}

impl Transaction {
    /// Brings what others see up to date with what is staged.
    pub fn show_writes(&self) {
        self.show(|table| table.changes_existing_table().then(|| table.draft.clone()));
    }

    /// Shows which tables it writes, this one among them. Their drafts are about to change, and so are not shared.
    pub fn show_writing(&self, target: &TableName) -> OpenWrites {
        self.show(|table| {
            (table.changes_existing_table() || table.entry.name == *target).then(|| table.draft.without_changes())
        })
    }

    fn show(&self, draft_of: impl Fn(&Participant) -> Option<Draft>) -> OpenWrites {
        *self.shown.lock() =
            self.participants.values().filter_map(|table| Some((table.entry.id, draft_of(table)?))).collect();
        OpenWrites(Arc::downgrade(&self.shown))
    }
}

/// A commit that changes a table's definition, and is not made.
pub struct Rehearsal {
    table: Participant,
    before: Arc<Snapshot>,
    /// Without its files.
    commit: Commit,
    after: Arc<Snapshot>,
}

impl Participant {
    /// Gives a copy of a transaction's table another definition, to see what queries make of that. It must not be
    /// run or committed then.
    pub fn suppose(&mut self, definition: Arc<Definition>, continuity: Continuity) -> Result<()> {
        self.draft = self.draft.without_changes();
        self.draft.reads = Default::default();
        self.draft.continuity = continuity;
        self.draft.snapshot.set_definition(Arc::unwrap_or_clone(definition))
    }

    /// What committing this definition would be. Fails if Levee could not write the table that results.
    pub async fn rehearse(&self, definition: Arc<Definition>, continuity: Continuity) -> Result<Rehearsal> {
        let (log, before) = self.committed()?;
        let mut draft = Draft::new(&log, Some(before.clone()), &self.draft.user);
        draft.stage(crate::TableChange { definition: Some(definition), continuity, ..Default::default() }).await?;
        let commit = draft.to_commit(Some(&before))?.following(Some(&before))?;
        let after = Arc::new(before.after_commit(before.version.next(), &commit)?);
        Ok(Rehearsal { table: self.clone(), before, commit, after })
    }
}

impl Rehearsal {
    /// The Delta features that the table would gain.
    pub fn new_features(&self) -> Vec<String> {
        self.after.protocol.features().difference(&self.before.protocol.features()).cloned().collect()
    }

    /// Fails with the error that would end a stream, as far as the definition does that.
    pub fn check_stream(&self, rules: &StreamRules) -> Result<()> {
        let version = self.after.version.max(rules.start.next());
        rules
            .files_to_send(version, &self.commit, &mut self.before.definition.clone())
            .map(drop)
            .map_err(|(end, _)| end)
    }

    /// Fails as the commit of another transaction's draft would, if this came first.
    pub async fn check_draft(&self, mut draft: Draft, rules: &dyn RuleBinder) -> Result<()> {
        let table = &self.table.table;
        // Whatever it writes must not outlast this.
        draft.scratch = levee_data::Scratch::new(table.log.table.clone());
        table.catch_up_draft(&mut draft, rules).await?;
        draft.footprint().check_against(self.after.version, &self.commit)?;
        CatchUp { table, latest: &self.after, arrived: Vec::new(), rules: Some(rules) }
            .bring(&mut draft)
            .await
            .map(drop)
    }
}
