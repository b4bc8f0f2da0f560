//! Whether a plan is spread, and how its scans divide.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use levee_cluster::{Cluster, HeaderMap, Members, Port};
use levee_memory::Share;
use levee_store::Folder;
use tokio_util::sync::CancellationToken;

use super::codec::{Codec, Environment};
use super::sink::{Sink, SinkExec, SinkReader, unusable};
use crate::compute::threads;
use crate::functions::library;
use crate::memory::Pool;
use crate::scan::{AlwaysDivide, Scan};
use crate::stoppable::stoppable;
use crate::{DeltaTable, FileSet};

#[derive(Debug)]
pub(crate) struct Spreader {
    pub cluster: Arc<Cluster>,
    warehouse: Folder,
    min_bytes: u64,
    read_sink: SinkReader,
}

pub(super) struct Spread {
    pub plan: Arc<dyn ExecutionPlan>,
    pub context: Arc<TaskContext>,
    pub members: Members,
}

/// Why a plan runs on its own server.
pub(crate) type Reason = String;

const SMALL: &str = "it reads little";

impl Spreader {
    /// Starts to look for workers, and to be one.
    pub(crate) fn start(
        options: levee_cluster::Options,
        warehouse: Folder,
        memory: Arc<RuntimeEnv>,
        read_sink: SinkReader,
    ) -> levee_error::Result<Self> {
        let (cluster, min_bytes) = (Cluster::join(&options, &warehouse.location()), options.min_bytes);
        let prepare = move |session: SessionStateBuilder, headers: &HeaderMap, abandoned| {
            // A task never waits for a turn here, since its other parts may hold theirs elsewhere.
            let session = session
                .with_runtime_env(Pool::environment(&memory, Share::unqueued()))
                .with_distributed_user_codec(Codec::new(read_sink));
            let mut state = session.build();
            register_library(&mut state)?;
            let header = headers.get(Environment::HEADER).map_or(&[][..], |header| header.as_bytes());
            Environment::from_header(header)?.applied_to(state, &abandoned)
        };
        if let Some(port) = Port::open(options)? {
            threads()?.spawn(port.serve(cluster.clone(), prepare));
        }
        Ok(Self { cluster, warehouse, min_bytes, read_sink })
    }

    pub(super) async fn plan(
        &self,
        state: &SessionState,
        logical: &LogicalPlan,
        sink: Option<&Arc<dyn Sink>>,
        abandoned: &CancellationToken,
    ) -> Result<Result<Spread, Reason>> {
        let members = self.cluster.members();
        if table_bytes(logical)? < Some(self.min_bytes) {
            return Ok(Err(SMALL.to_owned()));
        } else if members.count() < 2 {
            return Ok(Err("fewer than two workers answer".to_owned()));
        }
        let state = divisible(state);
        let plan = state.create_physical_plan(logical).await?;
        let mut plan = plan.transform_up(|node| stoppable(node, &state, abandoned))?.data;
        if let Some(sink) = sink {
            plan = SinkExec::plan(plan, sink.clone(), state.config().target_partitions())?;
        }
        let environment = match self.objection(&plan)?.map_or_else(|| self.round_trip(&plan, &state), Err) {
            Ok(environment) => environment,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut headers = HeaderMap::new();
        headers.insert(Environment::HEADER, environment.to_header()?.try_into().map_err(unusable)?);
        let share = self.min_bytes / 2;
        let session = self.cluster.connect(SessionStateBuilder::new_from_existing(state));
        let state = (session.with_query_planner(Arc::new(Finished(plan))).with_distributed_planner())
            .with_distributed_worker_resolver(members.clone())
            .with_distributed_user_codec(Codec::new(self.read_sink))
            .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
                workers_wanted(event, share)
            })
            .with_distributed_scale_up_leaf_node_handler(share_out)
            .with_distributed_passthrough_headers(headers)?
            .build();
        let plan = state.query_planner().create_physical_plan(logical, &state).await?;
        if !plan.is::<DistributedExec>() {
            return Ok(Err("no step of it divides".to_owned()));
        }
        Ok(Ok(Spread { plan, context: state.task_ctx(), members }))
    }

    /// What speaks against spreading, once statistics have left files out.
    fn objection(&self, plan: &Arc<dyn ExecutionPlan>) -> Result<Option<Reason>> {
        let (mut bytes, mut folders) = (0, Vec::new());
        plan.apply(|node| {
            if let Some(scan) = node.downcast_ref::<Scan>() {
                bytes += scan.scanned.sizes().iter().sum::<u64>();
                folders.push(scan.scanned.folder().clone());
            }
            folders.extend(node.downcast_ref::<SinkExec>().map(|node| node.sink.folder().clone()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let is_shared =
            |folder: &Folder| !folder.is_local() || folder.url().as_str().starts_with(self.warehouse.url().as_str());
        Ok(match folders.iter().find(|folder| !is_shared(folder)) {
            _ if bytes < self.min_bytes => Some(SMALL.to_owned()),
            private => private.map(|folder| format!("{} is on this machine, outside the warehouse", folder.location())),
        })
    }

    /// Does to the plan what sending it would.
    fn round_trip(&self, plan: &Arc<dyn ExecutionPlan>, state: &SessionState) -> Result<Environment, Reason> {
        let codec = Codec::new(self.read_sink);
        let attempt = || {
            let bytes = physical_plan_to_bytes_with_extension_codec(plan.clone(), &codec)?;
            let environment = Environment::new(state.config_options(), &codec);
            let far_side = environment.applied_to(library().clone(), &CancellationToken::new())?;
            physical_plan_from_bytes_with_extension_codec(&bytes, &far_side.task_ctx(), &codec).map(|_| environment)
        };
        attempt()
            .map_err(|_| format!("{} cannot be sent", codec.unsendable.lock().as_deref().unwrap_or("a part of it")))
    }
}

fn register_library(state: &mut SessionState) -> Result<()> {
    let library = library();
    // By their own names, so that no alias of one library takes a name from the other.
    for (_, function) in library.scalar_functions().iter().filter(|(name, function)| *name == function.name()) {
        state.register_udf(function.clone())?;
    }
    library.aggregate_functions().values().try_for_each(|function| state.register_udaf(function.clone()).map(drop))?;
    library.window_functions().values().try_for_each(|function| state.register_udwf(function.clone()).map(drop))
}

/// The size of all the files of the tables that a plan names, if it names any.
fn table_bytes(plan: &LogicalPlan) -> Result<Option<u64>> {
    let mut sizes = Vec::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            let provider: &dyn Any = provider.as_ref();
            sizes.extend(
                provider
                    .downcast_ref::<DeltaTable>()
                    .map(|table| table.files.iter().map(|file| file.size()).sum::<u64>()),
            );
            sizes.extend(
                provider
                    .downcast_ref::<FileSet>()
                    .map(|set| set.source.files.iter().map(|file| file.meta.size).sum::<u64>()),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(sizes.into_iter().reduce(u64::saturating_add))
}

/// A session whose operators share nothing but their rows.
fn divisible(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    state.config_mut().set_extension(Arc::new(AlwaysDivide));
    let options = state.config_mut().options_mut();
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    state
}

/// One for each `share` of a scan's bytes.
fn workers_wanted(event: DesiredTaskCountEvent<'_>, share: u64) -> Option<Result<DesiredTaskCountEventResponse>> {
    let bytes: u64 = event.plan.downcast_ref::<Scan>()?.scanned.sizes().iter().sum();
    let count = bytes.checked_div(share).unwrap_or(u64::MAX).clamp(1, u16::MAX.into());
    Some(Ok(DesiredTaskCountEventResponse::desired(count as usize)))
}

fn share_out(event: ScaleUpLeafNodeEvent<'_>) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let shares = event.plan.downcast_ref::<Scan>()?.shares(event.task_count);
    Some(
        DistributedLeafExec::try_new(event.plan.clone(), shares)
            .map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))),
    )
}

/// Hands datafusion-distributed a plan that is already made.
#[derive(Debug)]
struct Finished(Arc<dyn ExecutionPlan>);

#[async_trait]
impl QueryPlanner for Finished {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.0.clone())
    }
}
