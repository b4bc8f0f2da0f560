//! From a bound write to its [`TableChange`].

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use levee_delta::DataFile;
use levee_error::{Class, Notice, Result};
use levee_plan::{Change, Departed, Replaced, Undo, Upsert, Validation, Work, Write};
use levee_query::{Executor, RowStream};
use levee_schema::{Definition, Field};
use levee_txn::{Arrivals, Conversion, DataChange, Draft, Participant, Screen, Swap, TableChange, Touched};

use crate::conflicts::{Conflicts, affected_twice, in_order};
use crate::departures::Departures;
use crate::job::{Counts, Job};
use crate::load::{self, LoadEnds, Loader, Rejected};
use crate::overwrite::SamePartitions;
use crate::pipeline::converting_step;
use crate::place::kept_columns;
use crate::returned::Returned;
use crate::undo::check_losses;
use crate::{identity, optimize, versions};

const RETURNED: &str = "rows for RETURNING";

/// What a write has made.
pub struct Product {
    /// For the transaction to stage.
    pub change: TableChange,
    /// For the client.
    pub counts: Counts,
    /// The rows that it has written or deleted, if it was to keep them.
    pub rows: Vec<RecordBatch>,
    /// What the client is told of them.
    pub notices: Vec<Notice>,
    /// The watched columns of the rows that it has deleted, and of those that it has updated.
    pub departed: Vec<Departed>,
}

/// Where a write's rows come from and go, besides its table.
#[derive(Default)]
pub struct Ends<'a> {
    /// The rows of a `COPY … FROM STDIN`.
    pub client: Option<RowStream<'a>>,
    /// Takes the rows for its quarantine.
    pub rejected: Option<Rejected>,
    /// Whether it keeps the rows that it writes or deletes.
    pub keeps_rows: bool,
    /// Finds the rows that a key would refuse, for ON CONFLICT or the quarantine.
    pub screen: Option<Screen>,
    /// The columns that other tables' foreign keys follow.
    pub watched: Vec<Field>,
}

/// Does a write's work, and notes in the table's draft what that has read. It stages nothing.
///
/// The files that it writes are deleted unless they come to be committed.
pub async fn run(
    write: Write,
    table: &mut Participant,
    executor: &Executor,
    Ends { client, rejected, keeps_rows, screen, watched }: Ends<'_>,
) -> Result<Product> {
    let Write {
        target,
        sets_definition,
        continuity,
        creates: _,
        replaced,
        work,
        app_versions,
        operation,
        metrics,
        quarantine: _,
        on_conflict,
        validated_keys,
        cascade: _,
        marks,
        dropped_feature,
        edits: _,
    } = write;
    let returned = keeps_rows.then(|| Returned::new(&executor.memory, RETURNED));
    let departures = (!watched.is_empty()).then(|| Departures::new(watched, &executor.memory));
    let job = Job { executor, scratch: table.draft.scratch.clone(), returned, departures };
    if sets_definition {
        table.block_compaction().await;
    }
    let (mut counts, mut added, mut notices) = (Counts::default(), Vec::new(), Vec::new());
    let mut change = TableChange {
        app_versions,
        validated_keys,
        marks,
        dropped_feature,
        expects_repeats: screen.is_some(),
        ..TableChange::default()
    };
    if sets_definition {
        (change.definition, change.continuity) = (Some(target.new.clone()), continuity);
    }
    match work {
        Work::Validate(validations) => {
            change.arrivals = (!validations.is_empty()).then_some(Arrivals::Checked);
            validate(validations, executor).await?
        }
        Work::Load(load) => {
            let (loader, input) = Loader::of(*load);
            let (arbiters, update) =
                on_conflict.map_or((0, None), |on_conflict| (on_conflict.arbiters.len(), on_conflict.update));
            let excluded = update.as_ref().map(|_| Returned::new(&executor.memory, "rows for DO UPDATE"));
            let ends = LoadEnds {
                client,
                rejected,
                conflicts: screen.map(|screen| Conflicts::new(screen, arbiters, excluded.clone())),
            };
            // Which partitions the rows fall in is told from their files.
            let (written, rows) =
                job.load((loader.clone(), input), ends, !matches!(replaced, Replaced::Written)).await?;
            (notices, counts.quarantined) =
                (load::notices(&written, loader.quarantine.as_ref(), true), written.quarantined);
            (counts.inserted, added, change.rows, change.filled) =
                (written.inserted, written.added, rows, written.filled);
            if let Some((update, excluded)) = update.zip(excluded) {
                counts.updated = Box::pin(upsert(&job, update, excluded.take(), &table.draft, &mut change)).await?;
            }
        }
        Work::Change(rules) => {
            change.touched = Some(rules.touched());
            table.draft.reads.record(rules.reads.clone());
            counts = Box::pin(apply(&job, *rules, &table.draft, &mut change)).await?
        }
        Work::Optimize(files, keys) => {
            change.kept_columns = Some(Field::ids(&files.definition.columns));
            change.swaps = Box::pin(optimize::optimize(&job, files, &keys)).await?
        }
        Work::Purge(files) => {
            change.kept_columns = Some(Field::ids(&files.definition.columns));
            change.swaps = Box::pin(job.rewriter(&files.definition).purge(files.files.to_vec())).await?
        }
        Work::Rewrite(files) => {
            change.kept_columns = Some(Field::ids(&files.definition.columns));
            change.swaps = Box::pin(job.rewriter(&files.definition).rewrite(files.files.to_vec())).await?
        }
        Work::Clone(source, files) => added = Box::pin(job.copy(&source, files)).await?,
        Work::Adopt(files) => added = Box::pin(job.adopt(&files, &target.new)).await?,
        Work::SyncIdentity(sync) => change.marks = Box::pin(identity::sync(*sync, executor)).await?,
        Work::Convert(files, recipe) => {
            let (from, to) = (files.definition, recipe.rules.definition.clone());
            let conversion = Conversion { from, to, step: converting_step(*recipe, executor.zone.clone()) };
            let groups = Box::pin(conversion.convert(files.files.to_vec(), &job.scratch, &executor.memory)).await?;
            change.swaps = groups.into_iter().map(|(removed, added)| Swap::of_rows(removed, added)).collect();
            change.arrivals = Some(Arrivals::Converted(conversion));
        }
        Work::Undo(undo) => {
            let Undo { validations, returning, emptied } = *undo;
            change.arrivals = Some(Box::pin(check_losses(table, &returning, emptied)).await?);
            validate(validations, executor).await?
        }
        Work::Restore(old) => change = Box::pin(versions::restore(table, &old)).await?,
    }
    Box::pin(make_way(&mut change, replaced, added, (&mut table.draft, &target.new), executor)).await?;
    counts.removed_files = change.swaps.iter().map(|swap| swap.removed.len()).sum();
    counts.added_files = change.swaps.iter().map(|swap| swap.added.len()).sum();
    change.operation =
        Some(metrics.iter().fold(operation, |operation, (name, count)| operation.with_metric(name, counts.of(*count))));
    let (rows, departed) = (job.returned.map(|returned| returned.take()), job.departures.map(Departures::take));
    Ok(Product { change, counts, rows: rows.unwrap_or_default(), notices, departed: departed.unwrap_or_default() })
}

/// Carries out a DO UPDATE with the rows that were `excluded` from its load, and returns how many it has changed.
///
/// It records no read. The keys see to the rows that were not there, and the removed files to those that were.
async fn upsert(
    job: &Job<'_>,
    update: Upsert,
    excluded: Vec<RecordBatch>,
    draft: &Draft,
    staged: &mut TableChange,
) -> Result<u64> {
    if excluded.is_empty() {
        return Ok(0);
    }
    update.rows.send(excluded.clone()).ok();
    staged.touched = Some(Touched { inserts: true, ..update.change.touched() });
    let updated = job.returned.as_ref().map(|_| Returned::new(&job.executor.memory, RETURNED));
    let own = Job {
        executor: job.executor,
        scratch: job.scratch.clone(),
        returned: updated.clone(),
        departures: job.departures.clone(),
    };
    let counts = apply(&own, update.change, draft, staged).await;
    let counts =
        counts.map_err(|cause| if cause.class == Class::MultipleSourceRows { affected_twice() } else { cause })?;
    if let Some((returned, updated)) = job.returned.as_ref().zip(updated) {
        in_order(returned.take(), &excluded, &updated.take())?.iter().try_for_each(|rows| returned.keep(rows))?;
    }
    Ok(counts.updated)
}

async fn validate(validations: Vec<Validation>, executor: &Executor) -> Result<()> {
    for Validation { violations, refusal } in validations {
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

/// Carries out an UPDATE, a DELETE or a MERGE, and adds what it has done to `staged`.
async fn apply(job: &Job<'_>, change: Change, draft: &Draft, staged: &mut TableChange) -> Result<Counts> {
    let stored = change.row_rules.definition.clone();
    let kept = kept_columns(&change);
    let tells_rows = stored.properties.change_data_feed() && (job.keeps_rows() || !change.deletes_whole_files);
    let is_online = stored.properties.is_online();
    let own: BTreeSet<_> = draft.inserted_files().filter(|_| is_online).cloned().collect();
    let written = job.change(change, is_online.then(|| own.clone())).await?;

    let split = |files: Vec<Arc<DataFile>>| files.into_iter().partition::<Vec<_>, _>(|file| own.contains(&file.key()));
    let ((own_removed, removed), (own_marked, added)) = (split(written.removed), split(written.added));
    let rows =
        if tells_rows && !removed.is_empty() { DataChange::Rows(written.change_files) } else { DataChange::WholeFiles };
    staged.kept_columns = (!removed.is_empty()).then_some(kept);
    staged.filled.extend(written.filled);
    staged.swaps.extend([
        Swap { removed, added, rows },
        Swap::of_rows(own_removed, [own_marked, written.added_apart].concat()),
    ]);
    Ok(Counts { inserted: written.inserted, updated: written.updated, deleted: written.deleted, ..Counts::default() })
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
            draft.reads.record(delete.reads.clone());
            apply(
                &Job { executor, scratch: draft.scratch.clone(), returned: None, departures: None },
                *delete,
                draft,
                change,
            )
            .await?;
        }
    }
    // Apart, since the new files hold none of the old files' rows.
    change.swaps.extend((!removed.is_empty()).then(|| Swap::of_rows(removed, Vec::new())));
    change.swaps.extend((!added.is_empty()).then(|| Swap::of_rows(Vec::new(), added)));
    Ok(())
}
