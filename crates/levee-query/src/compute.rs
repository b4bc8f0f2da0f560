//! Where plans run: on threads apart from those that serve sockets and commit, so that a busy query delays no
//! login, cancel request or commit.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use levee_error::{Result, error, refuse};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::sync::DropGuard;

use crate::functions::{Recipe, kernel};
use crate::spread::Spreader;
use crate::{Planned, RowStream};

/// Planning recurses as deep as a statement nests. Only the part of a stack that is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

pub(crate) fn threads() -> Result<&'static Runtime> {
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

/// Starts work, which stops when the guard is dropped. `ended` gets its outcome otherwise.
fn spawn<T: Send, F: Future<Output = Result<T>> + Send + 'static>(
    work: impl FnOnce(CancellationToken) -> F,
    ended: impl FnOnce(Result<T>) -> BoxFuture<'static, ()> + Send + 'static,
) -> Result<DropGuard> {
    let abandoned = CancellationToken::new();
    let (work, on_drop) =
        (std::panic::AssertUnwindSafe(work(abandoned.clone())).catch_unwind(), abandoned.clone().drop_guard());
    threads()?.spawn(async move {
        if let Some(outcome) = abandoned.run_until_cancelled(work).await {
            ended(outcome.unwrap_or_else(|_| Err(fault()))).await;
        }
    });
    Ok(on_drop)
}

fn fault() -> levee_error::Error {
    error!(Internal, "The query hit a fault in Levee; the server's log has more.")
}

/// Runs work to its end.
pub(crate) async fn apart<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    work: impl FnOnce(CancellationToken) -> F,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    let _on_drop = spawn(work, |ended| async { drop(sender.send(ended)) }.boxed())?;
    outcome.await.unwrap_or_else(|_| Err(fault()))
}

/// Runs a plan as far as its first rows. It stays one batch ahead of its reader, and stops when that is dropped.
pub(crate) async fn start(
    state: Arc<SessionState>,
    plan: LogicalPlan,
    spreader: Option<Arc<Spreader>>,
) -> Result<RowStream<'static>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let failures = sender.clone();
    let produce = |abandoned| async move {
        let spread = OptionFuture::from(spreader.as_ref().map(|spreader| spreader.query(&state, &plan, &abandoned)));
        let mut batches = match spread.await.transpose()?.flatten() {
            Some(batches) => batches,
            None => run_here(&state, &plan, &abandoned).await?,
        };
        while let Some(batch) = batches.try_next().await? {
            sender.send(Ok(batch)).await.ok();
        }
        Ok(())
    };
    let report = |ended: Result<()>| {
        async move { drop(OptionFuture::from(ended.err().map(|cause| failures.send(Err(cause)))).await) }.boxed()
    };
    let on_drop = spawn(produce, report)?;
    let first = receiver.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| {
        let _held = &on_drop;
        receiver.poll_recv(context)
    });
    Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
}

async fn run_here(
    state: &SessionState,
    plan: &LogicalPlan,
    abandoned: &CancellationToken,
) -> Result<RowStream<'static>> {
    let physical = state.create_physical_plan(plan).await.classified()?;
    let physical = physical.transform_up(|node| stoppable(node, state, abandoned)).classified()?.data;
    Ok(execute_stream(physical, state.task_ctx()).classified()?.map(Planned::classified).boxed())
}

pub(crate) fn unless_abandoned(abandoned: CancellationToken) -> ScalarUDF {
    let pass = move |truth: &[arrow::array::ArrayRef], to: &DataType| match abandoned.is_cancelled() {
        true => refuse!(Cancelled, "The query was abandoned."),
        false => levee_values::cast(&truth[0], to),
    };
    Recipe::UnlessAbandoned.making(kernel("unless_abandoned", |_| Ok(DataType::Boolean), pass))
}

/// A nested-loop join that finds no pair never yields, so dropping it cannot stop it. Its filter is made to.
pub(crate) fn stoppable(
    node: Arc<dyn ExecutionPlan>,
    state: &SessionState,
    abandoned: &CancellationToken,
) -> datafusion::common::Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let join = node.downcast_ref::<NestedLoopJoinExec>();
    let Some((join, filter)) = join.and_then(|join| Some((join, join.filter()?))) else {
        return Ok(Transformed::no(node));
    };
    let function = Arc::new(unless_abandoned(abandoned.clone()));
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
