//! The small results that Levee builds itself, such as that of a DESCRIBE: their columns, and their rows from text.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use levee_error::Result;
use levee_pgtypes::types::{Label, type_oid};
use levee_schema::DataType::{Boolean, Int, Long, String as Text, Timestamp};
use levee_schema::{Change, DataType, Field};
use levee_sql::{AccessControl, Inspect, Level, Maintenance, Statement};
use levee_values::{Zone, arrow_schema, batch_of, cast};

/// A value as text that casts to its column's type, or NULL.
pub type Cell = Option<String>;

const CHANGE: [(&str, DataType); 4] = [("change", Text), ("path", Text), ("old", Text), ("new", Text)];
const COMMIT: [(&str, DataType); 4] =
    [("version", Long), ("timestamp", Timestamp), ("userName", Text), ("operation", Text)];

/// The columns of a statement's result, if its kind alone decides them.
pub fn fixed_columns(statement: &Statement) -> Option<Vec<Field>> {
    let heading = match statement {
        Statement::Explain { .. } | Statement::ExplainWrite(_) => vec![("QUERY PLAN", Text)],
        Statement::ExplainSchema(_) => CHANGE.to_vec(),
        Statement::ExplainImpact(_) => vec![("kind", Text), ("name", Text), ("effect", Text), ("detail", Text)],
        Statement::Maintain { task, .. } if !task.reports() => return None,
        Statement::CopyInto(copy) if copy.validation.is_none() => {
            let counts = ["num_affected_rows", "num_inserted_rows", "num_skipped_corrupt_files"].into_iter();
            counts
                .chain(statement.has_quarantine().then_some("num_quarantined_rows"))
                .map(|name| (name, Long))
                .collect()
        }
        Statement::Maintain { task, .. } if matches!(**task, Maintenance::Vacuum { .. }) => {
            vec![("path", Text)]
        }
        Statement::Maintain { .. } => vec![("num_files_removed", Long), ("num_files_added", Long)],
        Statement::Access(AccessControl::CreateToken(_)) => vec![("token", Text), ("token_id", Text)],
        Statement::Inspect(inspect) => heading_of(inspect),
        _ => return None,
    };
    Some(heading.into_iter().map(|(name, data_type)| Field::new(name, data_type)).collect())
}

fn heading_of(inspect: &Inspect) -> Vec<(&'static str, DataType)> {
    let (map, list) = (|| DataType::map(Text, Text), || DataType::array(Text));
    match inspect {
        Inspect::Columns(..) | Inspect::Extended(_) => vec![("col_name", Text), ("data_type", Text), ("comment", Text)],
        Inspect::ColumnNames(..) => vec![("col_name", Text)],
        Inspect::Column(..) => vec![("info_name", Text), ("info_value", Text)],
        Inspect::Creation(_) => vec![("createtab_stmt", Text)],
        Inspect::Aliases(_) => vec![("alias", Text), ("column", Text)],
        Inspect::Dropped(_) => {
            let names = ["catalogName", "schemaName", "tableName", "tableId", "tableType"];
            names.into_iter().map(|name| (name, Text)).chain([("deletedAt", Timestamp)]).collect()
        }
        Inspect::Properties { .. } => vec![("key", Text), ("value", Text)],
        Inspect::SchemaHistory(_) => [COMMIT, CHANGE].concat(),
        Inspect::History { .. } => {
            let facts =
                [("readVersion", Long), ("isolationLevel", Text), ("isBlindAppend", Boolean), ("engineInfo", Text)];
            [
                &COMMIT[..],
                &[("operationParameters", map()), ("operationMetrics", map())],
                &facts,
                &[("userMetadata", Text)],
            ]
            .concat()
        }
        Inspect::Detail(_) => vec![
            ("format", Text),
            ("name", Text),
            ("location", Text),
            ("partitionColumns", list()),
            ("numFiles", Long),
            ("sizeInBytes", Long),
            ("properties", map()),
            ("minReaderVersion", Int),
            ("minWriterVersion", Int),
            ("tableFeatures", list()),
            ("id", Text),
            ("description", Text),
            ("createdAt", Timestamp),
            ("lastModified", Timestamp),
            ("clusteringColumns", list()),
        ],
        Inspect::List { level: Level::Catalog, .. } => vec![("catalog", Text)],
        Inspect::List { level: Level::Schema, .. } => vec![("databaseName", Text)],
        Inspect::List { level: Level::Table | Level::Sequence | Level::Index | Level::Function, .. } => {
            vec![("database", Text), ("tableName", Text), ("isTemporary", Boolean)]
        }
        Inspect::List { level: Level::View, .. } => {
            vec![("namespace", Text), ("viewName", Text), ("isTemporary", Boolean)]
        }
        Inspect::Grants(..) => {
            ["principal", "action_type", "object_type", "object_key"].map(|name| (name, Text)).into()
        }
        Inspect::Tokens => vec![("token_id", Text), ("user_name", Text), ("created_at", Timestamp)],
        Inspect::Functions { .. } => {
            vec![("function", Text), ("kind", Text), ("signatures", Text), ("dialects", Text), ("description", Text)]
        }
    }
}

/// A value as it prints.
pub fn cell(value: impl ToString) -> Cell {
    Some(value.to_string())
}

/// A cell for a TIMESTAMP column, from milliseconds since 1970.
pub fn moment_text(millis: i64) -> Cell {
    cell(format_args!("{} UTC", arrow::temporal_conversions::timestamp_ms_to_datetime(millis)?))
}

/// One change to a schema, as EXPLAIN SCHEMA and DESCRIBE SCHEMA HISTORY show it.
pub fn change_cells(change: &Change) -> Vec<Cell> {
    vec![cell(change.kind.name()), cell(&change.path), change.old.clone(), change.new.clone()]
}

/// Rows with a cell for each column. It fails if a cell does not cast.
pub fn batch_of_cells(columns: &[Field], rows: &[Vec<Cell>], zone: &Zone) -> Result<RecordBatch> {
    let texts = |position: usize| {
        Arc::new(rows.iter().map(|row| row[position].as_deref()).collect::<StringArray>()) as ArrayRef
    };
    batch_of_texts(columns, &(0..columns.len()).map(texts).collect::<Vec<_>>(), zone)
}

/// The same from an array for each column, of text or of the column's type.
pub fn batch_of_texts(columns: &[Field], arrays: &[ArrayRef], zone: &Zone) -> Result<RecordBatch> {
    let (schema, rows) = (arrow_schema(columns, zone), arrays.first().map_or(0, |array| array.len()));
    let arrays = arrays
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| cast(array, field.data_type()))
        .collect::<Result<_>>()?;
    batch_of(schema, arrays, rows)
}

/// A column as a view declares it. The catalog knows only Delta's types. Any other is noted beside the
/// nearest of those, for `pg_attribute` to show.
pub(crate) fn declared(column: &Field) -> Field {
    let (own, stored) = (&column.data_type, Field::new(&column.name, column.data_type.nearest_in_delta()));
    if stored.data_type == *own { stored } else { Label::put(stored, Some(type_oid(own)), 0, 0) }
}
