//! Running a spread plan, and running it again without a worker that is lost.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion_distributed::{DistributedMetricsFormat, display_plan_ascii, explain_analyze};
use futures::{StreamExt, TryStreamExt, stream};
use levee_cluster::Members;
use levee_data::Scratch;
use levee_error::{Class, Error, Result, error};
use levee_metrics::METRICS;
use tokio_util::sync::CancellationToken;

use super::planner::{Reason, Spread, Spreader};
use super::{Sink, Written};
use crate::{Planned, RowStream};

const ATTEMPTS: usize = 4;

impl Spread {
    fn rows(&self) -> Result<RowStream<'static>> {
        Ok(self.plan.execute(0, self.context.clone()).classified()?.map(Planned::classified).boxed())
    }
}

impl Spreader {
    /// What a broken connection fails with depends on where it broke, so the workers are asked.
    async fn blame(&self, cause: Error, members: &Members) -> Error {
        let Some(address) = self.cluster.find_lost(members).await else { return cause };
        tracing::warn!(%address, cause = ?cause.message, "a worker was lost");
        error!(WorkerLost, "The worker at {address} was lost while the statement ran.")
            .with_hint("Run the statement again.")
    }

    /// Does `work` with a spread plan, as long as the plan can be spread.
    async fn attempt<T, F: Future<Output = Result<T>>>(
        &self,
        (state, plan, sink): (&SessionState, &LogicalPlan, Option<&Arc<dyn Sink>>),
        abandoned: &CancellationToken,
        work: impl Fn(Spread) -> F,
    ) -> Result<Option<T>> {
        let mut attempts = 0;
        while let Ok(spread) = self.plan(state, plan, sink, abandoned).await.classified()? {
            let members = spread.members.clone();
            let cause = match work(spread).await {
                Ok(done) => return Ok(Some(done)),
                Err(cause) => self.blame(cause, &members).await,
            };
            attempts += 1;
            if cause.class != Class::WorkerLost || attempts == ATTEMPTS {
                return Err(cause);
            }
            METRICS.reruns.inc();
        }
        Ok(None)
    }

    /// Runs a plan as far as its first rows, unless it is to run here.
    pub(crate) async fn query(
        self: &Arc<Self>,
        state: &SessionState,
        plan: &LogicalPlan,
        abandoned: &CancellationToken,
    ) -> Result<Option<RowStream<'static>>> {
        let start = |spread: Spread| async move {
            let mut rows = spread.rows()?;
            Ok((rows.try_next().await?, rows, spread.members))
        };
        let Some((first, rest, members)): Option<(Option<RecordBatch>, _, _)> =
            self.attempt((state, plan, None), abandoned, start).await?
        else {
            return Ok(None);
        };
        let spreader = self.clone();
        let blamed = move |cause| {
            let (spreader, members) = (spreader.clone(), members.clone());
            async move { Err(spreader.blame(cause, &members).await) }
        };
        Ok(Some(
            first
                .map_or(stream::empty().boxed(), |first| stream::iter([Ok(first)]).chain(rest.or_else(blamed)).boxed()),
        ))
    }

    /// Has the workers write a plan's rows, unless it is to run here. Returns their files too.
    pub(crate) async fn write(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        sink: &Arc<dyn Sink>,
        abandoned: &CancellationToken,
    ) -> Result<Option<(Written, Scratch)>> {
        self.attempt((state, plan, Some(sink)), abandoned, |spread| gather(spread, Scratch::new(sink.folder().clone())))
            .await
    }

    /// The stages of a plan, or why it is to run here. With `analyze` they are run.
    pub(crate) async fn explain(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        analyze: bool,
        abandoned: &CancellationToken,
    ) -> Result<Result<String, Reason>> {
        Ok(match self.plan(state, plan, None, abandoned).await.classified()? {
            Ok(spread) if analyze => {
                spread.rows()?.try_for_each(|_| std::future::ready(Ok(()))).await?;
                Ok(explain_analyze(spread.plan, DistributedMetricsFormat::Aggregated).await.classified()?)
            }
            other => other.map(|spread| display_plan_ascii(&*spread.plan, false)),
        })
    }
}

/// An attempt that fails drops its scratch, and so the files that were reported. VACUUM deletes the rest.
async fn gather(spread: Spread, scratch: Scratch) -> Result<(Written, Scratch)> {
    let (mut written, mut reports) = (Written::default(), spread.rows()?);
    while let Some(reports) = reports.try_next().await? {
        written.absorb(&reports, &scratch).classified()?;
    }
    Ok((written, scratch))
}
