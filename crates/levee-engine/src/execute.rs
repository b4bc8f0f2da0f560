//! What each [`Action`] does.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use levee_error::{Result, refuse};
use levee_pgcatalog::Backend;
use levee_plan::{Action, Bound, Explained, Report, Returning, Tag, Write, cell};
use levee_query::{Executor, RowStream, Source};
use levee_schema::Field;
use levee_txn::TransactionScope;
use levee_values::{arrow_schema, batch_of};
use levee_write::{Ends, Product};

use crate::authorize::while_allowed;
use crate::connection::Client;
use crate::impact::impact_rows;
use crate::inspect::inspect;
use crate::naming::change_catalog;
use crate::outcome::{Outcome, Rows};
use crate::rules::Rules;
use crate::write::Writer;

const VALIDATED_ROWS_SHOWN: usize = 50;

/// Stages what a statement changes in its transaction, and gives its result. A query runs as far as its first rows.
pub(crate) async fn execute(
    Bound { action, columns, tag, accesses, parameters: _ }: Bound,
    Writer { transaction, executor, connection, notices }: Writer<'_>,
    backend: &Backend,
    client: Option<RowStream<'_>>,
) -> Result<Outcome> {
    let Client { engine, settings, holdings, .. } = *connection;
    let (columns, zone) = (columns.unwrap_or_default(), &executor.zone);
    let rows = match action {
        Action::Nothing => return Ok(Outcome::Done(words(&tag, 0))),
        Action::Query(source) => {
            if let Source::Stream(_, stream) = &source {
                backend.show_stream(stream.follower.show());
            }
            let (mut rows, accesses) = (query(source, columns, executor).await?, Arc::<[_]>::from(accesses));
            if rows.endless && transaction.authority().is_restricted() {
                let asker = (engine.warehouse.clone(), settings.user.clone());
                rows.stream = while_allowed(rows.stream, asker, accesses.clone());
            }
            Rows { accesses, ..rows }
        }
        Action::Impact(impact) => {
            let asker = Rules { engine: engine.clone(), settings: settings.clone(), holdings: holdings.clone() };
            Rows::of_cells(columns, &Box::pin(impact_rows(impact, transaction, &asker)).await?, zone)?
        }
        Action::Explain(parts, analyze) => {
            let mut lines = Vec::new();
            for part in parts {
                match part {
                    Explained::Line(line) => lines.push(line),
                    Explained::Plan(plan) => {
                        let indent = if lines.is_empty() { "" } else { "  " };
                        lines.extend(
                            executor.explain(&plan, analyze).await?.lines().map(|line| format!("{indent}{line}")),
                        );
                    }
                }
            }
            Rows::of_texts(columns, lines, zone)?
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
            let writer = Writer { transaction, executor, connection, notices };
            return write(*change, (report, columns, tag), writer, client).await;
        }
        Action::Writes(writes) => {
            let mut writer = Writer { transaction, executor, connection, notices };
            for change in writes {
                *backend.writes.lock() = writer.transaction.show_writing(&change.target.table);
                Box::pin(writer.write(change, Ends::default())).await?;
            }
            return Ok(Outcome::Done(words(&tag, 0)));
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
            return Ok(Outcome::Done(words(&tag, Box::pin(levee_write::export(*export, executor)).await?)));
        }
        Action::Vacuum { tables, retain_hours, dry_run } => {
            let mut paths = Vec::new();
            for table in &tables {
                let table = transaction.table(table).await?;
                paths.extend(
                    Box::pin(levee_write::vacuum(table, retain_hours, settings.checks_retention(), dry_run)).await?,
                );
            }
            if columns.is_empty() {
                return Ok(Outcome::Done(words(&tag, 0)));
            }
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
        Action::Rights(edits, row) => {
            edits.into_iter().try_for_each(|edit| transaction.edit(edit))?;
            let Some(row) = row else { return Ok(Outcome::Done(words(&tag, 0))) };
            Rows::of_cells(columns, &[row], zone)?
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
    Ok(Rows { columns, stream: named.boxed(), tag: Tag::Counted("SELECT"), endless, accesses: Arc::default() })
}

async fn write(
    write: Write,
    (report, columns, tag): (Report, Vec<Field>, Tag),
    mut writer: Writer<'_>,
    client: Option<RowStream<'_>>,
) -> Result<Outcome> {
    let (ends, executor) =
        (Ends { client, keeps_rows: matches!(report, Report::Returning(_)), ..Ends::default() }, writer.executor);
    let Product { counts, rows, .. } = writer.write(write, ends).await?;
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
