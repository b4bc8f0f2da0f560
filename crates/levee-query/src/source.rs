//! Where a statement's rows come from.

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, stream};
use levee_error::Result;

use crate::{Executor, RowStream, Stream};

/// Rows that are yet to be computed.
pub enum Source {
    /// Those of a query.
    Query(Box<LogicalPlan>),
    /// Those of a query that reads a `STREAM`.
    Stream(Box<LogicalPlan>, Box<Stream>),
    /// Those that the statement writes out, which need no plan.
    Batch(RecordBatch),
}

impl Source {
    /// Whether it may wait any time for a table's next commit.
    pub fn is_endless(&self) -> bool {
        matches!(self, Self::Stream(_, stream) if stream.follower.endless)
    }

    /// Starts to compute them. A query runs as far as its first rows.
    pub async fn rows(self, executor: &Executor) -> Result<RowStream<'static>> {
        match self {
            Self::Query(plan) => executor.run(&plan).await,
            Self::Stream(plan, stream) => Ok(stream.rows(*plan, executor.clone())),
            Self::Batch(rows) => Ok(stream::iter([Ok(rows)]).boxed()),
        }
    }

    /// The same for rows that will be stored.
    pub async fn rows_for_storing(self, executor: &Executor) -> Result<RowStream<'static>> {
        match self {
            Self::Query(plan) => executor.run_for_storing(&plan).await,
            other => other.rows(executor).await,
        }
    }
}
