//! A table's change data feed, as a table that a query can scan.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::TableSource;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::{ChangeFile, change_type_field};
use levee_delta::Log;
use levee_error::Result;
use levee_schema::{DataType, Definition, Field};
use levee_values::{Zone, batch_of};

use crate::{Planned, external, folded_schema};

#[derive(Clone, Debug)]
struct Feed {
    log: Log,
    definition: Arc<Definition>,
    files: Arc<[ChangeFile]>,
    zone: Zone,
    schema: SchemaRef,
}

/// The changes in `files`, and their columns.
pub fn change_feed(
    log: Log,
    definition: Arc<Definition>,
    files: Vec<ChangeFile>,
    zone: Zone,
) -> Result<(Arc<dyn TableSource>, Vec<Field>)> {
    let commit = [Field::new("_commit_version", DataType::Long), Field::new("_commit_timestamp", DataType::Timestamp)];
    let columns: Vec<_> = definition.columns.iter().cloned().chain([change_type_field()]).chain(commit).collect();
    let schema = folded_schema(&columns, &zone);
    let feed = Feed { log, definition, files: files.into(), zone, schema: schema.clone() };
    Ok((provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(feed)]).classified()?)), columns))
}

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let feed = self.clone();
        let read = move |file: ChangeFile| {
            let feed = feed.clone();
            async move {
                let changes = file.read(&feed.log, &feed.definition, &feed.zone).await?;
                Result::Ok(changes.map(move |columns| {
                    let mut columns = columns?;
                    let rows = columns.first().map_or(0, |column| column.len());
                    let time = TimestampMicrosecondArray::from_value(file.timestamp * 1000, rows);
                    let version: ArrayRef = Arc::new(Int64Array::from_value(file.version.0.cast_signed(), rows));
                    columns.extend([version, Arc::new(time.with_timezone(feed.zone.label()))]);
                    batch_of(feed.schema.clone(), columns, rows)
                }))
            }
        };
        let batches = stream::iter(self.files.to_vec()).then(read).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.map_err(external)))
    }
}
