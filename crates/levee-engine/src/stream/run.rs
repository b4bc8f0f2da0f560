//! Running a query over each run of commits, and saying how to go on when the stream ends.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::{DataFile, ResumePoint, Version};
use levee_error::{Class, Error, Result};
use levee_query::{DeltaTable, Extra, Planned, RowStream};
use levee_schema::same_name;
use levee_sql::tree::{BinaryOperator, Expr, Ident, Query, TableFactor, Value, VisitMut, VisitorMut};
use levee_txn::{Draft, Follower, StreamBatch};

pub(crate) struct Stream {
    /// The scan's name in the plan.
    pub(super) key: String,
    pub(super) scan: DeltaTable,
    /// The files to send before any commit.
    pub(super) snapshot: Vec<Arc<DataFile>>,
    pub(super) follower: Follower,
    pub position: Option<Position>,
}

/// How far an INSERT reads its stream.
#[derive(Clone)]
pub(crate) struct Position {
    application: String,
    last: Version,
    /// A load that met no change of rows adds no version just to say so.
    moved: Arc<AtomicBool>,
}

impl Position {
    pub(super) fn new(application: String, last: Version, moved: bool) -> Self {
        Self { application, last, moved: Arc::new(moved.into()) }
    }

    /// Call this once all the rows are staged.
    pub(crate) fn record(self, draft: &mut Draft) {
        if self.moved.load(Ordering::Relaxed) {
            draft.set_app_version(self.application, self.last.0.cast_signed());
        }
    }
}

impl Stream {
    pub(crate) fn is_endless(&self) -> bool {
        self.follower.endless
    }

    /// `plan` was made of `query`.
    pub(crate) fn rows(self, plan: LogicalPlan, query: &Query) -> RowStream<'static> {
        let Self { scan, snapshot, follower, position, .. } = self;
        let (start, query) = (follower.rules.start, query.clone());
        let files: Vec<_> = snapshot.into_iter().map(|file| (start, file)).collect();
        let first = StreamBatch { changed_rows: !files.is_empty(), files, end: None };
        let later = stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|next| (next, follower)))
        });
        let run = move |StreamBatch { files, changed_rows, end }| {
            position.iter().filter(|_| changed_rows).for_each(|position| position.moved.store(true, Ordering::Relaxed));
            let end = end.map(|(cause, at)| {
                Err(if position.is_some() { advised(cause, at) } else { resumable(cause, at, &query) })
            });
            let rows = (!files.is_empty()).then(|| over_files(scan.clone(), plan.clone(), files));
            stream::iter(rows).then(|rows| rows).try_flatten().chain(stream::iter(end))
        };
        stream::iter([Ok::<_, Error>(first)]).chain(later).map_ok(run).try_flatten().boxed()
    }
}

async fn over_files(
    mut scan: DeltaTable,
    plan: LogicalPlan,
    files: Vec<(Version, Arc<DataFile>)>,
) -> Result<RowStream<'static>> {
    let (versions, files): (Vec<_>, Vec<_>) =
        files.into_iter().map(|(version, file)| (version.0 as usize, file)).unzip();
    let executor = if versions.first() == versions.last() { scan.executor.clone() } else { scan.executor.in_order() };
    if let Extra::Versions(known) = &mut scan.extra {
        *known = versions.into();
    }
    let source = DeltaTable { files: files.into(), ..scan }.into_source();
    let filled = plan.transform_up(|node| match node {
        LogicalPlan::TableScan(scan) => {
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source: source.clone(), ..scan })))
        }
        other => Ok(Transformed::no(other)),
    });
    executor.run(&filled.classified()?.data).await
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

/// The hint is the same query, from where it ended.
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
                options
                    .retain(|option| !crate::bind::option_pair(option).is_ok_and(|(given, _)| same_name(&given, key)));
                let (left, right) = (Expr::Identifier(Ident::new(key)).into(), Expr::value(value).into());
                options.push(Expr::BinaryOp { left, op: BinaryOperator::Eq, right });
            }
            ControlFlow::Break(())
        }
    }

    let mut query = query.clone();
    let _ = VisitMut::visit(&mut query, &mut Restart(at));
    if cause.class == Class::StreamOtherTable { cause } else { cause.with_hint(query.to_string()) }
}
