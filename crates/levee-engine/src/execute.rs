//! What each [`Action`] does.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::Role;
use levee_error::{Notice, Result, refuse};
use levee_pgcatalog::Backend;
use levee_plan::{Action, Bound, NewTable, Report, Returning, Tag, Write, cell};
use levee_query::{Executor, RowStream, Source};
use levee_schema::Field;
use levee_txn::{Participant, Transaction, TransactionScope};
use levee_values::{arrow_schema, batch_of};
use levee_write::{Ends, Product};
use tokio::sync::mpsc;

use crate::engine::Engine;
use crate::impact::impact_rows;
use crate::inspect::inspect;
use crate::naming::change_catalog;
use crate::outcome::{Outcome, Rows};
use crate::rules::Rules;
use crate::settings::Settings;
use crate::spool::spooled;

const VALIDATED_ROWS_SHOWN: usize = 50;

/// Stages what a statement changes in its transaction, and gives its result. A query runs as far as its first rows.
pub(crate) async fn execute(
    Bound { action, columns, tag, accesses: _, parameters: _ }: Bound,
    transaction: &mut Transaction,
    executor: &Executor,
    (engine, settings, backend): (&Arc<Engine>, &Settings, &Backend),
    notices: &mut Vec<Notice>,
    client: Option<RowStream<'_>>,
) -> Result<Outcome> {
    let (columns, zone) = (columns.unwrap_or_default(), &executor.zone);
    let rows = match action {
        Action::Nothing => return Ok(Outcome::Done(words(&tag, 0))),
        Action::Query(source) => {
            if let Source::Stream(_, stream) = &source {
                backend.show_stream(stream.follower.show());
            }
            query(source, columns, executor).await?
        }
        Action::Impact(impact) => {
            let asker = Rules { engine: engine.clone(), settings: settings.clone(), pid: backend.pid };
            Rows::of_cells(columns, &Box::pin(impact_rows(impact, transaction, &asker)).await?, zone)?
        }
        Action::Explain(plan, analyze) => {
            Rows::of_texts(columns, executor.explain(&plan, analyze).await?.lines().map(str::to_owned).collect(), zone)?
        }
        Action::Inspect(inspection) => {
            let rows = Box::pin(inspect(inspection, &columns, transaction, zone)).await?;
            Rows::of_batch(columns, rows)
        }
        Action::Write(change, report) => {
            // A lone append of literals is run again if it misses a change, so nothing can abort it.
            if !transaction.skips_probe {
                *backend.writes.lock() = transaction.show_writing(&change.target.table);
            }
            let outcome = write(*change, (report, columns, tag), transaction, executor, (client, notices)).await;
            if transaction.scope() == TransactionScope::Block {
                transaction.show_writes();
            }
            return outcome;
        }
        Action::AddFile(_) if transaction.scope() == TransactionScope::Block => {
            refuse!(
                ActiveTransaction,
                "An INSERT into a table of files cannot be undone, so it cannot run inside a transaction."
            )
        }
        Action::AddFile(insert) => {
            return Ok(Outcome::Done(words(&tag, Box::pin(levee_write::add_file(*insert, executor)).await?)));
        }
        Action::Validate(load, sample) => {
            let (rows, mut told) = Box::pin(levee_write::rehearse(*load, VALIDATED_ROWS_SHOWN, executor)).await?;
            notices.append(&mut told);
            returned(sample, rows, columns, executor).await?
        }
        Action::Export(export) => {
            settings.user.require(Role::Write, "writing a file")?;
            return Ok(Outcome::Done(words(&tag, Box::pin(levee_write::export(*export, executor)).await?)));
        }
        Action::Vacuum { table, retain_hours, dry_run } => {
            let paths = Box::pin(levee_write::vacuum(
                transaction.table(&table).await?,
                retain_hours,
                settings.checks_retention(),
                dry_run,
            ))
            .await?;
            Rows::of_texts(columns, paths, zone)?
        }
        Action::Erase(table) => {
            let counts = Box::pin(levee_write::erase(transaction.table(&table).await?, &executor.memory)).await?;
            Rows::of_cells(columns, &[vec![cell(counts.removed_files), cell(counts.added_files)]], zone)?
        }
        Action::Catalog(change) => {
            Box::pin(change_catalog(change, transaction, &settings.catalog, notices)).await?;
            return Ok(Outcome::Done(words(&tag, 0)));
        }
    };
    Ok(Outcome::Rows(Rows { tag, ..rows }))
}

fn words(tag: &Tag, rows: u64) -> String {
    match tag {
        Tag::Plain(words) => words.clone(),
        Tag::Counted(words) => format!("{words} {rows}"),
    }
}

async fn query(source: Source, columns: Vec<Field>, executor: &Executor) -> Result<Rows> {
    let (schema, interrupt, endless) =
        (arrow_schema(&columns, &executor.zone), executor.interrupt.clone(), source.is_endless());
    let batches = source.rows(executor).await?.inspect_ok(move |rows| interrupt.count_written(rows));
    let named = batches
        .map(move |rows| rows.and_then(|rows| batch_of(schema.clone(), rows.columns().to_vec(), rows.num_rows())));
    Ok(Rows { columns, stream: named.boxed(), tag: Tag::Counted("SELECT"), endless })
}

async fn write(
    mut write: Write,
    (report, columns, tag): (Report, Vec<Field>, Tag),
    transaction: &mut Transaction,
    executor: &Executor,
    (client, notices): (Option<RowStream<'_>>, &mut Vec<Notice>),
) -> Result<Outcome> {
    let ends = Ends { client, rejected: None, keeps_rows: matches!(report, Report::Returning(_)) };
    let Product { counts, rows, notices: mut told, .. } = match write.quarantine.take() {
        Some(second) => Box::pin(with_quarantine([write, *second], ends, transaction, executor)).await?,
        None => stage(write, ends, transaction, executor).await?,
    };
    notices.append(&mut told);
    let cells = match report {
        Report::Nothing => return Ok(Outcome::Done(words(&tag, counts.rows()))),
        Report::LoadedRows { skipped } => [counts.rows(), counts.rows(), skipped, counts.quarantined].map(cell).into(),
        Report::Files => vec![cell(counts.removed_files), cell(counts.added_files)],
        Report::Returning(returning) => {
            return Ok(Outcome::Rows(Rows { tag, ..returned(returning, rows, columns, executor).await? }));
        }
    };
    Ok(Rows::of_cells(columns, &[cells], &executor.zone)?.tagged(&words(&tag, counts.rows())))
}

/// Runs a write, and stages its change. The product no longer has that.
async fn stage(
    mut write: Write,
    ends: Ends<'_>,
    transaction: &mut Transaction,
    executor: &Executor,
) -> Result<Product> {
    let table = match write.creates.take() {
        Some(new) => Box::pin(create(new, transaction)).await?,
        None => transaction.table(&write.target.table).await?,
    };
    let mut product = levee_write::run(write, table, executor, ends).await?;
    table.draft.stage(std::mem::take(&mut product.change)).await.map(|()| product)
}

/// A load's bad rows are spooled while it runs, and then written to their table as if a client had sent them.
async fn with_quarantine(
    [load, second]: [Write; 2],
    ends: Ends<'_>,
    transaction: &mut Transaction,
    executor: &Executor,
) -> Result<Product> {
    let (sender, mut receiver) = mpsc::channel(1);
    let rejected = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed();
    let loading = stage(load, Ends { rejected: Some(sender), ..ends }, transaction, executor);
    let (product, rejected) = futures::try_join!(loading, spooled(rejected, &executor.memory))?;
    if product.counts.quarantined > 0 || second.creates.is_some() {
        stage(second, Ends { client: Some(rejected), ..Ends::default() }, transaction, executor).await?;
    }
    Ok(product)
}

/// The result of a query over the rows of a write. It is finished before the commit, which a fault in it refuses.
async fn returned(
    returning: Returning,
    rows: Vec<RecordBatch>,
    columns: Vec<Field>,
    executor: &Executor,
) -> Result<Rows> {
    returning.rows.send(rows).ok();
    query(Source::Query(returning.plan), columns, executor).await?.collected(&executor.memory).await
}

async fn create(
    NewTable { entry, on_commit_drop }: NewTable,
    transaction: &mut Transaction,
) -> Result<&mut Participant> {
    transaction.temporary.on_commit_drop.extend(on_commit_drop.then_some(entry.oid));
    let table = transaction.create_table(entry).await?;
    if table.draft.base().is_some() {
        refuse!(ProtocolChanged, "Another writer created a table at that location first.");
    }
    Ok(table)
}
