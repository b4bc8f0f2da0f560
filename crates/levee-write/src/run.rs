//! From a bound write to its [`TableChange`].

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use levee_delta::DataFile;
use levee_error::Result;
use levee_plan::{Change, Input, Replaced, Validation, Work, Write};
use levee_query::{Executor, RowStream, Source};
use levee_schema::Definition;
use levee_txn::{DataChange, Draft, Participant, Swap, TableChange};

use crate::job::{Counts, Job};
use crate::overwrite::SamePartitions;
use crate::returned::Returned;
use crate::{optimize, versions};

/// What a write has made.
pub struct Product {
    /// For the transaction to stage.
    pub change: TableChange,
    /// For the client.
    pub counts: Counts,
    /// The rows that it has written or deleted, if it was to keep them.
    pub rows: Vec<RecordBatch>,
}

/// Does a write's work, and notes in the table's draft what that has read. It stages nothing.
///
/// `client` has the rows of a `COPY … FROM STDIN`. The files that it writes are deleted unless they come to be
/// committed.
pub async fn run(
    write: Write,
    table: &mut Participant,
    executor: &Executor,
    client: Option<RowStream<'_>>,
    keeps_rows: bool,
) -> Result<Product> {
    let Write { target, sets_definition, creates: _, replaced, work, app_versions, operation, metrics } = write;
    let returned = keeps_rows.then(|| Returned::new(&executor.memory));
    let job = Job { executor, scratch: table.draft.scratch.clone(), returned };
    if sets_definition {
        table.block_compaction().await;
    }
    let (mut counts, mut added) = (Counts::default(), Vec::new());
    let mut change =
        TableChange { definition: sets_definition.then(|| target.new.clone()), app_versions, ..TableChange::default() };
    match work {
        Work::Validate(validations) => validate(validations, &table.draft, executor).await?,
        Work::Load(load) => {
            let position =
                if let Input::Source(Source::Stream(_, stream)) = &load.input { stream.position.clone() } else { None };
            // Which partitions the rows fall in is told from their files.
            let (written, rows) = job.load(*load, client, !matches!(replaced, Replaced::Written)).await?;
            (counts.inserted, added, change.rows) = (written.inserted, written.added, rows);
            change.app_versions.extend(position.and_then(|position| position.reached()));
        }
        Work::Change(rules) => (change.swaps, counts) = Box::pin(apply(&job, *rules, &table.draft)).await?,
        Work::Optimize(files, keys) => change.swaps = Box::pin(optimize::optimize(&job, files, &keys)).await?,
        Work::Purge(files) => {
            change.swaps = Box::pin(job.rewriter(&files.definition).purge(files.files.to_vec())).await?
        }
        Work::Restore(old) => change = Box::pin(versions::restore(table, &old)).await?,
    }
    Box::pin(make_way(&mut change, replaced, added, (&mut table.draft, &target.new), executor)).await?;
    counts.removed_files = change.swaps.iter().map(|swap| swap.removed.len()).sum();
    counts.added_files = change.swaps.iter().map(|swap| swap.added.len()).sum();
    change.operation =
        Some(metrics.iter().fold(operation, |operation, (name, count)| operation.with_metric(name, counts.of(*count))));
    Ok(Product { change, counts, rows: job.returned.map(|returned| returned.take()).unwrap_or_default() })
}

/// A new constraint holds only as long as no row comes that it has not seen, so the whole table counts as read.
async fn validate(validations: Vec<Validation>, draft: &Draft, executor: &Executor) -> Result<()> {
    for Validation { violations, refusal } in validations {
        draft.reads.record_everything();
        let counts: Vec<_> = executor.run(&violations).await?.try_collect().await?;
        if let Some(count) = counts
            .iter()
            .flat_map(|counts| counts.column(0).as_primitive::<Int64Type>().values())
            .find(|count| **count > 0)
        {
            return Err(refusal(*count));
        }
    }
    Ok(())
}

async fn apply(job: &Job<'_>, change: Change, draft: &Draft) -> Result<(Vec<Swap>, Counts)> {
    let reads = change.reads.clone();
    let tells_rows = change.row_rules.definition.properties.change_data_feed()
        && !(change.deletes_whole_files && job.returned.is_none());
    let written = job.change(change).await?;
    draft.reads.record(reads);
    let rows = if tells_rows && !written.removed.is_empty() {
        DataChange::Rows(written.change_files)
    } else {
        DataChange::WholeFiles
    };
    let counts =
        Counts { inserted: written.inserted, updated: written.updated, deleted: written.deleted, ..Counts::default() };
    Ok((vec![Swap { removed: written.removed, added: written.added, rows }], counts))
}

/// Puts a load's new files in the change, in place of the old rows that it replaces.
async fn make_way(
    change: &mut TableChange,
    replaced: Replaced,
    added: Vec<Arc<DataFile>>,
    (draft, definition): (&mut Draft, &Arc<Definition>),
    executor: &Executor,
) -> Result<()> {
    let mut removed = Vec::new();
    match replaced {
        Replaced::Nothing => {}
        Replaced::Everything => change.replaces_all = true,
        Replaced::Partitions(partitions) => {
            removed = partitions.select_partitions(&draft.snapshot().await?.files())?;
            draft.reads.record(partitions);
        }
        Replaced::Written => {
            let partitions = SamePartitions::as_those_of(&added, definition)?;
            removed = partitions.exactly(&draft.snapshot().await?.files())?;
            draft.reads.record(Arc::new(partitions));
        }
        // RETURNING gives the new rows, and not these.
        Replaced::Where(delete) => {
            change.swaps =
                apply(&Job { executor, scratch: draft.scratch.clone(), returned: None }, *delete, draft).await?.0
        }
    }
    change.swaps.extend((!removed.is_empty() || !added.is_empty()).then_some(Swap {
        removed,
        added,
        rows: DataChange::WholeFiles,
    }));
    Ok(())
}
