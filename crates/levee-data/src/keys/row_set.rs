//! Some of a table's rows, in files or still in memory, and what can be asked about their keys.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::DataFile;
use levee_error::Result;
use levee_memory::CORES;
use levee_schema::{Definition, Field};
use levee_store::Folder;
use levee_values::Arrow;
use roaring::RoaringTreemap;

use super::cache::{KeyReader, segment_count, values_of};
use super::fingerprint::{Fingerprint, add_entries, fingerprint_of, fingerprints, position_of};
use super::range::KeyRange;
use super::sorted::{Keys, computed, matches};
use crate::deleted_rows;

/// The keys of several files are looked for together, until they are so many.
const GROUP_KEYS: usize = 1 << 20;

/// Rows of one table.
#[derive(Clone, Debug)]
pub struct RowSet {
    /// The table's folder.
    pub table: Folder,
    /// The definition that the rows are read under.
    pub definition: Arc<Definition>,
    files: Vec<Arc<DataFile>>,
    /// By a file's position: the same file under another deletion vector, whose live rows do not count.
    except: HashMap<usize, Arc<DataFile>>,
    rows: Vec<RecordBatch>,
}

/// Some columns of such rows, as a key.
#[derive(Clone, Debug)]
pub struct KeyedRows {
    set: Arc<RowSet>,
    reader: KeyReader,
}

impl RowSet {
    /// The live rows of some files, and `rows`, which have all the columns of the definition.
    pub fn new(table: Folder, definition: Arc<Definition>, files: Vec<Arc<DataFile>>, rows: Vec<RecordBatch>) -> Self {
        Self { table, definition, files, except: HashMap::new(), rows }
    }

    /// Leaves out the rows that are live in any of these files too, under whatever deletion vector.
    pub fn without(self, others: &[Arc<DataFile>]) -> Self {
        let others: HashMap<_, _> = others.iter().map(|file| (file.key(), file)).collect();
        let twin = |(at, file): (usize, &Arc<DataFile>)| Some((at, (*others.get(&file.key())?).clone()));
        let except = self.files.iter().enumerate().filter(|_| !others.is_empty()).filter_map(twin).collect();
        Self { except, ..self }
    }

    /// Whether it is sure to have no row.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.rows.is_empty()
    }

    /// The same table with no rows.
    pub fn emptied(&self) -> Self {
        Self::new(self.table.clone(), self.definition.clone(), Vec::new(), Vec::new())
    }

    /// Its keys in some of the definition's columns.
    pub fn keyed(self: &Arc<Self>, columns: Vec<Field>) -> KeyedRows {
        KeyedRows { reader: KeyReader::new(&self.table, &self.definition, columns), set: self.clone() }
    }

    /// The test of whether a position in a file is that of one of these rows.
    async fn membership(&self, at: usize) -> Result<impl Fn(u32) -> bool + use<>> {
        let deleted = deleted_rows(&self.table, &self.files[at]).await?;
        let only: Option<RoaringTreemap> = match self.except.get(&at) {
            Some(twin) => Some(deleted_rows(&self.table, twin).await?),
            None => None,
        };
        Ok(move |position| {
            let position = u64::from(position);
            (deleted.is_empty() || !deleted.contains(position))
                && only.as_ref().is_none_or(|only| only.contains(position))
        })
    }

    /// Each segment of the files at these positions.
    fn segments(&self, files: impl Iterator<Item = usize>) -> Vec<(usize, u64)> {
        // A file whose twin hides no row has none of its own.
        let files = files.filter(|at| self.except.get(at).is_none_or(|twin| twin.has_deletion_vector()));
        files.flat_map(|at| (0..segment_count(&self.files[at])).map(move |number| (at, number))).collect()
    }
}

impl KeyedRows {
    /// The columns of the key.
    pub fn columns(&self) -> &[Field] {
        &self.reader.columns
    }

    /// The key's values in the rows that are in no file.
    fn unstored(&self) -> Result<Vec<ArrayRef>> {
        let batches: Vec<_> =
            self.set.rows.iter().map(|rows| values_of(rows, self.columns(), &self.set.definition)).collect();
        let column =
            |at: usize| concat(&batches.iter().map(|values| &*values[at]).collect::<Vec<&dyn Array>>()).or_internal();
        (0..self.columns().len()).filter(|_| !batches.is_empty()).map(column).collect()
    }

    /// All the keys, a group at a time. One may come in several groups.
    pub fn groups(&self) -> BoxStream<'_, Result<Keys>> {
        let unstored = (!self.set.rows.is_empty()).then(|| Keys::of_values(&self.unstored()?, self.columns()));
        let stored = stream::try_unfold(self.set.segments(0..self.set.files.len()), async |mut left| {
            Ok(if left.is_empty() { None } else { Some((self.next_group(&mut left).await?, left)) })
        });
        stream::iter(unstored).chain(stored).boxed()
    }

    async fn next_group(&self, left: &mut Vec<(usize, u64)>) -> Result<Keys> {
        let (mut entries, mut files) = (Vec::new(), Vec::new());
        while entries.len() < GROUP_KEYS
            && let Some((at, number)) = left.pop()
        {
            let (segment, is_member) =
                (self.reader.segment(&self.set.files[at], number).await?, self.set.membership(at).await?);
            entries.reserve(segment.len());
            entries.extend(segment.iter().copied().filter(|entry| is_member(position_of(*entry))));
            files.push(self.set.files[at].clone());
        }
        let range = KeyRange::of_files(&files, self.columns(), &self.set.definition);
        computed(entries.len(), || Keys::of_entries(entries, range)).await
    }

    /// For each of some keys, how many of the rows have it.
    pub async fn count(&self, keys: &Keys) -> Result<Vec<u32>> {
        let mut counts = vec![0_u32; keys.sorted.len()];
        if keys.is_empty() {
            return Ok(counts);
        }
        let mut unstored = Vec::new();
        add_entries(&mut unstored, (&self.unstored()?, self.columns()), |_| 0)?;
        let mut count = |key: usize| counts[key] = counts[key].saturating_add(1);
        unstored
            .iter()
            .filter_map(|entry| keys.sorted.binary_search(&fingerprint_of(*entry)).ok())
            .for_each(&mut count);

        let admitted = keys.range.admitted_by(&self.set.files, self.columns(), &self.set.definition);
        let segments = self.set.segments((0..admitted.len()).filter(|at| admitted[*at]));
        let searches: Vec<_> = segments.into_iter().map(|(at, number)| self.search(keys, at, number)).collect();
        let mut searches = stream::iter(searches).buffered(*CORES);
        while let Some(found) = searches.try_next().await? {
            found.into_iter().for_each(|(key, _)| count(key as usize));
        }
        Ok(counts)
    }

    /// For each row of a segment that has one of the keys, that key's position among them and its own.
    async fn search(&self, keys: &Keys, at: usize, number: u64) -> Result<Vec<(u32, u32)>> {
        let (segment, sorted) = (self.reader.segment(&self.set.files[at], number).await?, keys.sorted.clone());
        let mut found = computed(sorted.len().min(segment.len()), move || matches(&sorted, &segment)).await?;
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let is_member = Box::pin(self.set.membership(at)).await?;
        found.retain(|(_, position)| is_member(*position));
        Ok(found)
    }

    /// The values of the first row that has one of some keys, each as an array of one. This reads the rows again.
    pub async fn first_with(&self, keys: &Keys) -> Result<Option<Vec<ArrayRef>>> {
        let find = |values: &[ArrayRef]| {
            let is_wanted =
                |found: &Option<Fingerprint>| found.is_some_and(|found| keys.sorted.binary_search(&found).is_ok());
            let row = fingerprints(values, self.columns())?.iter().position(is_wanted);
            Result::Ok(row.map(|row| values.iter().map(|column| column.slice(row, 1)).collect()))
        };
        if let Some(found) = find(&self.unstored()?)? {
            return Ok(Some(found));
        }
        for (at, number) in self.set.segments(0..self.set.files.len()) {
            if self.search(keys, at, number).await?.is_empty() {
                continue;
            }
            let mut batches = self.reader.reader.read(&self.set.files[at]).await?;
            while let Some(rows) = batches.try_next().await? {
                if let Some(found) = find(rows.batch.columns())? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}
