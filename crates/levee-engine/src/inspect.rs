//! DESCRIBE and SHOW.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListBuilder, MapBuilder, StringArray, StringBuilder};
use levee_catalog::{SchemaName, TableName};
use levee_delta::CommitInfo;
use levee_error::Result;
use levee_pgcatalog::SystemTable;
use levee_schema::DataType::{Boolean, Int, Long, String as Text, Timestamp};
use levee_schema::{Change, DataType, Field, Properties, diff};
use levee_sql::{Inspect, Level, Name};
use levee_values::Arrow;
use serde_json::Value;

use crate::Rows;
use crate::context::{Context, schema_name};
use crate::outcome::{cell, columns_of, moment_cell};

pub(crate) const CHANGE: [(&str, DataType); 4] = [("change", Text), ("path", Text), ("old", Text), ("new", Text)];
const COMMIT: [(&str, DataType); 4] =
    [("version", Long), ("timestamp", Timestamp), ("userName", Text), ("operation", Text)];

pub(crate) fn change_cells(change: &Change) -> Vec<Option<String>> {
    vec![cell(change.kind.name()), cell(&change.path), change.old.clone(), change.new.clone()]
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => cell(other),
    }
}

fn texts(values: impl IntoIterator<Item = Option<String>>) -> ArrayRef {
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

fn commit_cells(version: levee_delta::Version, timestamp: i64, info: &CommitInfo) -> Vec<Option<String>> {
    vec![cell(version), moment_cell(timestamp), text(&info.0["userName"]), text(&info.0["operation"])]
}

impl Context<'_> {
    pub(crate) async fn inspect(&mut self, inspect: &Inspect) -> Result<Rows> {
        let zone = self.executor.zone.clone();
        match inspect {
            Inspect::Columns(table) => {
                let row = |column: &Field| {
                    vec![cell(&column.name), cell(&column.data_type), column.comment().map(str::to_owned)]
                };
                let name = self.table_name(table)?;
                let system = SystemTable::find(&name.schema.name, &name.name).map(|system| system.definition.clone());
                let definition = match system.or_else(|| self.transaction.find(&name)?.declared_definition()) {
                    Some(declared) => declared,
                    None => self.draft(&name).await?.definition(),
                };
                let rows = definition.columns.iter().map(row).collect();
                Rows::of(&[("col_name", Text), ("data_type", Text), ("comment", Text)], rows, &zone)
            }
            Inspect::Properties { table, key } => {
                let (definition, wanted) =
                    (self.table(table).await?.draft.definition(), key.as_deref().map(Properties::standard_key));
                let shown = definition
                    .properties
                    .0
                    .iter()
                    .filter(|(key, _)| wanted.as_ref().is_none_or(|wanted| wanted == *key));
                Rows::of(
                    &[("key", Text), ("value", Text)],
                    shown.map(|(key, value)| vec![cell(key), cell(value)]).collect(),
                    &zone,
                )
            }
            Inspect::History { table, limit } => self.history(&self.table_name(table)?, *limit).await,
            Inspect::SchemaHistory(table) => self.schema_history(&self.table_name(table)?).await,
            Inspect::Detail(table) => self.detail(table).await,
            Inspect::List { level, within, like } => self.list(*level, within.as_ref(), like.as_deref()),
        }
    }

    async fn history(&mut self, table: &TableName, limit: Option<u64>) -> Result<Rows> {
        let (log, latest) = self.committed(table).await?;
        let commits =
            log.history(latest.version, limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)).await?;
        let cells: Vec<_> =
            commits.iter().map(|(version, timestamp, info)| commit_cells(*version, *timestamp, info)).collect();
        let (mut columns, values) =
            (columns_of(&COMMIT), |key: &'static str| commits.iter().map(move |(_, _, info)| &info.0[key]));
        let mut arrays: Vec<_> =
            (0..COMMIT.len()).map(|index| texts(cells.iter().map(|row| row[index].clone()))).collect();
        for key in ["operationParameters", "operationMetrics"] {
            columns.push(Field::new(key, DataType::map(Text, Text)));
            arrays.push(maps(values(key))?);
        }
        for (key, data_type) in
            [("readVersion", Long), ("isolationLevel", Text), ("isBlindAppend", Boolean), ("engineInfo", Text)]
        {
            columns.push(Field::new(key, data_type));
            arrays.push(texts(values(key).map(text)));
        }
        Rows::of_arrays(columns, arrays, &self.executor.zone)
    }

    async fn schema_history(&mut self, table: &TableName) -> Result<Rows> {
        let (log, latest) = self.committed(table).await?;
        let (mut rows, mut before) = (Vec::new(), Arc::<levee_schema::Definition>::default());
        for (version, timestamp, info, definition) in log.definitions(latest.version).await? {
            let changes = diff(&before.columns, &definition.columns);
            rows.extend(
                changes.iter().map(|change| [commit_cells(version, timestamp, &info), change_cells(change)].concat()),
            );
            before = definition;
        }
        Rows::of(&[COMMIT, CHANGE].concat(), rows, &self.executor.zone)
    }

    async fn detail(&mut self, table: &Name) -> Result<Rows> {
        let zone = self.executor.zone.clone();
        let participant = self.table(table).await?;
        let (name, location) = (participant.entry.name.to_string(), participant.table.log.table.location());
        let view = participant.draft.snapshot().await?;
        let (files, definition) = (view.files(), &view.definition);
        let long = |value: u64| Arc::new(Int64Array::from(vec![value.cast_signed()])) as ArrayRef;
        let int = |value: u8| Arc::new(Int32Array::from(vec![i32::from(value)])) as ArrayRef;
        let facts = [
            ("format", Text, texts([cell("delta")])),
            ("name", Text, texts([Some(name)])),
            ("location", Text, texts([Some(location)])),
            ("partitionColumns", DataType::array(Text), list(definition.partition_columns.clone())),
            ("numFiles", Long, long(files.len() as u64)),
            ("sizeInBytes", Long, long(files.iter().map(|file| file.size()).sum())),
            ("properties", DataType::map(Text, Text), maps([&serde_json::json!(definition.properties.0)])?),
            ("minReaderVersion", Int, int(view.protocol.min_reader_version)),
            ("minWriterVersion", Int, int(view.protocol.min_writer_version)),
            ("tableFeatures", DataType::array(Text), list(view.protocol.features())),
            ("id", Text, texts([cell(view.id())])),
            ("description", Text, texts([definition.comment.clone()])),
            ("createdAt", Timestamp, texts([view.created_at().and_then(moment_cell)])),
            ("lastModified", Timestamp, texts([Some(view.timestamp).filter(|at| *at > 0).and_then(moment_cell)])),
        ];
        let (columns, arrays) =
            facts.into_iter().map(|(name, data_type, value)| (Field::new(name, data_type), value)).unzip();
        Rows::of_arrays(columns, arrays, &zone)
    }

    fn list(&self, level: Level, within: Option<&Name>, like: Option<&str>) -> Result<Rows> {
        let (names, zone) = (self.transaction.names(), &self.executor.zone);
        let wanted =
            |name: &&String| like.is_none_or(|pattern| pattern.split('|').any(|pattern| matches(pattern, name)));
        let single = |heading, found: Vec<&String>| {
            Rows::of(&[(heading, Text)], found.into_iter().filter(wanted).map(|name| vec![cell(name)]).collect(), zone)
        };
        match level {
            Level::Catalog => single("catalog", names.catalogs().map(|(name, _)| name).collect()),
            Level::Schema => {
                let catalog = names.catalog(&within.map_or(self.settings.catalog.clone(), |name| name.0.join(".")))?;
                single("databaseName", names.schemas(catalog).map(|(schema, _)| &schema.name).collect())
            }
            Level::Table | Level::View => {
                let schema = within.map_or_else(|| self.current_schema(), |name| schema_name(self.settings, name))?;
                let (schema, temporary) =
                    (self.transaction.names_of(&schema).schema(&schema)?, SchemaName::temporary());
                let own = self.transaction.names_of(&temporary).tables(&temporary).filter(|_| within.is_none());
                let listed = self.transaction.names_of(schema).tables(schema).chain(own);
                let listed = listed
                    .filter(|entry| wanted(&&entry.name.name) && (level == Level::Table || entry.view().is_some()));
                let row = |TableName { schema, name }: &TableName| {
                    vec![cell(&schema.name), cell(name), cell(schema.is_temporary())]
                };
                let [schema, name] =
                    if level == Level::Table { ["database", "tableName"] } else { ["namespace", "viewName"] };
                Rows::of(
                    &[(schema, Text), (name, Text), ("isTemporary", Boolean)],
                    listed.map(|entry| row(&entry.name)).collect(),
                    zone,
                )
            }
        }
    }
}

/// SHOW's LIKE, in which `*` or `%` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let (name, pattern) =
        (StringArray::from(vec![name]), StringArray::from(vec![pattern.replace('*', "%").replace('_', "\\_")]));
    arrow::compute::ilike(&name, &pattern).is_ok_and(|matched| matched.value(0))
}
