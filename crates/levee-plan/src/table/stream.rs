//! `STREAM(t)`: where a stream starts, which queries may read one, and how to go on when it ends.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use levee_catalog::TableEntry;
use levee_delta::{ResumePoint, SkipMode, StreamRules, Version};
use levee_error::{Class, Error, Result, error, refuse};
use levee_query::{DeltaTable, Extra, Position, Source, Stream, Subquery, VERSION_COLUMN};
use levee_schema::{OptionList, find_field, hide_unused, same_name};
use levee_sql::tree::{BinaryOperator, Expr as Sql, Ident, Query, TableFactor, Value, VisitMut, VisitorMut};
use levee_txn::Follower;

use super::options::option_pair;
use super::usage::used_paths;
use crate::binder::{Binder, StreamUse};
use crate::typed::Relation;

const OPTIONS: [&str; 5] = ["startingVersion", "skipChangeCommits", "ignoreDeletes", "availableNow", "checkpoint"];

impl Binder<'_> {
    /// Opens the stream, and gives the scan that its query is bound over.
    pub(super) fn stream(&mut self, entry: &TableEntry, options: &[Sql]) -> Result<Relation> {
        let options = self.option_texts(&options.iter().map(option_pair).collect::<Result<Vec<_>>>()?)?;
        let (given, table) = (OptionList::new(&options, &OPTIONS, "STREAM")?, &entry.name);
        let (latest, position) = match std::mem::replace(&mut self.stream, StreamUse::Refused) {
            StreamUse::Refused | StreamUse::Opened(_) => return Err(misplaced()),
            StreamUse::ForTable(_) if given.flag("availableNow")? == Some(false) => {
                refuse!(IllegalOption, "An INSERT has to end, so its stream is always availableNow.")
            }
            StreamUse::ForTable(target) => {
                let (_, latest) = self.committed(table)?;
                let application = format!("levee-stream:{}", given.text("checkpoint").unwrap_or(latest.id()));
                let reached = self.participant(&target)?.draft.app_version(&application);
                (latest, Some((application, reached)))
            }
            StreamUse::ForClient if given.text("checkpoint").is_some() => {
                refuse!(IllegalOption, "Only the stream of an INSERT has a `checkpoint`.")
            }
            StreamUse::ForClient if table.schema.is_temporary() => {
                refuse!(WrongObjectType, "{table} is temporary, and has no commits to follow.")
            }
            // It pins nothing, so that it holds up no compaction.
            StreamUse::ForClient => (self.wait(self.warehouse.table(entry)?.committed_snapshot())?, None),
        };
        let (handle, start) = (self.warehouse.table(entry)?, latest.version);
        let reached = position.as_ref().and_then(|(_, reached)| *reached);
        let first = first_version(given, reached, start)?;
        let mut rules = StreamRules::new(&latest, skip_mode(given)?);
        if let Some(first) = first.filter(|first| *first != start.next()) {
            if first > start || self.wait(handle.log.read_commit(first))?.is_none() {
                refuse!(VersionNotFound, "The log of {table} has no version {first}; its latest is {start}.");
            }
            self.wait(rules.find_breaking_changes(&handle.log, first))?;
        }
        let scan = DeltaTable {
            evaluator: (**self.executor).clone(),
            folder: handle.log.table.clone(),
            definition: latest.definition.clone(),
            files: Arc::new([]),
            reads: None,
            extra: if find_field(&latest.definition.columns, VERSION_COLUMN).is_some() {
                Extra::None
            } else {
                Extra::Versions(Arc::new([]))
            },
        };
        let shape = self.shape_of_version(&handle, &latest)?;
        let endless = position.is_none() && given.flag("availableNow")? != Some(true);
        let (warehouse, next) = (self.warehouse.clone(), first.unwrap_or(start.next()));
        self.stream = StreamUse::Opened(Box::new(Stream {
            scan: scan.clone(),
            snapshot: if first.is_none() { latest.files() } else { Vec::new() },
            follower: Follower {
                warehouse,
                entry: entry.clone(),
                table: handle,
                rules: Arc::new(rules),
                definition: latest.definition.clone(),
                next,
                endless,
            },
            // A first run that is told where to start must leave a position, or 'latest' would never come.
            position: position
                .map(|(application, _)| Position::new(application, start, reached.is_none() && first.is_some())),
            advise: Box::new(advised),
        }));
        self.shaped_scan(&table.name, scan, shape.as_ref(), None)
    }

    /// The rows of a query's plan, which may have opened a stream.
    pub(crate) fn source_of(&mut self, plan: LogicalPlan, query: &Query) -> Result<Source> {
        let StreamUse::Opened(mut stream) = std::mem::replace(&mut self.stream, StreamUse::Refused) else {
            return Ok(Source::Query(plan.into()));
        };
        if !goes_row_by_row(&plan, &stream.scan) {
            return Err(misplaced());
        } else if stream.position.is_none() && self.had_begun {
            refuse!(ActiveTransaction, "A stream cannot start in a transaction that has already used a table.");
        } else if stream.position.is_none() {
            let query = query.clone();
            stream.advise = Box::new(move |cause, at| resumable(cause, at, &query));
        }
        if stream.scan.definition.properties.is_online() {
            let used = used_paths(&plan, &stream.scan.definition.columns);
            hide_unused(&mut Arc::make_mut(&mut stream.scan.definition).columns, &used);
            Arc::make_mut(&mut stream.follower.rules).used = used;
        }
        Ok(Source::Stream(plan.into(), stream))
    }
}

fn misplaced() -> Error {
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

fn skip_mode(given: OptionList<'_>) -> Result<SkipMode> {
    Ok(match (given.flag("skipChangeCommits")?, given.flag("ignoreDeletes")?) {
        (Some(true), _) => SkipMode::Changes,
        (_, Some(true)) => SkipMode::Deletes,
        _ => SkipMode::Nothing,
    })
}

/// Whether a plan treats each row of the stream on its own, and reads nothing else.
fn goes_row_by_row(plan: &LogicalPlan, stream: &DeltaTable) -> bool {
    let has_subquery =
        plan.expressions().iter().any(|part| part.exists(|part| Ok(Subquery::of(part).is_some())).unwrap_or(true));
    match plan {
        LogicalPlan::TableScan(scan) => {
            DeltaTable::of(&scan.source).is_some_and(|table| Arc::ptr_eq(&table.files, &stream.files))
        }
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => {
            !has_subquery && plan.inputs().into_iter().all(|input| goes_row_by_row(input, stream))
        }
        _ => false,
    }
}

/// An INSERT fails whole, so starting at the commit that ended it would lose the rows before that.
fn advised(cause: Error, ResumePoint { version, removes_rows }: ResumePoint) -> Error {
    let skip = if removes_rows { ", skipChangeCommits = true" } else { "" };
    let way_on = match cause.class {
        Class::StreamIncompatible => {
            format!("To go on without the older rows, add WITH (startingVersion = {version}{skip}).")
        }
        _ => "To pass over such commits, add WITH (skipChangeCommits = true).".to_owned(),
    };
    cause.with_hint(format!("{way_on} To load all rows anew, give the stream another `checkpoint`."))
}

/// For a client, the hint is the same query from where it ended.
fn resumable(cause: Error, at: ResumePoint, query: &Query) -> Error {
    struct Restart(ResumePoint);

    impl VisitorMut for Restart {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
            let TableFactor::Table { args: Some(_), with_hints: options, .. } = factor else {
                return ControlFlow::Continue(());
            };
            let skip = self.0.removes_rows.then_some(("skipChangeCommits", Value::Boolean(true)));
            for (key, value) in
                [("startingVersion", Value::Number(self.0.version.to_string(), false))].into_iter().chain(skip)
            {
                options.retain(|option| !option_pair(option).is_ok_and(|(given, _)| same_name(&given, key)));
                let (left, right) = (Sql::Identifier(Ident::new(key)).into(), Sql::value(value).into());
                options.push(Sql::BinaryOp { left, op: BinaryOperator::Eq, right });
            }
            ControlFlow::Break(())
        }
    }

    let mut query = query.clone();
    let _ = VisitMut::visit(&mut query, &mut Restart(at));
    if cause.class == Class::StreamOtherTable { cause } else { cause.with_hint(query.to_string()) }
}
