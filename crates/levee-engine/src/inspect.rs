//! The rows of DESCRIBE and SHOW. Their columns are in `levee_plan`'s `fixed_columns`, in the same order.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, MapBuilder, RecordBatch, StringArray, StringBuilder};
use levee_delta::CommitInfo;
use levee_error::Result;
use levee_plan::{Cell, Inspection, batch_of_cells, batch_of_texts, cell, change_cells, moment_text};
use levee_schema::{Definition, Field, Properties, diff};
use levee_txn::{Participant, Transaction};
use levee_values::{Arrow, Zone};
use serde_json::Value;

pub(crate) async fn inspect(
    inspection: Inspection,
    columns: &[Field],
    transaction: &mut Transaction,
    zone: &Zone,
) -> Result<RecordBatch> {
    let rows = match inspection {
        Inspection::Properties(properties, key) => {
            let wanted = key.as_deref().map(Properties::standard_key);
            let shown = properties.0.iter().filter(|(key, _)| wanted.as_ref().is_none_or(|wanted| wanted == *key));
            shown.map(|(key, value)| vec![cell(key), cell(value)]).collect()
        }
        Inspection::History(table, limit) => {
            return batch_of_texts(columns, &history(transaction.table(&table).await?, limit).await?, zone);
        }
        Inspection::SchemaHistory(table) => schema_history(transaction.table(&table).await?).await?,
        Inspection::Detail(table) => {
            return batch_of_texts(columns, &detail(transaction.table(&table).await?).await?, zone);
        }
        Inspection::List { mut rows, name, like } => {
            rows.retain(|row| {
                like.iter().zip(&row[name]).all(|(like, name)| like.split('|').any(|pattern| matches(pattern, name)))
            });
            rows
        }
    };
    batch_of_cells(columns, &rows, zone)
}

async fn history(table: &Participant, limit: Option<u64>) -> Result<Vec<ArrayRef>> {
    let (log, latest) = table.committed()?;
    let commits =
        log.history(latest.version, limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)).await?;
    let cells: Vec<_> =
        commits.iter().map(|(version, timestamp, info)| commit_cells(*version, *timestamp, info)).collect();
    let values = |key: &'static str| commits.iter().map(move |(_, _, info)| &info.0[key]);
    let first = [0, 1, 2, 3].map(|position| texts(cells.iter().map(|row| row[position].clone())));
    let last = ["readVersion", "isolationLevel", "isBlindAppend", "engineInfo", "userMetadata"]
        .map(|key| texts(values(key).map(text)));
    Ok([&first[..], &[maps(values("operationParameters"))?, maps(values("operationMetrics"))?], &last].concat())
}

async fn schema_history(table: &Participant) -> Result<Vec<Vec<Cell>>> {
    let (log, latest) = table.committed()?;
    let (mut rows, mut before) = (Vec::new(), Arc::<Definition>::default());
    for (version, timestamp, info, definition) in log.definitions(latest.version).await? {
        let changes = diff(&before.columns, &definition.columns);
        rows.extend(
            changes.iter().map(|change| [commit_cells(version, timestamp, &info), change_cells(change)].concat()),
        );
        before = definition;
    }
    Ok(rows)
}

async fn detail(table: &mut Participant) -> Result<Vec<ArrayRef>> {
    let (name, location) = (table.entry.name.to_string(), table.table.log.table.location());
    let snapshot = table.draft.snapshot().await?;
    let (files, definition, one) = (snapshot.files(), &snapshot.definition, |value: Cell| texts([value]));
    Ok(vec![
        one(cell("delta")),
        one(Some(name)),
        one(Some(location)),
        list(definition.partition_columns.clone()),
        one(cell(files.len())),
        one(cell(files.iter().map(|file| file.size()).sum::<u64>())),
        maps([&serde_json::json!(definition.properties.0)])?,
        one(cell(snapshot.protocol.min_reader_version)),
        one(cell(snapshot.protocol.min_writer_version)),
        list(snapshot.protocol.features()),
        one(cell(snapshot.id())),
        one(definition.comment.clone()),
        one(snapshot.created_at().and_then(moment_text)),
        one(Some(snapshot.timestamp).filter(|at| *at > 0).and_then(moment_text)),
        list(definition.clustering_paths().iter().map(|path| path.0.join("."))),
    ])
}

fn text(value: &Value) -> Cell {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => cell(other),
    }
}

fn texts(values: impl IntoIterator<Item = Cell>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<StringArray>())
}

fn list(items: impl IntoIterator<Item = String>) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value(items.into_iter().map(Some));
    Arc::new(lists.finish())
}

fn maps<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for object in objects {
        for (key, value) in object.as_object().into_iter().flatten() {
            maps.keys().append_value(key);
            maps.values().append_option(text(value));
        }
        maps.append(true).or_internal()?;
    }
    Ok(Arc::new(maps.finish()))
}

fn commit_cells(version: levee_delta::Version, timestamp: i64, info: &CommitInfo) -> Vec<Cell> {
    vec![cell(version), moment_text(timestamp), text(&info.0["userName"]), text(&info.0["operation"])]
}

/// SHOW's LIKE, in which `*` or `%` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let (name, pattern) =
        (StringArray::from(vec![name]), StringArray::from(vec![pattern.replace('*', "%").replace('_', "\\_")]));
    arrow::compute::ilike(&name, &pattern).is_ok_and(|matched| matched.value(0))
}
