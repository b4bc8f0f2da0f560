//! Running one statement's plans.

use std::ops::Deref;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use levee_data::Scratch;
use levee_error::{Class, Result};
use levee_memory::Share;
use tokio_util::sync::CancellationToken;

use crate::compute::{compute, compute_rows};
use crate::memory::Pool;
use crate::runs::in_runs;
use crate::spread::{Sink, Spreader, Written};
use crate::stoppable::stoppable;
use crate::{Evaluator, HIDDEN, Planned, RowStream};

const LOW_MEMORY_BATCH_ROWS: usize = 512;

/// Starts a plan, and makes one stream of its partitions.
type Merge = fn(Arc<dyn ExecutionPlan>, Arc<TaskContext>) -> datafusion::common::Result<SendableRecordBatchStream>;

/// Optimizes and runs plans on the compute threads, or on workers. It is also the statement's [`Evaluator`].
#[derive(Clone, Debug)]
pub struct Executor {
    pub(crate) evaluator: Evaluator,
    /// The statement's share of the memory limit.
    pub memory: Share,
    pub(crate) state: Arc<SessionState>,
    pub(crate) spreader: Option<Arc<Spreader>>,
}

impl Deref for Executor {
    type Target = Evaluator;

    fn deref(&self) -> &Evaluator {
        &self.evaluator
    }
}

impl Executor {
    /// Whether this server is one of a cluster, so that a large plan may be spread.
    pub fn has_peers(&self) -> bool {
        self.spreader.is_some()
    }

    /// One whose plans run as one task on this server, and so keep the order of their rows.
    pub(crate) fn in_order(&self) -> Self {
        let mut state = (*self.state).clone();
        state.config_mut().options_mut().execution.target_partitions = 1;
        Self { state: Arc::new(state), spreader: None, ..self.clone() }
    }

    /// One for work during a commit, which no cancel stops, and which must not wait for other statements.
    pub(crate) fn detached(&self) -> Self {
        let evaluator = Evaluator { interrupt: Default::default(), ..self.evaluator.clone() };
        Self { evaluator, memory: Share::unqueued(), state: self.state.clone(), spreader: None }
    }

    /// Runs a plan as far as its first rows. Dropping the stream stops it.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<RowStream<'static>> {
        self.start(plan, execute_stream).await
    }

    /// The same for rows that will be stored. They come later, but with their neighbours.
    pub(crate) async fn run_for_storing(&self, plan: &LogicalPlan) -> Result<RowStream<'static>> {
        self.start(plan, in_runs).await
    }

    async fn start(&self, plan: &LogicalPlan, merge: Merge) -> Result<RowStream<'static>> {
        let attempt = |state: Arc<SessionState>| {
            let (plan, spreader, memory) = (plan.clone(), self.spreader.clone(), self.memory.clone());
            compute_rows(move |abandoned| async move {
                if let Some(spreader) = spreader
                    && let Some(rows) = spreader.query(&drawing_from(&state, &memory), &plan, &abandoned).await?
                {
                    return Ok(rows);
                }
                rows_of(physical_plan(&state, &plan, &abandoned).await?, &state, memory, merge).await
            })
        };
        self.with_spilling_retry(attempt).await
    }

    /// Has the workers write a plan's rows, unless it is to run here. The files become `scratch`'s.
    pub async fn write_on_workers(
        &self,
        plan: &LogicalPlan,
        sink: Arc<dyn Sink>,
        scratch: &Scratch,
    ) -> Result<Option<Written>> {
        let Some(spreader) = &self.spreader else { return Ok(None) };
        let attempt = |state: Arc<SessionState>| {
            let (spreader, plan, sink) = (spreader.clone(), plan.clone(), sink.clone());
            let state = drawing_from(&state, &self.memory);
            compute(move |abandoned| async move { spreader.write(&state, &plan, &sink, &abandoned).await })
        };
        let Some((written, files)) = self.with_spilling_retry(attempt).await? else { return Ok(None) };
        scratch.adopt(files.hand_over().await?);
        Ok(Some(written))
    }

    /// The operators that a plan becomes, and where they run. With `analyze` it is run, and they show their counts.
    pub async fn explain(&self, plan: &LogicalPlan, analyze: bool) -> Result<String> {
        let (state, plan, spreader) = (self.state.clone(), plan.clone(), self.spreader.clone());
        let memory = self.memory.clone();
        let explain = move |abandoned| async move {
            let mut heading = String::new();
            if let Some(spreader) = spreader {
                match spreader.explain(&drawing_from(&state, &memory), &plan, analyze, &abandoned).await? {
                    Ok(stages) => return Ok(stages),
                    Err(reason) => heading = format!("On this server alone: {reason}.\n"),
                }
            }
            let physical = physical_plan(&state, &plan, &abandoned).await?;
            if !analyze {
                return Ok(format!("{heading}{}", DisplayableExecutionPlan::new(&*physical).indent(true)));
            }
            rows_of(physical.clone(), &state, memory, execute_stream)
                .await?
                .try_for_each(|_| std::future::ready(Ok(())))
                .await?;
            Ok(format!("{heading}{}", DisplayableExecutionPlan::with_metrics(&*physical).indent(true)))
        };
        Ok(compute(explain).await?.replace(HIDDEN, "#"))
    }

    /// A hash join cannot spill. If one runs out of memory before any row is out, the plan runs again with
    /// sort-merge joins, which can, and with fewer and smaller batches in flight.
    async fn with_spilling_retry<T, F: Future<Output = Result<T>>>(
        &self,
        run: impl Fn(Arc<SessionState>) -> F,
    ) -> Result<T> {
        match run(self.state.clone()).await {
            Err(exhausted) if exhausted.class == Class::OutOfMemory => {
                let mut state = (*self.state).clone();
                let options = state.config_mut().options_mut();
                options.optimizer.prefer_hash_join = false;
                // With only one, DataFusion joins by hash whatever it is asked to prefer.
                options.execution.target_partitions = 2;
                *state.config_mut() = state.config().clone().with_batch_size(LOW_MEMORY_BATCH_ROWS);
                run(Arc::new(state)).await
            }
            started => started,
        }
    }
}

async fn physical_plan(
    state: &SessionState,
    plan: &LogicalPlan,
    abandoned: &CancellationToken,
) -> Result<Arc<dyn ExecutionPlan>> {
    let physical = state.create_physical_plan(plan).await.classified()?;
    Ok(physical.transform_up(|node| stoppable(node, state, abandoned)).classified()?.data)
}

/// A session for a spread plan, whose part on this server draws from a statement's share.
fn drawing_from(state: &SessionState, memory: &Share) -> SessionState {
    let environment = Pool::environment(state.runtime_env(), memory.clone());
    SessionStateBuilder::new_from_existing(state.clone()).with_runtime_env(environment).build()
}

/// Each batch shows that the statement is still at work.
async fn rows_of(
    plan: Arc<dyn ExecutionPlan>,
    state: &SessionState,
    memory: Share,
    merge: Merge,
) -> Result<RowStream<'static>> {
    memory.admit(0).await?;
    let task = TaskContext::from(state).with_runtime(Pool::environment(state.runtime_env(), memory.clone()));
    let batches = merge(plan, Arc::new(task)).classified()?;
    Ok(batches.inspect(move |_| memory.touch()).map(Planned::classified).boxed())
}
