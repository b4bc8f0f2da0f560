//! What a transaction has read of one table and staged for it: the next commit, in the making.
//!
//! A draft starts from a pinned snapshot and keeps its own copy of that, so a transaction reads its own writes.
//! Statements only add and remove files, and the draft keeps the net effect:
//!
//! ```text
//! statement    stages                  adds    removes
//! INSERT       add b                   b
//! UPDATE       remove a and b, add c   c       a          b never reaches the log
//! ```
//!
//! A few appended rows are buffered in memory instead, so that many small INSERTs can share one file. They are flushed
//! before anything reads the table or changes its definition.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use imbl::{OrdMap, Vector};
use levee_data::{ChangeType, FileReader, FileWriter, Scratch, partition_texts, remember_keys, respelled_files};
use levee_delta::{Continuity, DataFile, Log, Operation, Reads, Snapshot, Txn, Version};
use levee_error::{Result, refuse};
use levee_memory::Share;
use levee_schema::{Definition, Isolation};
use levee_store::Folder;
use levee_values::{Arrow, Zone};

use crate::change::{Arrivals, DataChange, MAX_BUFFERED_BYTES, Swap, TableChange};
use crate::keys::KeyState;
use crate::marks::Taken;
use crate::online::Online;
use crate::pins::Merge;

/// More batches than this are joined, since each check of a key goes through them all.
const MAX_BUFFERED_BATCHES: usize = 64;

/// One transaction's uncommitted changes to one table. A clone shares its reads and its uncommitted files.
#[derive(Clone, Debug)]
pub struct Draft {
    /// The pinned snapshot, or nothing for a table that this draft creates.
    pub(crate) base: Option<Arc<Snapshot>>,
    /// The table as the transaction sees it, but for `buffered`.
    pub(crate) snapshot: Snapshot,
    /// The later compactions whose files both have.
    pub(crate) adopted: Vec<Version>,
    pub(crate) sets_protocol: bool,
    pub(crate) sets_metadata: bool,
    pub(crate) adds: OrdMap<String, Arc<DataFile>>,
    /// Files of `base`, each with whether its removal changes data.
    pub(crate) removes: OrdMap<String, (Arc<DataFile>, bool)>,
    /// Appended rows that are in no file yet.
    pub(crate) buffered: Vector<RecordBatch>,
    buffered_bytes: usize,
    /// How far each application has come with this commit.
    pub(crate) txns: OrdMap<String, Txn>,
    pub(crate) change_files: Vector<Arc<DataFile>>,
    /// Changes that no change data file records yet.
    pub(crate) unrecorded_changes: Vector<(Arc<DataFile>, ChangeType)>,
    /// Whether rows that only moved share a file with rows that changed, so that the files alone tell too much.
    pub(crate) mixes_moved_rows: bool,
    /// Whether every row was replaced, so that the files alone tell the change, whatever schemas they have.
    pub(crate) replaces_all_rows: bool,
    pub(crate) continuity: Continuity,
    pub(crate) online: Online,
    pub(crate) keys: KeyState,
    /// The numbers that it has given to Databricks's identity columns. Clones share them.
    pub(crate) taken: Taken,
    pub(crate) operations: Vector<Operation>,
    pub(crate) isolation: Isolation,
    pub(crate) user: String,
    /// What the transaction has read. Nothing is ever taken out, not even by a rollback to a savepoint.
    pub reads: Reads,
    /// Owns the files that are written for this draft, and deletes those that are not committed.
    pub scratch: Scratch,
}

impl Draft {
    /// A draft with nothing staged, on a pinned snapshot or for a new table. Its commit will name `user`.
    pub fn new(log: &Log, base: Option<Arc<Snapshot>>, user: &str) -> Self {
        Self::in_folder(&log.table, base, user)
    }

    fn in_folder(table: &Folder, base: Option<Arc<Snapshot>>, user: &str) -> Self {
        let snapshot = base.as_deref().cloned().unwrap_or_default();
        Self {
            isolation: snapshot.definition.properties.isolation(),
            sets_protocol: base.is_none(),
            sets_metadata: false,
            adopted: Vec::new(),
            continuity: Continuity::Kept,
            online: Online::of(base.as_deref()),
            keys: KeyState::default(),
            taken: Taken::default(),
            base,
            snapshot,
            adds: OrdMap::new(),
            removes: OrdMap::new(),
            buffered: Vector::new(),
            buffered_bytes: 0,
            txns: OrdMap::new(),
            change_files: Vector::new(),
            unrecorded_changes: Vector::new(),
            mixes_moved_rows: false,
            replaces_all_rows: false,
            operations: Vector::new(),
            user: user.to_owned(),
            reads: Reads::default(),
            scratch: Scratch::new(table.clone()),
        }
    }

    /// The pinned snapshot, or nothing if this draft creates the table.
    pub fn base(&self) -> Option<&Arc<Snapshot>> {
        self.base.as_ref()
    }

    /// The table's definition, with any change that is staged.
    pub fn definition(&self) -> Arc<Definition> {
        self.snapshot.definition.clone()
    }

    /// The table with everything that is staged, but for the rows that are in no file yet.
    pub(crate) fn unflushed_snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The table with everything that is staged. This flushes buffered rows, and fails if that does.
    pub async fn snapshot(&mut self) -> Result<&Snapshot> {
        self.flush().await?;
        Ok(&self.snapshot)
    }

    /// Fails with `UnwritableFeature` if writing the table needs a feature that Levee lacks.
    pub fn check_writable(&self) -> Result<()> {
        self.snapshot.check_writable()
    }

    pub(crate) fn raise_isolation(&mut self, isolation: Isolation) {
        self.isolation = self.isolation.max(isolation);
    }

    /// The same pin with nothing staged. What was read stays read.
    pub(crate) fn without_changes(&self) -> Self {
        Self {
            reads: self.reads.clone(),
            adopted: self.adopted.clone(),
            ..Self::in_folder(self.scratch.table(), self.base.clone(), &self.user)
        }
    }

    /// Takes a later compaction's files in place of those that it has merged, unless this has changed one of those.
    pub(crate) fn adopt(&mut self, version: Version, merges: &[Merge]) {
        let can_adopt =
            !self.adopted.contains(&version) && merges.iter().all(|merge| merge.is_seen_whole_by(&self.snapshot));
        if let Some(base) = self.base.as_mut().filter(|_| can_adopt) {
            for merge in merges {
                merge.apply_to(Arc::make_mut(base));
                merge.apply_to(&mut self.snapshot);
            }
            self.adopted.push(version);
        }
    }

    /// Whether there is nothing to commit. Reads alone do not count.
    pub fn is_empty(&self) -> bool {
        !self.sets_protocol
            && !self.sets_metadata
            && self.adds.is_empty()
            && self.removes.is_empty()
            && self.buffered.is_empty()
            && self.txns.is_empty()
            && !self.keys.is_guard
    }

    /// How far an application has written to the table, in its own count, including what is staged.
    pub fn app_version(&self, application: &str) -> Option<i64> {
        self.txns.get(application).map(|txn| txn.version).or(self.snapshot.app_version(application))
    }

    pub(crate) fn changes_metadata(&self) -> bool {
        self.sets_metadata
    }

    pub(crate) fn has_read(&self) -> bool {
        !self.reads.is_empty()
    }

    /// Stages nothing but the definition as it is. That conflicts with every write that this has not seen, and every
    /// later write that has not seen this.
    pub(crate) fn touch_metadata(&mut self, operation: Operation) {
        self.sets_metadata = true;
        self.continuity = self.continuity.max(Continuity::Interrupted);
        self.operations.push_back(operation);
    }

    /// Whether this draft adds the file.
    pub fn is_staged(&self, file: &DataFile) -> bool {
        self.adds.contains_key(&file.key())
    }

    /// The files that it adds and has written itself.
    pub(crate) fn written_files(&self) -> Vec<Arc<DataFile>> {
        self.adds.iter().filter(|(key, _)| !self.removes.contains_key(*key)).map(|(_, file)| file.clone()).collect()
    }

    /// The keys of the files that hold only rows which this draft has inserted, if the table is online.
    pub fn inserted_files(&self) -> impl Iterator<Item = &String> {
        self.online.inserted.iter()
    }

    /// Whether it has replaced the columns of the pinned snapshot.
    pub(crate) fn replaces_columns(&self) -> bool {
        self.continuity == Continuity::Broken
    }

    pub(crate) fn is_blind_append(&self) -> bool {
        !self.has_read() && self.removes.is_empty()
    }

    /// Stages a statement's change.
    ///
    /// Fails with `AppendOnly` if that would remove or change rows of an append-only table, and with
    /// `UnwritableFeature` if Levee could not write the table that results. The draft must then not be committed.
    pub async fn stage(&mut self, change: TableChange) -> Result<()> {
        self.note_for_carrying(&change);
        self.keys.touched.include(&change.touches());
        self.keys.expects_repeats |= change.expects_repeats;
        let TableChange {
            replaces_all, swaps, definition, rows, app_versions, operation, marks, dropped_feature, ..
        } = change;
        if replaces_all {
            let removed = self.snapshot().await?.files();
            self.reads.record_everything();
            self.replaces_all_rows = true;
            self.swap(Swap::of_rows(removed, Vec::new()))?;
        }
        swaps.into_iter().try_for_each(|swap| self.swap(swap))?;
        if let Some(definition) = definition {
            let old = self.definition();
            self.set_definition(Arc::unwrap_or_clone(definition)).await?;
            self.respell_partitions(&old)?;
            Box::pin(self.count_rows()).await?;
        }
        if let Some(feature) = dropped_feature {
            self.snapshot.drop_feature(&feature);
            self.sets_protocol = true;
        }
        self.taken.note(marks, &self.snapshot.definition);
        if let Some(rows) = rows {
            self.buffer_rows(rows).await?;
        }
        self.txns.extend(app_versions.into_iter().map(|(id, version)| {
            (id.clone(), Txn { app_id: id, version, last_updated: Some(levee_store::now_millis()) })
        }));
        self.operations.extend(operation);
        Ok(())
    }

    /// A change whose arrivals cannot be seen to at the commit counts as having read everything instead.
    fn note_for_carrying(&mut self, change: &TableChange) {
        let online = &self.online;
        let is_first = online.arrivals.is_none() && self.is_empty();
        let spoils_conversion = online.converts()
            && (change.definition.is_some() || change.swaps.iter().any(|swap| !swap.removed.is_empty()));
        match &change.arrivals {
            _ if spoils_conversion => self.reads.record_everything(),
            None => {}
            Some(Arrivals::Checked) if online.is_on => {}
            Some(arrivals) if online.is_on && is_first => {
                self.online.arrivals = Some(arrivals.clone());
                self.online.converted =
                    change.swaps.iter().map(|swap| (swap.removed.clone(), swap.added.clone())).collect();
            }
            Some(_) => self.reads.record_everything(),
        }
        self.replaces_all_rows |= matches!(change.arrivals, Some(Arrivals::Converted(_)));
        self.continuity = self.continuity.max(change.continuity);
        self.online.filled.extend(&change.filled);
        change.kept_columns.iter().for_each(|ids| self.online.note_rewrite(ids));
    }

    /// The protocol that a definition needs comes with it.
    async fn set_definition(&mut self, mut definition: Definition) -> Result<()> {
        self.flush().await?;
        match self.continuity {
            Continuity::Broken => definition.forget_dropped(),
            _ => definition.remember_dropped(&self.snapshot.definition, levee_store::now_millis()),
        }
        // The catalog gets what it relies on as the transaction has it, so nothing may be merged into that.
        self.online.is_on &=
            definition.properties.is_online() && definition.relied_on() == self.snapshot.definition.relied_on();
        let old_protocol = self.snapshot.protocol.clone();
        self.snapshot.set_definition(definition)?;
        self.sets_protocol |= self.snapshot.protocol != old_protocol;
        self.sets_metadata = true;
        Ok(())
    }

    /// Adds files again if a partition column has changed its type. A file that came meanwhile would be left out, so
    /// the whole table counts as read.
    fn respell_partitions(&mut self, old: &Definition) -> Result<()> {
        let new = self.definition();
        let types = |of: &Definition| {
            of.partition_indices().into_iter().map(|at| of.columns[at].data_type.plain()).collect::<Vec<_>>()
        };
        if old.physical_partition_columns() != new.physical_partition_columns()
            || types(old) == types(&new)
            || self.online.converts()
        {
            return Ok(());
        }
        self.reads.record_everything();
        self.respell(&self.snapshot.files())
    }

    /// Adds those of some files again whose partition values the present types spell otherwise.
    pub(crate) fn respell(&mut self, files: &[Arc<DataFile>]) -> Result<()> {
        respelled_files(files, &self.definition())?
            .into_iter()
            .for_each(|(file, respelled)| self.restate(file, &respelled));
        Ok(())
    }

    /// Row ids take a count of each file's rows, which not every writer has recorded.
    async fn count_rows(&mut self) -> Result<()> {
        if !self.snapshot.protocol.lists("rowTracking") {
            return Ok(());
        }
        let reader = FileReader::of_all_columns(self.scratch.table().clone(), self.definition(), Zone::utc());
        for file in self.snapshot.files().into_iter().filter(|file| file.stored_rows().is_none()).collect::<Vec<_>>() {
            let counted = DataFile::new(file.counted(reader.stored_rows(&file).await?));
            self.restate(file, &counted);
        }
        Ok(())
    }

    /// Writes a file's action anew.
    fn restate(&mut self, file: Arc<DataFile>, new: &Arc<DataFile>) {
        let new = new.with_data_change(self.adds.get(&file.key()).is_some_and(|staged| staged.add.data_change));
        if !self.is_staged(&file) {
            self.removes.insert(file.key(), (file, false));
        }
        self.snapshot.add_file(new.clone());
        self.adds.insert(new.key(), new);
    }

    async fn buffer_rows(&mut self, rows: RecordBatch) -> Result<()> {
        let bytes = rows.get_array_memory_size();
        // Buffered rows may come to share a file with others', and must not be what fails it.
        for index in self.snapshot.definition.partition_indices() {
            partition_texts(rows.column(index), &self.snapshot.definition.columns[index])?;
        }
        if self.buffered_bytes + bytes > MAX_BUFFERED_BYTES {
            self.flush().await?;
        }
        self.buffered_bytes += bytes;
        self.buffered.extend((rows.num_rows() > 0).then_some(rows));
        if self.buffered.len() > MAX_BUFFERED_BATCHES {
            self.buffered = self.joined_buffers()?.into();
        }
        Ok(())
    }

    /// The buffered rows in as few batches as their time zones allow.
    fn joined_buffers(&self) -> Result<Vec<RecordBatch>> {
        let batches = Vec::from_iter(&self.buffered);
        let runs = batches.chunk_by(|a, b| a.schema() == b.schema());
        runs.map(|run| concat_batches(&run[0].schema(), run.iter().copied()).or_internal()).collect()
    }

    /// Writes the buffered rows to files, and stages those. If this fails, the rows stay buffered.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        if self.buffered.is_empty() {
            return Ok(());
        }
        let mut writer = FileWriter::new(self.scratch.clone(), self.definition(), &Share::unqueued());
        let batches = self.joined_buffers()?;
        for rows in &batches {
            writer.write(rows).await?;
        }
        let files = writer.finish().await?;
        if let ([file], [rows]) = (&files[..], &batches[..]) {
            remember_keys(self.scratch.table(), &self.snapshot.definition, file, rows)?;
        }
        (self.buffered, self.buffered_bytes) = (Vector::new(), 0);
        self.swap(Swap::of_rows(Vec::new(), files))
    }

    pub(crate) fn swap(&mut self, swap: Swap) -> Result<()> {
        self.online.note_swap(&swap);
        let Swap { removed, added, rows: change } = swap;
        let changes_data = !matches!(change, DataChange::None);
        if changes_data && !removed.is_empty() && self.snapshot.definition.properties.append_only() {
            refuse!(AppendOnly, "The table is append-only (delta.appendOnly), and this would remove or change rows.");
        }
        match change {
            DataChange::None => {}
            DataChange::Rows(files) => self.change_files.extend(files),
            DataChange::WholeFiles => {
                removed.iter().for_each(|file| self.note_deleted(file));
                self.unrecorded_changes.extend(added.iter().map(|file| (file.clone(), ChangeType::Insert)));
            }
        }
        for file in &removed {
            self.snapshot.remove_file(file);
            match self.adds.remove(&file.key()) {
                Some(staged) => self.mixes_moved_rows |= staged.add.data_change != changes_data,
                None => drop(self.removes.insert(file.key(), (file.clone(), changes_data))),
            }
        }
        for file in added.iter().map(|file| file.with_data_change(changes_data)) {
            self.snapshot.add_file(file.clone());
            self.adds.insert(file.key(), file);
        }
        // Once moved rows and changed rows share a file, no file can claim to change nothing.
        if self.mixes_moved_rows {
            let changes = |key: &String| !self.is_added_again(key);
            let adds = self.adds.iter().map(|(key, file)| (key.clone(), file.with_data_change(changes(key)))).collect();
            self.removes = self.removes.iter().map(|(key, (file, _))| (key.clone(), (file.clone(), true))).collect();
            self.adds = adds;
        }
        Ok(())
    }

    /// On an online table, the change feed gets only what is left of a transaction's own inserts.
    fn note_deleted(&mut self, file: &Arc<DataFile>) {
        let is_its_insert = |(other, change): &(Arc<DataFile>, _)| *change == ChangeType::Insert && other.is_same(file);
        let is_own = self.online.inserted.contains(&file.key());
        match is_own.then(|| self.unrecorded_changes.iter().position(is_its_insert)).flatten() {
            Some(position) => drop(self.unrecorded_changes.remove(position)),
            None => self.unrecorded_changes.push_back((file.clone(), ChangeType::Delete)),
        }
    }

    /// Whether a file of the pinned snapshot stays, with the same rows, and only its action is written anew.
    pub(crate) fn is_added_again(&self, key: &str) -> bool {
        matches!((self.removes.get(key), self.adds.get(key)), (Some((old, _)), Some(new)) if old.is_same(new))
    }
}
