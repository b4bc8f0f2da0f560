//! `STREAM(t)`: a table's rows as they are committed.
//!
//! The query is bound once, over a scan of no files. Then it runs for each run of commits, with their new files in
//! the scan's place. Which files those are, and what ends a stream, is `levee_delta`'s to say.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::{DataFile, ResumePoint, Version};
use levee_error::{Error, Result};
use levee_txn::{Follower, StreamBatch};

use crate::{DeltaTable, Executor, Extra, Planned, RowStream};

/// A table whose commits a query follows.
pub struct Stream {
    /// The query's one scan, without its files.
    pub scan: DeltaTable,
    /// The files to send before any commit.
    pub snapshot: Vec<Arc<DataFile>>,
    /// Reads the commits.
    pub follower: Follower,
    /// Where it ends, if an INSERT reads it.
    pub position: Option<Position>,
    /// Adds to the error that ends the stream how to go on from there.
    pub advise: Box<dyn Fn(Error, ResumePoint) -> Error + Send + Sync>,
}

/// How far an INSERT reads its stream. The target's log keeps this, and the next INSERT starts after it.
#[derive(Clone)]
pub struct Position {
    application: String,
    last: Version,
    /// A load that met no change of rows adds no version just to say so.
    moved: Arc<AtomicBool>,
}

impl Position {
    /// `moved` says whether it is to be kept even if no commit brings rows.
    pub fn new(application: String, last: Version, moved: bool) -> Self {
        Self { application, last, moved: Arc::new(moved.into()) }
    }

    /// Once all the rows are read, the application and the version to keep, if there is anything new to keep.
    pub fn reached(self) -> Option<(String, i64)> {
        self.moved.load(Ordering::Relaxed).then_some((self.application, self.last.0.cast_signed()))
    }
}

impl Stream {
    pub(crate) fn rows(self, plan: LogicalPlan, executor: Executor) -> RowStream<'static> {
        let Self { scan, snapshot, follower, position, advise } = self;
        let files: Vec<_> = snapshot.into_iter().map(|file| (follower.rules.start, file)).collect();
        let first = StreamBatch { changed_rows: !files.is_empty(), files, end: None };
        let later = stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|next| (next, follower)))
        });
        let run = move |StreamBatch { files, changed_rows, end }| {
            position.iter().filter(|_| changed_rows).for_each(|position| position.moved.store(true, Ordering::Relaxed));
            let end = end.map(|(cause, at)| Err(advise(cause, at)));
            let rows = (!files.is_empty()).then(|| over_files(scan.clone(), plan.clone(), files, executor.clone()));
            stream::iter(rows).then(|rows| rows).try_flatten().chain(stream::iter(end))
        };
        stream::iter([Ok::<_, Error>(first)]).chain(later).map_ok(run).try_flatten().boxed()
    }
}

async fn over_files(
    mut scan: DeltaTable,
    plan: LogicalPlan,
    files: Vec<(Version, Arc<DataFile>)>,
    executor: Executor,
) -> Result<RowStream<'static>> {
    let (versions, files): (Vec<_>, Vec<_>) =
        files.into_iter().map(|(version, file)| (version.0 as usize, file)).unzip();
    let executor = if versions.first() == versions.last() { executor } else { executor.in_order() };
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
