//! `STREAM(t)`: a table's rows, or its changes, as they are committed.
//!
//! A client's query is bound once, over a scan of no files. Then it runs for each run of commits, with their files in
//! the scan's place. Which files those are, and what ends a stream, is `levee_delta`'s to say. A write reads no further
//! than the present, so its stream is a plain scan of all those files.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::ChangeFile;
use levee_delta::{Log, ResumePoint};
use levee_error::{Error, Result};
use levee_schema::{Definition, Field, find_field};
use levee_txn::{Follower, StreamBatch};

use crate::{DeltaTable, Evaluator, Executor, Extra, Planned, RowStream, VERSION_COLUMN, change_feed};

/// A table whose commits a query follows.
pub struct Stream {
    /// The query's one scan.
    pub scan: StreamScan,
    /// The files to send before any commit.
    pub snapshot: Vec<ChangeFile>,
    /// Reads the commits.
    pub follower: Follower,
    /// Adds to the error that ends the stream how to go on from there.
    pub advise: Box<dyn Fn(Error, ResumePoint) -> Error + Send + Sync>,
}

/// How a stream's files are read.
#[derive(Clone)]
pub struct StreamScan {
    /// The table's log.
    pub log: Log,
    /// The columns that they are read as.
    pub definition: Arc<Definition>,
    /// Whether they are read as the change feed.
    pub is_feed: bool,
}

impl StreamScan {
    /// The leaf of a plan that reads these files, and its columns: the table's, and then those that tell of the commit.
    pub fn over(&self, files: Vec<ChangeFile>, evaluator: &Evaluator) -> Result<(Arc<dyn TableSource>, Vec<Field>)> {
        if self.is_feed {
            return change_feed(self.log.clone(), self.definition.clone(), files, evaluator.zone.clone());
        }
        let versions = files.iter().map(|file| file.version.0 as usize).collect();
        let table = DeltaTable {
            evaluator: evaluator.clone(),
            folder: self.log.table.clone(),
            definition: self.definition.clone(),
            files: files.into_iter().map(|file| file.file).collect(),
            reads: None,
            extra: find_field(&self.definition.columns, VERSION_COLUMN)
                .map_or(Extra::Versions(versions), |_| Extra::None),
        };
        let columns = table.columns();
        Ok((table.into_source(), columns))
    }
}

impl Stream {
    pub(crate) fn rows(self, plan: LogicalPlan, executor: Executor) -> RowStream<'static> {
        let Self { scan, snapshot, follower, advise } = self;
        let first = StreamBatch { files: snapshot, ..StreamBatch::default() };
        let later = stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|next| (next, follower)))
        });
        let run = move |StreamBatch { files, end, .. }| {
            let end = end.map(|(cause, at)| Err(advise(cause, at)));
            let rows = (!files.is_empty()).then(|| over_files(scan.clone(), plan.clone(), files, executor.clone()));
            stream::iter(rows).then(|rows| rows).try_flatten().chain(stream::iter(end))
        };
        stream::iter([Ok::<_, Error>(first)]).chain(later).map_ok(run).try_flatten().boxed()
    }
}

async fn over_files(
    scan: StreamScan,
    plan: LogicalPlan,
    files: Vec<ChangeFile>,
    executor: Executor,
) -> Result<RowStream<'static>> {
    let is_one_commit = files.first().map(|file| file.version) == files.last().map(|file| file.version);
    let executor = if is_one_commit { executor } else { executor.in_order() };
    let (source, _) = scan.over(files, &executor)?;
    let filled = plan.transform_up(|node| match node {
        LogicalPlan::TableScan(scan) => {
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source: source.clone(), ..scan })))
        }
        other => Ok(Transformed::no(other)),
    });
    executor.run(&filled.classified()?.data).await
}
