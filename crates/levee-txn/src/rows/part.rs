//! The rows of one file that a commit has added or taken away, and whether a transaction has read any of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use levee_data::{FileReader, deleted_rows};
use levee_delta::{DataFile, NumberedBatches};
use levee_error::Result;
use levee_store::Folder;
use roaring::RoaringTreemap;

use crate::Draft;

const FILES_AT_ONCE: usize = 8;

/// Some live rows of a file.
pub(super) struct Part {
    file: Arc<DataFile>,
    /// Only those that the same file lacks on the commit's other side, if it is there too.
    twin: Option<Arc<DataFile>>,
    /// Whether they came, rather than went.
    pub are_new: bool,
}

impl Part {
    /// What changes when some files take the place of others.
    pub(super) fn all_of(removed: &[Arc<DataFile>], added: &[Arc<DataFile>]) -> Vec<Self> {
        let side = |own: &[Arc<DataFile>], other: &[Arc<DataFile>], are_new| {
            let twins: HashMap<_, _> = other.iter().map(|file| (file.key(), file)).collect();
            let part = |file: &Arc<DataFile>| Self {
                file: file.clone(),
                twin: twins.get(&file.key()).copied().cloned(),
                are_new,
            };
            let may_have_rows = |part: &Self| part.twin.as_ref().is_none_or(|twin| twin.has_deletion_vector());
            own.iter().map(part).filter(may_have_rows).collect::<Vec<_>>()
        };
        side(removed, added, false).into_iter().chain(side(added, removed, true)).collect()
    }

    /// Nothing if it has all the file's live rows.
    async fn positions(&self, table: &Folder) -> Result<Option<RoaringTreemap>> {
        let Some(twin) = &self.twin else { return Ok(None) };
        Ok(Some(deleted_rows(table, twin).await? - deleted_rows(table, &self.file).await?))
    }
}

/// A part's number, its file, and its positions there.
type Candidate = (usize, Arc<DataFile>, Option<RoaringTreemap>);

fn rows_of(reader: FileReader, candidates: Vec<Candidate>) -> NumberedBatches<'static> {
    let open = move |(number, file, positions): Candidate| {
        let reader = reader.clone();
        async move {
            let batches = match &positions {
                Some(positions) => reader.read_rows(&file, positions).await?,
                None => reader.read(&file).await?,
            };
            Result::Ok(batches.map_ok(move |rows| (number, rows.batch)))
        }
    };
    stream::iter(candidates).map(open).buffered(FILES_AT_ONCE).try_flatten().boxed()
}

impl Draft {
    /// The position of a part with a row that one of its conditions selects. If a column has another type than they
    /// expect, any row counts.
    pub(super) async fn find_read(&self, parts: &[Part], has_stale_types: bool) -> Result<Option<usize>> {
        for filter in self.reads.filters() {
            let files: Vec<_> = parts.iter().map(|part| part.file.clone()).collect();
            let selected = if has_stale_types { files } else { filter.select(files) };
            let selected: HashSet<_> = selected.iter().map(|file| Arc::as_ptr(file).addr()).collect();
            let mut candidates = Vec::new();
            for (number, part) in parts.iter().enumerate() {
                if selected.contains(&Arc::as_ptr(&part.file).addr()) {
                    let positions = part.positions(self.scratch.table()).await?;
                    let has_rows = positions.as_ref().is_none_or(|positions| !positions.is_empty());
                    candidates.extend(has_rows.then(|| (number, part.file.clone(), positions)));
                }
            }
            let found = match (candidates.first(), &self.base) {
                (Some(_), Some(base)) if !has_stale_types && let Some(filter) = filter.on_rows() => {
                    let (table, (columns, zone)) = (self.scratch.table().clone(), filter.columns());
                    let reader = FileReader::new(table, base.definition.clone(), columns.to_vec(), zone.clone());
                    filter.find(rows_of(reader, candidates)).await?
                }
                (first, _) => first.map(|(number, ..)| *number),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Whether it has read a row that another draft, of the same version, adds or takes away.
    pub(crate) async fn has_read_changes_of(&self, other: &Self) -> Result<bool> {
        let removed: Vec<_> = other.removes.values().map(|(file, _)| file.clone()).collect();
        let parts = Part::all_of(&removed, &Vec::from_iter(other.adds.values().cloned()));
        Ok(self.find_read(&parts, self.footprint().has_stale_types()).await?.is_some())
    }
}
