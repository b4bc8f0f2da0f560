//! Joining a plan's partitions so that neighbouring rows stay together.
//!
//! Taken a batch at a time, rows from all over the input would share each row group that a load writes, and its bounds
//! would rule nothing out. So each partition hands over a row group's worth at once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use levee_data::GROUP_ROWS;
use levee_memory::Share;
use tokio::sync::Mutex;

use crate::memory::Pool;

/// A run may take this part of what the statement has for spilling, divided among the partitions.
const PART: usize = 4;

pub(crate) fn in_runs(plan: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    let (mut joined, memory) = (RecordBatchReceiverStream::builder(plan.schema(), 1), Pool::share_of(&task));
    let mut partitions = execute_stream_partitioned(plan, task)?;
    if partitions.len() == 1 {
        return Ok(partitions.remove(0));
    }
    let (count, sender) = (partitions.len(), Arc::new(Mutex::new(joined.tx())));
    for mut partition in partitions {
        let (sender, memory) = (sender.clone(), memory.clone());
        joined.spawn(async move {
            loop {
                let (run, _held) = next_run(&mut partition, &memory, count).await?;
                if run.is_empty() {
                    return Ok(());
                }
                let sender = sender.lock().await;
                for batch in run {
                    sender.send(Ok(batch)).await.ok();
                }
            }
        });
    }
    Ok(joined.build())
}

async fn next_run(
    partition: &mut SendableRecordBatchStream,
    memory: &Share,
    partitions: usize,
) -> Result<(Vec<RecordBatch>, levee_memory::Reservation)> {
    let (mut run, mut rows, mut held) = (Vec::new(), 0, memory.reservation());
    while rows < GROUP_ROWS
        && held.bytes() <= memory.capacity().1 / PART / partitions
        && let Some(batch) = partition.try_next().await?
    {
        held.set(held.bytes() + batch.get_array_memory_size());
        rows += batch.num_rows();
        run.push(batch);
    }
    Ok((run, held))
}
