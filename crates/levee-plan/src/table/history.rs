//! A table's past: `VERSION AS OF`, `TIMESTAMP AS OF` and `table_changes`.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use levee_catalog::TableName;
use levee_delta::{AsOf, Log, Snapshot, Version};
use levee_error::{Result, error, refuse};
use levee_query::change_feed;
use levee_schema::DataType;
use levee_sql::Moment;
use levee_sql::tree::Expr as Sql;
use levee_txn::Point;
use levee_values::cast;

use crate::binder::Binder;
use crate::report::moment_text;
use crate::typed::Relation;

impl Binder<'_> {
    /// A table's log, and the version that the transaction has pinned.
    pub(crate) fn committed(&mut self, table: &TableName) -> Result<(Log, Arc<Snapshot>)> {
        self.participant(table)?.committed()
    }

    /// While the statement is only described, a moment that is not known yet stands for the latest version.
    pub(crate) fn snapshot_at(&mut self, table: &TableName, moment: &Moment) -> Result<(Log, Snapshot)> {
        let (log, latest) = self.committed(table)?;
        let (Moment::Version(written) | Moment::Timestamp(written)) = moment;
        let Some(point) = self.point(written, Some(matches!(moment, Moment::Version(_))))? else {
            return Ok((log, (*latest).clone()));
        };
        self.wait(self.executor.memory.admit(latest.memory_size()))?;
        let snapshot = self
            .wait(async { log.load_version(version_at(&log, point, latest.version).await?, latest.version).await })?;
        Ok((log, snapshot))
    }

    /// Evaluates a version or a time. `is_version` says which, or else the value's type does.
    pub(super) fn point(&mut self, written: &Sql, is_version: Option<bool>) -> Result<Option<Point>> {
        let value =
            self.constant(written, if is_version == Some(false) { &DataType::Timestamp } else { &DataType::Long })?;
        if value.logical_null_count() > 0 {
            return if self.is_dry {
                Ok(None)
            } else {
                Err(error!(InvalidValue, "A version or a time cannot be NULL."))
            };
        }
        let (given, as_type) = (value.data_type(), |to: &DataType| cast(&value, &self.arrow(to)));
        Ok(Some(match is_version.unwrap_or(given.is_integer()) {
            true if given.is_integer() || given.is_string() => {
                Point::Version(as_type(&DataType::Long)?.as_primitive::<Int64Type>().value(0))
            }
            false if given.is_temporal() || given.is_string() => Point::Millis(
                as_type(&DataType::Timestamp)?.as_primitive::<TimestampMicrosecondType>().value(0).div_euclid(1000),
            ),
            _ => refuse!(TypeMismatch, "{written} is not a version or a time, as is needed here."),
        }))
    }

    pub(super) fn changes(&mut self, arguments: &[&Sql]) -> Result<Relation> {
        let ([Sql::Value(table), from] | [Sql::Value(table), from, _]) = arguments else {
            refuse!(
                Syntax,
                "table_changes takes a table's name as a string, a first version or time, and perhaps a last."
            )
        };
        let table = self.source(&levee_sql::parse_name(&table.value.clone().into_string().unwrap_or_default())?)?.name;
        let (log, latest) = self.committed(&table)?;
        self.participant(&table)?.draft.reads.record_everything();
        let (from, to) =
            (self.point(from, None)?, arguments.get(2).map(|to| self.point(to, None)).transpose()?.flatten());
        let (last, files) = self.wait(async {
            let (first, last) = versions_between(&log, from, to, &latest).await?;
            let last = if last == latest.version {
                latest.clone()
            } else {
                Arc::new(log.load_version(last, latest.version).await?)
            };
            levee_data::change_files(&log, first, &last).await.map(|files| (last, files))
        })?;
        let (source, columns) = change_feed(log, last.definition.clone(), files, self.executor.zone.clone())?;
        let (changes, handle) = (self.scan("changes", source, &columns)?, self.participant(&table)?.table.clone());
        let shape = self.shape_of_version(&handle, &last)?;
        self.in_shape(changes, &last.definition, shape.as_ref())
    }
}

/// A time starts at the first commit that is not before it, and ends at the last that is not after it.
async fn versions_between(
    log: &Log,
    from: Option<Point>,
    to: Option<Point>,
    latest: &Snapshot,
) -> Result<(Version, Version)> {
    let first = match from {
        Some(Point::Millis(time)) => match log.as_of(time - 1, latest.version).await? {
            AsOf::During(before) => before.next(),
            AsOf::Before(start) => version_at(log, Point::Millis(start), latest.version).await?,
            AsOf::After(_) => version_at(log, Point::Millis(time), latest.version).await?,
        },
        Some(version) => version_at(log, version, latest.version).await?,
        None => latest.version,
    };
    let last = match to {
        Some(Point::Millis(time)) if time >= latest.timestamp => latest.version,
        Some(point) => version_at(log, point, latest.version).await?,
        None => latest.version,
    };
    if first > last && first <= latest.version {
        refuse!(InvalidChangeRange, "The changes start at version {first}, after their end at version {last}.");
    }
    Ok((first, last))
}

async fn version_at(log: &Log, point: Point, latest: Version) -> Result<Version> {
    let when = |millis| moment_text(millis).unwrap_or_default();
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
