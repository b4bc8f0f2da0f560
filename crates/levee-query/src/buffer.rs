//! Rows that are computed once and held in memory, as a table that a plan can scan any number of times.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use levee_error::Result;
use levee_memory::Reservation;
use levee_values::batch_of;

use crate::{Executor, Planned, external};

/// The rows, and their share of the memory limit if they count against it.
type Held = Arc<(Vec<RecordBatch>, Option<Reservation>)>;

struct Buffer {
    schema: SchemaRef,
    rows: Shared<BoxFuture<'static, Result<Held>>>,
}

/// A table of the rows that `rows` gives when the table is first read. Its columns pair up with theirs by position.
pub fn buffered(
    schema: SchemaRef,
    rows: impl Future<Output = Result<Vec<RecordBatch>>> + Send + 'static,
) -> Result<Arc<dyn TableSource>> {
    table(schema, rows.map_ok(|rows| Arc::new((rows, None))).boxed())
}

fn table(schema: SchemaRef, rows: BoxFuture<'static, Result<Held>>) -> Result<Arc<dyn TableSource>> {
    let buffer = Arc::new(Buffer { schema: schema.clone(), rows: rows.shared() });
    Ok(provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![buffer]).classified()?)))
}

impl Executor {
    /// A table of a plan's rows. The plan runs once, and its rows count against the memory limit.
    pub fn materialized(&self, schema: SchemaRef, plan: LogicalPlan) -> Result<Arc<dyn TableSource>> {
        let executor = self.clone();
        let rows = async move {
            let mut reservation = executor.memory.reservation();
            let (mut stream, mut rows) = (executor.run(&plan).await?, Vec::new());
            while let Some(batch) = stream.try_next().await? {
                reservation.try_grow(batch.get_array_memory_size(), "a WITH query's rows")?;
                rows.push(batch);
            }
            Ok(Arc::new((rows, Some(reservation))))
        };
        table(schema, rows.boxed())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Buffer")
    }
}

impl PartitionStream for Buffer {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let renamed = move |rows: RecordBatch| batch_of(schema.clone(), rows.columns().to_vec(), rows.num_rows());
        let batches = self.rows.clone().map_ok(|held| stream::iter(held.0.clone().into_iter().map(renamed)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.try_flatten_stream().map_err(external)))
    }
}
