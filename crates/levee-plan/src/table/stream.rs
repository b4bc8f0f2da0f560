//! `STREAM(t)`: where a stream starts, which queries may read one, and how to go on when it ends.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{LogicalPlan, TableSource};
use levee_catalog::{TableEntry, TableName};
use levee_data::{ChangeFile, check_feed_is_on};
use levee_delta::{ResumePoint, SkipMode, Snapshot, StreamRules, Version};
use levee_error::{Class, Error, Result, error, refuse};
use levee_query::{Source, Stream, StreamScan, Subquery};
use levee_schema::{OptionList, hide_unused, same_name};
use levee_sql::tree::{BinaryOperator, Expr as Sql, Ident, Query, TableFactor, Value, VisitMut, VisitorMut};
use levee_txn::{Follower, source_record, stream_record};

use super::options::option_pair;
use super::reference::finished;
use super::usage::used_paths;
use crate::binder::{Binder, Position, StreamUse};
use crate::typed::Relation;

const OPTIONS: [&str; 6] =
    ["startingVersion", "skipChangeCommits", "ignoreDeletes", "availableNow", "checkpoint", "readChangeFeed"];

impl Binder<'_> {
    /// The scan that a stream's query is bound over. For a write it has all the files that are new to the target.
    pub(super) fn stream(&mut self, entry: &TableEntry, options: &[Sql]) -> Result<Relation> {
        let options = self.option_texts(&options.iter().map(option_pair).collect::<Result<Vec<_>>>()?)?;
        let (given, table) = (OptionList::new(&options, &OPTIONS, "STREAM")?, &entry.name);
        match &self.stream {
            StreamUse::Refused | StreamUse::Opened(..) => Err(misplaced()),
            StreamUse::ForTable(..) if given.flag("availableNow")? == Some(false) => {
                refuse!(IllegalOption, "A write has to end, so its stream is always availableNow.")
            }
            StreamUse::ForTable(target, _) => self.increment(entry, given, &self.table_name(target)?),
            StreamUse::ForClient if given.text("checkpoint").is_some() => {
                refuse!(IllegalOption, "Only the stream of an INSERT or a MERGE has a `checkpoint`.")
            }
            StreamUse::ForClient if table.schema.is_temporary() => {
                refuse!(WrongObjectType, "{table} is temporary, and has no commits to follow.")
            }
            StreamUse::ForClient => {
                // It pins nothing, so that it holds up no compaction.
                let latest = self.wait(self.warehouse.table(entry)?.committed_snapshot())?;
                let mut stream =
                    self.open_stream(entry, &latest, given, first_version(given, None, latest.version)?)?;
                stream.follower.endless = given.flag("availableNow")? != Some(true);
                let (relation, leaf) = self.stream_scan(&stream, &latest, Vec::new())?;
                self.stream = StreamUse::Opened(stream.into(), leaf);
                Ok(relation)
            }
        }
    }

    /// What a table has gained since the position that `target` keeps of it.
    fn increment(&mut self, entry: &TableEntry, given: OptionList<'_>, target: &TableName) -> Result<Relation> {
        let (_, latest) = self.committed(&entry.name)?;
        let record = stream_record(given.text("checkpoint").unwrap_or(latest.id()));
        let source = given.text("checkpoint").map(|name| source_record(name, latest.id()));
        let draft = &self.participant(target)?.draft;
        if source.as_ref().is_some_and(|(id, mark)| draft.load_record(id).is_some_and(|known| known != *mark)) {
            let cause =
                error!(StreamOtherTable, "The `checkpoint` has the position in another table than {}.", entry.name);
            return Err(cause.with_hint("To load all its rows, give the stream another `checkpoint`."));
        }
        let reached = draft.load_record(&record);
        let first = first_version(given, reached, latest.version)?;
        let mut stream = self.open_stream(entry, &latest, given, first)?;
        let mut files = std::mem::take(&mut stream.snapshot);
        // A first run that is told where to start must leave a position, or 'latest' would never come.
        let mut has_moved = !files.is_empty() || (reached.is_none() && first.is_some());
        while !self.is_dry
            && let Some(mut batch) = self.wait(stream.follower.next())?
        {
            batch.end.map_or(Ok(()), |(cause, at)| Err(advised(cause, at)))?;
            files.append(&mut batch.files);
            has_moved |= batch.changed_rows;
        }
        if let StreamUse::ForTable(_, positions) = &mut self.stream {
            let position = positions.entry(record).or_insert(Position { table: latest.id().to_owned(), reached: None });
            if position.table != latest.id() {
                refuse!(IllegalOption, "The streams of two tables cannot share a `checkpoint`.");
            }
            position.reached = position.reached.or(has_moved.then_some(latest.version.0.cast_signed()));
            let owned = |(id, mark)| (id, Position { table: latest.id().to_owned(), reached: Some(mark) });
            positions.extend(source.filter(|_| has_moved).map(owned));
        }
        Ok(self.stream_scan(&stream, &latest, files)?.0)
    }

    /// The records that a write adds for the streams that it has read. It can read no other after this.
    pub(crate) fn stream_positions(&mut self) -> Vec<(String, i64)> {
        let StreamUse::ForTable(_, positions) = std::mem::replace(&mut self.stream, StreamUse::Refused) else {
            return Vec::new();
        };
        positions.into_iter().filter_map(|(record, position)| Some((record, position.reached?))).collect()
    }

    /// A stream that ends at the `latest` version. It starts at the commit `first`, or else with that snapshot.
    fn open_stream(
        &self,
        entry: &TableEntry,
        latest: &Snapshot,
        given: OptionList<'_>,
        first: Option<Version>,
    ) -> Result<Stream> {
        let (table, start) = (self.warehouse.table(entry)?, latest.version);
        let mut rules = StreamRules::new(latest, skip_mode(given)?);
        let mut at_first = (start, latest.definition.clone());
        if let Some(first) = first.filter(|first| *first != start.next()) {
            if first > start || self.wait(table.log.read_commit(first))?.is_none() {
                refuse!(VersionNotFound, "The log of {} has no version {first}; its latest is {start}.", entry.name);
            }
            self.wait(rules.find_breaking_changes(&table.log, first))?;
            if rules.is_feed() {
                at_first = (first, self.wait(table.log.load_version(first, start))?.definition);
            }
        }
        if rules.is_feed() {
            check_feed_is_on(&at_first.1, at_first.0)?;
        }
        let inserted = |file| ChangeFile::inserted(file, start, latest.timestamp);
        Ok(Stream {
            scan: StreamScan {
                log: table.log.clone(),
                definition: latest.definition.clone(),
                is_feed: rules.is_feed(),
            },
            snapshot: if first.is_none() { latest.files().into_iter().map(inserted).collect() } else { Vec::new() },
            follower: Follower {
                warehouse: self.warehouse.clone(),
                entry: entry.clone(),
                table,
                rules: Arc::new(rules),
                definition: latest.definition.clone(),
                next: first.unwrap_or(start.next()),
                endless: false,
            },
            advise: Box::new(advised),
        })
    }

    /// The rows of some of a stream's files, and the leaf of their plan. Only the change feed shows its commits in `*`.
    fn stream_scan(
        &mut self,
        stream: &Stream,
        latest: &Snapshot,
        files: Vec<ChangeFile>,
    ) -> Result<(Relation, Arc<dyn TableSource>)> {
        let (leaf, columns) = stream.scan.over(files, self.executor)?;
        let shape = self.shape_of_version(&stream.follower.table, latest)?;
        let rows = self.scan(&stream.follower.entry.name.name, leaf.clone(), &columns)?;
        let rows = self.in_shape(rows, &latest.definition, shape.as_ref())?;
        let own = shape.as_ref().unwrap_or(&latest.definition).columns.len();
        Ok((if stream.scan.is_feed { rows } else { finished(rows, own, None) }, leaf))
    }

    /// The rows of a client's query, which may have opened a stream.
    pub(crate) fn source_of(&mut self, plan: LogicalPlan, query: &Query) -> Result<Source> {
        let StreamUse::Opened(mut stream, leaf) = std::mem::replace(&mut self.stream, StreamUse::Refused) else {
            return Ok(Source::Query(plan.into()));
        };
        if !goes_row_by_row(&plan, &leaf) {
            return Err(misplaced());
        } else if self.had_begun {
            refuse!(ActiveTransaction, "A stream cannot start in a transaction that has already used a table.");
        }
        let query = query.clone();
        stream.advise = Box::new(move |cause, at| resumable(cause, at, &query));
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
        "A STREAM stands in the source of an INSERT INTO or a MERGE, or alone in a query of a select list and WHERE."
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
    let [feed, changes, deletes] = ["readChangeFeed", "skipChangeCommits", "ignoreDeletes"].map(|key| given.flag(key));
    Ok(match [feed?, changes?, deletes?].map(|flag| flag == Some(true)) {
        [true, false, false] => SkipMode::Feed,
        [true, ..] => refuse!(IllegalOption, "The change feed tells of every change, so it skips no commit."),
        [_, true, _] => SkipMode::Changes,
        [_, _, true] => SkipMode::Deletes,
        _ => SkipMode::Nothing,
    })
}

/// Whether a plan treats each row of the stream on its own, and reads nothing else.
fn goes_row_by_row(plan: &LogicalPlan, stream: &Arc<dyn TableSource>) -> bool {
    let has_subquery =
        plan.expressions().iter().any(|part| part.exists(|part| Ok(Subquery::of(part).is_some())).unwrap_or(true));
    match plan {
        LogicalPlan::TableScan(scan) => Arc::ptr_eq(&scan.source, stream),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => {
            !has_subquery && plan.inputs().into_iter().all(|input| goes_row_by_row(input, stream))
        }
        _ => false,
    }
}

/// A write fails whole, so starting at the commit that ended it would lose the rows before that.
fn advised(cause: Error, ResumePoint { version, removes_rows }: ResumePoint) -> Error {
    let skip = if removes_rows { ", skipChangeCommits = true" } else { "" };
    let way_on = match cause.class {
        Class::StreamIncompatible => {
            format!("To go on without the older rows, add WITH (startingVersion = {version}{skip}).")
        }
        Class::MissingChangeData => "Turn delta.enableChangeDataFeed on again, and start after that.".to_owned(),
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
    if matches!(cause.class, Class::StreamOtherTable | Class::MissingChangeData) {
        cause
    } else {
        cause.with_hint(query.to_string())
    }
}
