//! Making a draft's actions fit a later version, in which its files have lost rows or were merged into others.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use levee_data::{FileReader, deleted_rows, with_deleted_rows, write_deletion_vectors};
use levee_delta::{DataFile, Snapshot, Version};
use levee_error::{Error, Result, error};
use levee_values::Zone;
use roaring::RoaringTreemap;

use super::meanwhile::Moves;
use crate::Draft;

fn overtaken(what: &str) -> Error {
    error!(ConcurrentDeleteDelete, "A concurrent commit {what}.").with_hint("Run the transaction again.")
}

fn row_is_gone() -> Error {
    overtaken("changed or deleted a row that this transaction changes")
}

impl Draft {
    /// Makes it fit `latest`. It fitted the version `seen`.
    pub(crate) async fn rebase(&mut self, seen: Version, latest: &Snapshot, moves: &Moves) -> Result<()> {
        let removed = self.removes.values().map(|(file, _)| file.clone());
        let stale: Vec<_> = removed.filter(|file| !latest.contains(file)).collect();
        match (stale.is_empty(), self.moves_rows()) {
            (true, _) => Ok(()),
            (false, true) => Box::pin(self.take_in_deletions(stale, latest, moves)).await,
            (false, false) => Box::pin(self.follow_rows(stale, seen, latest, moves)).await,
        }
    }

    /// Deletes its rows where they are now.
    async fn follow_rows(
        &mut self,
        stale: Vec<Arc<DataFile>>,
        seen: Version,
        latest: &Snapshot,
        moves: &Moves,
    ) -> Result<()> {
        let mut ids = RoaringTreemap::new();
        for file in stale {
            let own = self.rows_lost(&file, self.adds.get(&file.key())).await?;
            self.removes.remove(&file.key());
            self.adds.remove(&file.key());
            match latest.file_like(&file) {
                Some(now) => self.delete_rows(now, own).await?,
                None => ids |= self.ids_at(&file, &own).await?,
            }
        }
        for file in latest.unordered_files().filter(|file| moves.to.contains(&file.key())).collect::<Vec<_>>() {
            let found = self.take_ids(file, &mut ids, seen).await?;
            self.delete_rows(file, found).await?;
        }
        if ids.is_empty() { Ok(()) } else { Err(row_is_gone()) }
    }

    /// Deletes from the files that it has merged the rows which their sources have lost.
    async fn take_in_deletions(&mut self, stale: Vec<Arc<DataFile>>, latest: &Snapshot, moves: &Moves) -> Result<()> {
        let mut ids = RoaringTreemap::new();
        for file in stale {
            if moves.from.contains(&file.key()) {
                return Err(overtaken("moved rows that this transaction moves"));
            }
            let now = latest.file_like(&file);
            ids |= self.ids_at(&file, &self.rows_lost(&file, now).await?).await?;
            self.removes.remove(&file.key());
            self.removes.extend(now.map(|now| (now.key(), (now.clone(), false))));
        }
        for file in self.adds.values().filter(|file| !file.add.data_change).cloned().collect::<Vec<_>>() {
            let found = self.take_ids(&file, &mut ids, latest.version).await?;
            if !found.is_empty() {
                self.hide(&file, found).await?;
            }
        }
        if ids.is_empty() { Ok(()) } else { Err(overtaken("deleted rows that this transaction cannot find")) }
    }

    /// Takes over what another draft, of the same version, adds and deletes. Fails if both delete the same row.
    pub(crate) async fn absorb_rows(&mut self, other: &Self) -> Result<()> {
        for (key, (file, _)) in other.removes.clone() {
            match self.removes.contains_key(&key) {
                true => self.delete_rows(&file, other.rows_lost(&file, other.adds.get(&key)).await?).await?,
                false => {
                    self.adds.extend(other.adds.get(&key).map(|marked| (key.clone(), marked.clone())));
                    self.removes.insert(key, (file, true));
                }
            }
        }
        self.adds.extend(other.written_files().into_iter().map(|file| (file.key(), file)));
        Ok(())
    }

    /// Deletes some rows of one of the table's files, besides any that it does already.
    async fn delete_rows(&mut self, file: &Arc<DataFile>, rows: RoaringTreemap) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let left = match self.removes.insert(file.key(), (file.clone(), true)) {
            Some(_) => self.adds.get(&file.key()).cloned().ok_or_else(row_is_gone)?,
            None => file.with_data_change(true),
        };
        self.hide(&left, rows).await
    }

    /// Has it add a file without some more of its rows, or not at all if none is left.
    async fn hide(&mut self, file: &DataFile, rows: RoaringTreemap) -> Result<()> {
        let (deleted, stored) = (deleted_rows(self.scratch.table(), file).await?, self.stored_rows(file).await?);
        if !deleted.is_disjoint(&rows) {
            return Err(row_is_gone());
        }
        let deleted = deleted | rows;
        match deleted.len() < stored {
            true => self.adds.insert(file.key(), with_deleted_rows(file, deleted, stored)?),
            false => self.adds.remove(&file.key()),
        };
        Ok(())
    }

    /// Puts in one file the deletion vectors that a rebase has left in memory.
    pub(crate) async fn store_vectors(&mut self) -> Result<()> {
        let mut marked = Vec::new();
        for file in self.unstored_vectors() {
            let rows = (deleted_rows(self.scratch.table(), &file).await?, self.stored_rows(&file).await?);
            marked.push((file, rows.0, rows.1));
        }
        let stored = write_deletion_vectors(&self.scratch, marked).await?;
        self.adds.extend(stored.into_iter().map(|file| (file.key(), file)));
        Ok(())
    }

    /// The files that have such a vector.
    pub(crate) fn unstored_vectors(&self) -> Vec<Arc<DataFile>> {
        let is_inline =
            |file: &&Arc<DataFile>| file.add.deletion_vector.as_ref().is_some_and(|vector| vector.storage_type == "i");
        self.adds.values().filter(|_| !self.sets_metadata).filter(is_inline).cloned().collect()
    }

    fn tracking_reader(&self) -> FileReader {
        let columns = self.snapshot.definition.properties.tracking_columns();
        FileReader::new(self.scratch.table().clone(), self.definition(), columns, Zone::utc())
    }

    async fn stored_rows(&self, file: &DataFile) -> Result<u64> {
        self.tracking_reader().stored_rows(file).await
    }

    /// The positions of the rows that a file has, and no longer has `later`.
    async fn rows_lost(&self, file: &DataFile, later: Option<&Arc<DataFile>>) -> Result<RoaringTreemap> {
        let mut gone = RoaringTreemap::new();
        match later {
            Some(later) => gone = deleted_rows(self.scratch.table(), later).await?,
            None => drop(gone.insert_range(0..self.stored_rows(file).await?)),
        }
        Ok(gone - deleted_rows(self.scratch.table(), file).await?)
    }

    async fn ids_at(&self, file: &Arc<DataFile>, positions: &RoaringTreemap) -> Result<RoaringTreemap> {
        let (mut batches, mut ids) = (self.tracking_reader().read_rows(file, positions).await?, RoaringTreemap::new());
        while let Some(rows) = batches.try_next().await? {
            ids.extend(rows.batch.column(0).as_primitive::<Int64Type>().iter().flatten().map(i64::cast_unsigned));
        }
        if ids.len() == positions.len() { Ok(ids) } else { Err(overtaken("changed a file whose rows have no ids")) }
    }

    /// The positions in a file of the rows that have one of `ids` and were not changed after a version. Their ids are
    /// taken out.
    async fn take_ids(&self, file: &Arc<DataFile>, ids: &mut RoaringTreemap, as_of: Version) -> Result<RoaringTreemap> {
        let mut found = RoaringTreemap::new();
        if ids.is_empty() {
            return Ok(found);
        }
        let mut batches = self.tracking_reader().read(file).await?;
        while let Some(rows) = batches.try_next().await?.filter(|_| !ids.is_empty()) {
            let [own, versions] = [0, 1].map(|column| rows.batch.column(column).as_primitive::<Int64Type>());
            for ((id, version), position) in own.iter().zip(versions).zip(rows.positions.values()) {
                let is_unchanged = version.is_some_and(|version| version.cast_unsigned() <= as_of.0);
                if is_unchanged && id.is_some_and(|id| ids.remove(id.cast_unsigned())) {
                    found.insert(*position);
                }
            }
        }
        Ok(found)
    }
}
