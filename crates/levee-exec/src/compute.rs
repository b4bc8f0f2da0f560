//! Where plans run: on threads apart from those that serve sockets and commit, so that a busy query delays no
//! login, cancel request or commit.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use levee_schema::{Result, error, refuse};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::functions::kernel;
use crate::{Planned, RowStream};

/// Planning recurses as deep as a statement nests. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

fn threads() -> Result<&'static Runtime> {
    static THREADS: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || {
        // More than the cores, since an operator may hold its thread for long, and short queries must get past it.
        let count = std::thread::available_parallelism().map_or(1, usize::from) * 4;
        Builder::new_multi_thread()
            .worker_threads(count)
            .thread_name("compute")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
    };
    THREADS.get_or_init(start).as_ref().map_err(|cause| error!(Internal, "Cannot start threads: {cause}"))
}

/// Runs a plan as far as its first rows. It stays one batch ahead of its reader, and stops when that is dropped.
pub(crate) async fn start(state: Arc<SessionState>, plan: LogicalPlan) -> Result<RowStream<'static>> {
    let (abandoned, (sender, mut receiver)) = (CancellationToken::new(), mpsc::channel(1));
    let on_drop = abandoned.clone().drop_guard();
    threads()?.spawn(async move {
        let work = std::panic::AssertUnwindSafe(produce(&state, &plan, &abandoned, &sender)).catch_unwind();
        let fault = |_| Err(error!(Internal, "The query hit a fault in Levee; the server's log has more."));
        if let Some(Err(cause)) = abandoned.run_until_cancelled(work).await.map(|ended| ended.unwrap_or_else(fault)) {
            sender.send(Err(cause)).await.ok();
        }
    });
    let first = receiver.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| {
        let _held = &on_drop;
        receiver.poll_recv(context)
    });
    Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
}

async fn produce(
    state: &SessionState,
    plan: &LogicalPlan,
    abandoned: &CancellationToken,
    sender: &mpsc::Sender<Result<RecordBatch>>,
) -> Result<()> {
    let physical = state.create_physical_plan(plan).await.classified()?;
    let physical = physical.transform_up(|node| stoppable(node, state, abandoned)).classified()?.data;
    let mut batches = execute_stream(physical, state.task_ctx()).classified()?;
    while let Some(batch) = batches.try_next().await.classified()? {
        sender.send(Ok(batch)).await.ok();
    }
    Ok(())
}

/// A nested-loop join that finds no pair never yields, so dropping it cannot stop it. Its filter is made to.
fn stoppable(
    node: Arc<dyn ExecutionPlan>,
    state: &SessionState,
    abandoned: &CancellationToken,
) -> datafusion::common::Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let join = node.downcast_ref::<NestedLoopJoinExec>();
    let Some((join, filter)) = join.and_then(|join| Some((join, join.filter()?))) else {
        return Ok(Transformed::no(node));
    };
    let abandoned = abandoned.clone();
    let pass = move |truth: &[arrow::array::ArrayRef], to: &DataType| match abandoned.is_cancelled() {
        true => refuse!(Cancelled, "The query was abandoned."),
        false => levee_rows::cast(&truth[0], to),
    };
    let function = Arc::new(kernel("unless_abandoned", |_| Ok(DataType::Boolean), pass));
    let test = vec![filter.expression().clone()];
    let test = ScalarFunctionExpr::try_new(function, test, filter.schema(), state.config_options().clone())?;
    let filter = JoinFilter::new(Arc::new(test), filter.column_indices().to_vec(), filter.schema().clone());
    let projection = join.projection().as_ref().map(|columns| columns.to_vec());
    let join = NestedLoopJoinExec::try_new(
        join.left().clone(),
        join.right().clone(),
        Some(filter),
        join.join_type(),
        projection,
    )?;
    Ok(Transformed::yes(Arc::new(join)))
}
