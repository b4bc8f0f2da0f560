//! Where a stream starts, and which queries may read one.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use levee_catalog::TableName;
use levee_delta::{SkipMode, StreamRules, Version};
use levee_error::{Result, error, refuse};
use levee_query::functions::is_subquery;
use levee_query::{DeltaTable, Extra, VERSION_COLUMN};
use levee_schema::OptionList;
use levee_sql::Options;
use levee_sql::tree::Query;
use levee_txn::Follower;

use super::{Position, Stream};
use crate::bind::PlannedQuery;
use crate::context::Context;

const OPTIONS: [&str; 5] = ["startingVersion", "skipChangeCommits", "ignoreDeletes", "availableNow", "checkpoint"];

/// Where a stream's rows go.
#[derive(Clone)]
pub(crate) enum Destination {
    Client,
    /// By INSERT INTO. The table's log keeps the stream's position.
    Table(TableName),
}

impl Context<'_> {
    /// Plans a query that may read a stream.
    pub(crate) async fn plan_streaming(
        &mut self,
        query: &Query,
        to: Destination,
    ) -> Result<(PlannedQuery, Option<Stream>)> {
        let too_late = matches!(to, Destination::Client) && self.transaction.has_begun();
        self.binder.stream_to = Some(to);
        let planned = self.plan_query(query).await;
        self.binder.stream_to = None;
        let (planned, stream) = (planned?, self.binder.stream.take());
        if stream.as_ref().is_some_and(|stream| !goes_row_by_row(&planned.plan, &stream.key)) {
            return Err(misplaced());
        }
        if stream.is_some() && too_late {
            refuse!(ActiveTransaction, "A stream cannot start in a transaction that has already used a table.");
        }
        Ok((planned, stream))
    }

    /// Returns the scan that the query is planned over, under the name `key`.
    pub(crate) async fn open_stream(&mut self, key: &str, table: &TableName, options: &Options) -> Result<DeltaTable> {
        let (to, given) =
            (self.binder.stream_to.take().ok_or_else(misplaced)?, OptionList::new(options, &OPTIONS, "STREAM")?);
        let entry = self.transaction.entry(table)?.clone();
        let (latest, position) = match &to {
            Destination::Table(target) => {
                if given.flag("availableNow")? == Some(false) {
                    refuse!(IllegalOption, "An INSERT has to end, so its stream is always availableNow.");
                }
                let (_, latest) = self.committed(table).await?;
                let application = format!("levee-stream:{}", given.text("checkpoint").unwrap_or(latest.id()));
                let reached = self.draft(target).await?.app_version(&application);
                (latest, Some((application, reached)))
            }
            Destination::Client if given.text("checkpoint").is_some() => {
                refuse!(IllegalOption, "Only the stream of an INSERT has a `checkpoint`.")
            }

            Destination::Client if table.schema.is_temporary() => {
                refuse!(WrongObjectType, "{table} is temporary, and has no commits to follow.")
            }
            // It pins nothing, so that it holds up no compaction.
            Destination::Client => (self.engine.warehouse.table(&entry)?.committed_snapshot().await?, None),
        };
        let (handle, start) = (self.engine.warehouse.table(&entry)?, latest.version);
        let reached = position.as_ref().and_then(|(_, reached)| *reached);
        let first = first_version(given, reached, start)?;
        let mut rules = StreamRules::new(&latest, skipping(given)?);
        if let Some(first) = first.filter(|first| *first != start.next()) {
            if first > start || handle.log.read_commit(first).await?.is_none() {
                refuse!(VersionNotFound, "The log of {table} has no version {first}; its latest is {start}.");
            }
            rules.find_breaking_changes(&handle.log, first).await?;
        }
        let has_versions = self.binder.adds_column(VERSION_COLUMN, &latest.definition.columns);
        let scan = DeltaTable {
            executor: self.executor.clone(),
            folder: handle.log.table.clone(),
            definition: latest.definition.clone(),
            files: Arc::new([]),
            reads: None,
            extra: if has_versions { Extra::Versions(Arc::new([])) } else { Extra::None },
        };
        let endless = position.is_none() && given.flag("availableNow")? != Some(true);
        let (warehouse, next) = (self.engine.warehouse.clone(), first.unwrap_or(start.next()));
        self.binder.stream = Some(Stream {
            key: key.to_owned(),
            scan: scan.clone(),
            snapshot: if first.is_none() { latest.files() } else { Vec::new() },
            follower: Follower { warehouse, entry, table: handle, rules, next, endless },
            // A first run that is told where to start must leave a position, or 'latest' would never come.
            position: position
                .map(|(application, _)| Position::new(application, start, reached.is_none() && first.is_some())),
        });
        Ok(scan)
    }
}

fn misplaced() -> levee_error::Error {
    error!(
        Unsupported,
        "A query reads one STREAM, by a select list and WHERE alone, for a client or an INSERT INTO a Delta table."
    )
}

/// The first commit to read, or nothing to start with the snapshot. A load never goes back before its position.
fn first_version(given: OptionList<'_>, reached: Option<i64>, latest: Version) -> Result<Option<Version>> {
    let resumed = reached.map(|version| Version(version.unsigned_abs()).next());
    Ok(match given.text("startingVersion") {
        None => resumed,
        Some(word) if word.eq_ignore_ascii_case("latest") => resumed.or(Some(latest.next())),
        Some(negative) if negative.parse::<i64>().is_ok_and(i64::is_negative) => {
            refuse!(VersionNotFound, "There is no version {negative}.")
        }
        Some(_) => resumed.max(given.count("startingVersion")?.map(Version)),
    })
}

fn skipping(given: OptionList<'_>) -> Result<SkipMode> {
    Ok(match (given.flag("skipChangeCommits")?, given.flag("ignoreDeletes")?) {
        (Some(true), _) => SkipMode::Changes,
        (_, Some(true)) => SkipMode::Deletes,
        _ => SkipMode::Nothing,
    })
}

fn goes_row_by_row(plan: &LogicalPlan, stream: &str) -> bool {
    let has_subquery = plan.expressions().iter().any(|part| part.exists(|part| Ok(is_subquery(part))).unwrap_or(true));
    match plan {
        LogicalPlan::TableScan(scan) => scan.table_name.table() == stream,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_) => {
            !has_subquery && plan.inputs().into_iter().all(|input| goes_row_by_row(input, stream))
        }
        _ => false,
    }
}
