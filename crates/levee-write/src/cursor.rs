//! Walking a data file in step with the sorted changes to it.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use levee_data::{FileWriter, Rows};
use levee_error::{Result, refuse};
use levee_values::Arrow;

pub(crate) struct Cursor {
    rows: BoxStream<'static, Result<Rows>>,
    schema: SchemaRef,
    /// Rows that were read but not yet reached.
    ahead: Option<Rows>,
}

impl Cursor {
    pub(crate) fn new(rows: BoxStream<'static, Result<Rows>>, schema: SchemaRef) -> Self {
        Self { rows, schema, ahead: None }
    }

    async fn next(&mut self) -> Result<Option<Rows>> {
        match self.ahead.take() {
            Some(rows) => Ok(Some(rows)),
            None => self.rows.try_next().await,
        }
    }

    /// The rows at these rising positions. The rows passed over go to `survivors`, if there is one.
    pub(crate) async fn advance(
        &mut self,
        positions: &[u64],
        mut survivors: Option<&mut FileWriter>,
    ) -> Result<RecordBatch> {
        let (mut wanted, mut found) = (positions.iter().peekable(), Vec::new());
        while let Some(last) = positions.last().filter(|_| wanted.peek().is_some()) {
            let Some(Rows { batch, positions }) = self.next().await? else {
                refuse!(Corrupt, "A data file has changed between two reads of it.")
            };
            let reached = positions.values().partition_point(|position| position <= last);
            let rest = batch.num_rows() - reached;
            self.ahead = (rest > 0)
                .then(|| Rows { batch: batch.slice(reached, rest), positions: positions.slice(reached, rest) });
            let hits = BooleanArray::from_unary(&positions.slice(0, reached), |at| wanted.next_if_eq(&&at).is_some());
            let batch = batch.slice(0, reached);
            found.push(filter_record_batch(&batch, &hits).or_internal()?);
            if let Some(survivors) = &mut survivors {
                survivors.write(&filter_record_batch(&batch, &not(&hits).or_internal()?).or_internal()?).await?;
            }
            if rest > 0 && wanted.peek().is_some() {
                refuse!(Corrupt, "A data file has changed between two reads of it.");
            }
        }
        concat_batches(&self.schema, &found).or_internal()
    }

    pub(crate) async fn copy_rest(mut self, survivors: &mut FileWriter) -> Result<()> {
        while let Some(rows) = self.next().await? {
            survivors.write(&rows.batch).await?;
        }
        Ok(())
    }
}
