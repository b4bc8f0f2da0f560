//! Loading the tables that a query names: as they are, as they were, or as their changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use futures::FutureExt;
use futures::future::BoxFuture;
use levee_catalog::{TableEntry, TableName};
use levee_delta::{AsOf, Log, Snapshot, Version};
use levee_error::{Result, error, refuse};
use levee_pgcatalog::SystemTable;
use levee_pgtypes::types::Label;
use levee_query::{DeltaTable, Extra, METADATA_COLUMN, change_feed};
use levee_schema::DataType;
use levee_sql::tree::{Expr, FunctionArg, TableVersion};
use levee_sql::{Moment, Name};
use levee_values::{arrow_type, cast};

use super::binder::Relation;
use super::calls::unnamed;
use super::sources::{named_argument, option_pair};
use crate::context::Context;
use crate::outcome::moment_cell;

/// The functions in FROM that stand for a table.
pub(super) const FUNCTIONS: [&str; 4] = ["table_changes", "read_files", "stream", "pg_get_keywords"];

/// What follows a name in FROM.
pub(super) struct Form {
    pub arguments: Option<Vec<FunctionArg>>,
    pub options: Vec<Expr>,
    pub version: Option<TableVersion>,
}

impl Form {
    /// The table that is meant, and what of it.
    pub(super) fn meaning(self, name: Name) -> Result<(Name, View)> {
        let view = match (name.last(), self.arguments.as_deref(), self.version) {
            ("stream", Some(arguments), None) => {
                let table = match &arguments.iter().map(unnamed).collect::<Result<Vec<_>>>()?[..] {
                    [Expr::Identifier(name)] => Name::of([name]),
                    [Expr::CompoundIdentifier(names)] => Name::of(names),
                    _ => refuse!(Syntax, "STREAM takes a table's name."),
                };
                return Ok((table, View::Stream(self.options.iter().map(option_pair).collect::<Result<_>>()?)));
            }
            _ if !self.options.is_empty() => refuse!(Unsupported, "Only a STREAM takes options in FROM."),
            ("read_files", Some([path, options @ ..]), None) => {
                let path = unnamed(path).map(|path| ("path".to_owned(), path));
                View::Files([path].into_iter().chain(options.iter().map(named_argument)).collect::<Result<_>>()?)
            }
            ("table_changes", Some(arguments), None) => {
                View::Changes(arguments.iter().map(unnamed).collect::<Result<_>>()?)
            }
            ("pg_get_keywords", Some([]), None) | (_, None, None) => View::Current,
            (function, Some(_), None) => refuse!(Syntax, "{function} does not take these arguments."),
            (_, None, Some(TableVersion::VersionAsOf(version))) => View::At(Moment::Version(version).into()),
            (_, None, Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time))) => {
                View::At(Moment::Timestamp(time).into())
            }
            _ => refuse!(Unsupported, "Time travel is written t VERSION AS OF n or t TIMESTAMP AS OF time."),
        };
        Ok((name, view))
    }
}

pub(super) struct Wanted {
    /// The name under which the rewritten tree refers to it.
    pub key: Vec<String>,
    pub name: Name,
    pub view: View,
    pub position: Option<usize>,
}

pub(super) enum View {
    Current,
    At(Box<Moment>),
    /// The arguments of `table_changes`.
    Changes(Vec<Expr>),
    /// The options of `read_files`, and of `STREAM`.
    Files(Vec<(String, Expr)>),
    Stream(Vec<(String, Expr)>),
}

/// A point in a table's history.
#[derive(Clone, Copy)]
enum Point {
    Version(i64),
    Millis(i64),
}

impl Context<'_> {
    /// Boxed, since a moment is an expression, which may name tables in turn.
    pub(super) fn load(&mut self, wanted: Wanted) -> BoxFuture<'_, Result<()>> {
        async move {
            if !self.binder.relations.contains_key(&wanted.key) {
                let relation = self.relation(&wanted).await.map_err(|cause| cause.at(wanted.position))?;
                self.binder.intrinsics.note_columns(&relation.1);
                self.binder.relations.insert(wanted.key, relation);
            }
            Ok(())
        }
        .boxed()
    }

    /// Tells the binder of a table whose columns expressions use, although no query names it.
    pub(crate) fn note_target(&self, table: &levee_schema::Definition) {
        self.binder.intrinsics.note_columns(&table.columns);
    }

    async fn relation(&mut self, wanted: &Wanted) -> Result<Relation> {
        match &wanted.view {
            View::Changes(arguments) => return self.changes(arguments).await,
            View::Files(options) => return self.read_files(&wanted.key, options).await,
            _ => {}
        }
        let name = self.table_name(&wanted.name)?;
        if let (Some(system), View::Current) = (SystemTable::find(&name.schema.name, &name.name), &wanted.view) {
            return Ok((self.catalog().source(system), system.definition.columns.clone()));
        }
        let entry = self.source(&wanted.name, &name)?;
        let table = match &wanted.view {
            View::Current if let Some(view) = entry.view() => return self.view_relation(&entry, view).await,
            View::Current if let Some(table) = entry.files() => {
                let (source, metadata) =
                    (self.files_of(table).await?, self.binder.positions.contains_key(METADATA_COLUMN));
                return Ok(self.file_relation(
                    &wanted.key,
                    source,
                    Label::mark(entry.oid, &table.columns),
                    metadata,
                    &[],
                ));
            }
            View::Current | View::Changes(_) | View::Files(_) => self.current(&name).await?,
            View::Stream(options) => {
                let options = self.option_texts(options).await?;
                let scan = self.open_stream(&wanted.key[0], &name, &options).await?;
                let extra = scan.columns().split_off(scan.definition.columns.len());
                self.binder.unstarred.insert(wanted.key.clone(), extra.into_iter().map(|column| column.name).collect());
                scan
            }
            View::At(moment) => {
                let (log, snapshot) = self.snapshot_at(&name, moment).await?;
                let (executor, files) = (self.executor.clone(), snapshot.files().into());
                DeltaTable {
                    executor,
                    folder: log.table,
                    definition: snapshot.definition,
                    files,
                    reads: None,
                    extra: Extra::None,
                }
            }
        };
        let now = matches!(wanted.view, View::Current);
        let columns = if now { Label::mark(entry.oid, &table.definition.columns) } else { table.columns() };
        Ok((table.into_source(), columns))
    }

    /// Notes what a name in the query means.
    fn source(&mut self, written: &Name, name: &TableName) -> Result<TableEntry> {
        let entry = self.transaction.entry(name)?.clone();
        self.binder.sources.insert(written.folded(), entry.oid);
        Ok(entry)
    }

    /// A table's log, and the version that the transaction has pinned.
    pub(crate) async fn committed(&mut self, table: &TableName) -> Result<(Log, Arc<Snapshot>)> {
        let participant = self.transaction.table(table).await?;
        let pinned = participant.draft.base().cloned();
        let pinned = pinned.ok_or_else(|| {
            let until =
                if table.schema.is_temporary() { "as it is temporary" } else { "until this transaction commits" };
            error!(VersionNotFound, "{table} has no version {until}.")
        })?;
        Ok((participant.table.log.clone(), pinned))
    }

    pub(crate) async fn snapshot_at(&mut self, table: &TableName, moment: &Moment) -> Result<(Log, Snapshot)> {
        let (log, latest) = self.committed(table).await?;
        let (Moment::Version(written) | Moment::Timestamp(written)) = moment;
        let is_version = matches!(moment, Moment::Version(_));
        let Some(point) = self.point(written, Some(is_version)).await? else { return Ok((log, (*latest).clone())) };
        let snapshot = log.load_version(version_at(&log, point, latest.version).await?, latest.version).await?;
        Ok((log, snapshot))
    }

    /// Evaluates a version or a time; `is_version` says which, or else the value's type does. A parameter that is not
    /// bound yet gives nothing.
    async fn point(&mut self, written: &Expr, is_version: Option<bool>) -> Result<Option<Point>> {
        let expected = if is_version == Some(false) { DataType::Timestamp } else { DataType::Long };
        self.binder.intrinsics.infer_written(written, &expected);
        let value = self.constant(written).await?;
        if value.logical_null_count() > 0 {
            if self.binder.parameter_types().is_empty() {
                refuse!(InvalidValue, "A version or a time cannot be NULL.");
            }
            return Ok(None);
        }
        let as_type = |to: &DataType| -> Result<ArrayRef> { cast(&value, &arrow_type(to, &self.executor.zone)) };
        let whole = value.data_type().is_integer();
        Ok(Some(match is_version.unwrap_or(whole) {
            true if whole || value.data_type().is_string() => {
                Point::Version(as_type(&DataType::Long)?.as_primitive::<Int64Type>().value(0))
            }
            false if value.data_type().is_temporal() || value.data_type().is_string() => Point::Millis(
                as_type(&DataType::Timestamp)?.as_primitive::<TimestampMicrosecondType>().value(0).div_euclid(1000),
            ),
            _ => refuse!(TypeMismatch, "{written} is not a version or a time, as is needed here."),
        }))
    }

    async fn changes(&mut self, arguments: &[Expr]) -> Result<Relation> {
        let ([Expr::Value(table), from] | [Expr::Value(table), from, _]) = arguments else {
            refuse!(
                Syntax,
                "table_changes takes a table's name as a string, a first version or time, and perhaps a last."
            )
        };
        let written = levee_sql::parse_name(&table.value.clone().into_string().unwrap_or_default())?;
        let table = self.source(&written, &self.table_name(&written)?)?.name;
        let (log, latest) = self.committed(&table).await?;
        self.draft(&table).await?.reads.record_everything();
        let first = match self.point(from, None).await? {
            // The first commit at or after the time.
            Some(Point::Millis(time)) => match log.as_of(time - 1, latest.version).await? {
                AsOf::During(before) => before.next(),
                AsOf::Before(start) => version_at(&log, Point::Millis(start), latest.version).await?,
                AsOf::After(_) => version_at(&log, Point::Millis(time), latest.version).await?,
            },
            Some(version) => version_at(&log, version, latest.version).await?,
            None => latest.version,
        };
        let to = if let Some(to) = arguments.get(2) { self.point(to, None).await? } else { None };
        let last = match to {
            Some(Point::Millis(time)) if time >= latest.timestamp => latest.version,
            Some(point) => version_at(&log, point, latest.version).await?,
            None => latest.version,
        };
        if first > last && first <= latest.version {
            refuse!(InvalidChangeRange, "The changes start at version {first}, after their end at version {last}.");
        }
        let last =
            if last == latest.version { latest } else { Arc::new(log.load_version(last, latest.version).await?) };
        let files = levee_data::change_files(&log, first, &last).await?;
        change_feed(log, last.definition.clone(), files, self.executor.zone.clone())
    }
}

async fn version_at(log: &Log, point: Point, latest: Version) -> Result<Version> {
    let when = |millis| moment_cell(millis).unwrap_or_default();
    match point {
        Point::Version(version) => {
            u64::try_from(version).map(Version).map_err(|_| error!(VersionNotFound, "There is no version {version}."))
        }
        Point::Millis(time) => match log.as_of(time, latest).await? {
            AsOf::During(version) => Ok(version),
            AsOf::Before(first) => {
                refuse!(TimestampTooEarly, "{} is before the table's oldest version, of {}.", when(time), when(first))
            }
            AsOf::After(last) => {
                refuse!(TimestampTooLate, "{} is after the table's latest version, of {}.", when(time), when(last))
            }
        },
    }
}
