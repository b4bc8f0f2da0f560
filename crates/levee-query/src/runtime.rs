//! Running plans and single expressions.

use std::sync::Arc;
use std::sync::OnceLock;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use levee_error::{Class, Result};
use levee_store::Folder;
use levee_values::{Zone, cast};

use crate::compute::start;
use crate::memory::Pool;
use crate::spread::{SinkReader, Spreader};
use crate::subquery::{flatten_laterals, settle};
use crate::{Interrupt, Planned, functions};

const FRUGAL_BATCH_ROWS: usize = 512;

pub type RowStream<'a> = BoxStream<'a, Result<RecordBatch>>;

/// What all statements share: the functions, and one memory limit that they meet by spilling.
#[derive(Debug)]
pub struct Runtime {
    state: Arc<SessionState>,
    spreader: Option<Arc<Spreader>>,
}

impl Runtime {
    /// `last_rule` runs after DataFusion's own optimizer rules.
    pub fn new(memory_limit: usize, last_rule: Arc<dyn OptimizerRule + Send + Sync>) -> Result<Self> {
        let pool = Arc::new(Pool::new(memory_limit));
        let environment = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().classified()?;
        let mut config = SessionConfig::new();
        let execution = &mut config.options_mut().execution;
        execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(memory_limit / 64);
        let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(environment);
        let mut state = builder.with_default_features().with_optimizer_rule(last_rule).build();
        functions::register(&mut state).classified()?;
        Ok(Self { state: Arc::new(state), spreader: None })
    }

    /// Makes this server one of a cluster on that warehouse.
    pub fn join(&mut self, options: levee_cluster::Options, warehouse: Folder, read_sink: SinkReader) -> Result<()> {
        self.spreader =
            Some(Arc::new(Spreader::start(options, warehouse, self.state.runtime_env().clone(), read_sink)?));
        Ok(())
    }

    /// An executor for one statement.
    pub fn executor(&self, zone: &Zone, interrupt: Interrupt) -> Executor {
        Executor {
            shared: self.state.clone(),
            spreader: self.spreader.clone(),
            own: Arc::default(),
            zone: zone.clone(),
            interrupt,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Executor {
    shared: Arc<SessionState>,
    /// Copied on first use, since that costs more than all the rest of a one-row INSERT.
    own: Arc<OnceLock<Arc<SessionState>>>,
    pub(crate) spreader: Option<Arc<Spreader>>,
    pub zone: Zone,
    pub interrupt: Interrupt,
}

impl Executor {
    pub fn state(&self) -> &Arc<SessionState> {
        self.own.get_or_init(|| {
            let mut state = (*self.shared).clone();
            state.config_mut().options_mut().execution.time_zone = Some(self.zone.label().to_string());
            state.mark_start_execution();
            Arc::new(state)
        })
    }

    /// Applies DataFusion's coercions, after which a plan's types are final.
    pub fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.settled(plan)?;
        self.state().analyzer().execute_and_check(plan, self.state().config_options(), |_, _| {}).classified()
    }

    /// One whose plans run on this server.
    pub fn alone(&self) -> Self {
        Self { spreader: None, ..self.clone() }
    }

    /// One whose plans run as one task, and so keep the order of their rows.
    pub fn in_order(&self) -> Self {
        let mut state = (**self.state()).clone();
        state.config_mut().options_mut().execution.target_partitions = 1;
        Self { own: Arc::new(Arc::new(state).into()), ..self.alone() }
    }

    pub(crate) fn settled(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        flatten_laterals(plan).and_then(|plan| settle(plan, self)).classified()
    }

    /// Runs a plan as far as its first rows.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<RowStream<'static>> {
        let plan = self.settled(plan.clone())?;
        self.frugal_if_need_be(|state| start(state, plan.clone(), self.spreader.clone())).await
    }

    /// A hash join cannot spill. If one runs out of memory before any row is out, the plan runs again with
    /// sort-merge joins, which can, and with fewer and smaller batches in flight.
    pub(crate) async fn frugal_if_need_be<T, F: Future<Output = Result<T>>>(
        &self,
        run: impl Fn(Arc<SessionState>) -> F,
    ) -> Result<T> {
        match run(self.state().clone()).await {
            Err(exhausted) if exhausted.class == Class::OutOfMemory => {
                let mut state = (**self.state()).clone();
                let options = state.config_mut().options_mut();
                options.optimizer.prefer_hash_join = false;
                // With only one, DataFusion joins by hash whatever it is asked to prefer.
                options.execution.target_partitions = 2;
                *state.config_mut() = state.config().clone().with_batch_size(FRUGAL_BATCH_ROWS);
                run(Arc::new(state)).await
            }
            started => started,
        }
    }

    pub fn coerce(&self, expression: Expr, schema: &DFSchema) -> Result<Expr> {
        self.simplifier(schema).coerce(expression, schema).classified()
    }

    /// Coerces an expression and folds its constants.
    pub fn simplify(&self, expression: Expr, schema: &DFSchema) -> Result<Expr> {
        self.simplifier(schema).simplify(self.coerce(expression, schema)?).classified()
    }

    fn simplifier(&self, schema: &DFSchema) -> ExprSimplifier {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state().config_options().clone())
            .with_query_execution_start_time(self.state().execution_props().query_execution_start_time);
        ExprSimplifier::new(context.build())
    }

    pub fn compile(&self, expression: Expr, schema: &DFSchema) -> Result<Compiled> {
        let tree = self.state().create_physical_expr(self.simplify(expression, schema)?, schema).classified()?;
        Ok(Compiled { tree, schema: schema.inner().clone(), options: self.state().config_options().clone() })
    }
}

/// An expression that can be evaluated on batches of the schema that it was compiled for.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub(crate) tree: Arc<dyn PhysicalExpr>,
    pub(crate) schema: SchemaRef,
    pub(crate) options: Arc<ConfigOptions>,
}

impl Compiled {
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.tree.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())).classified()
    }

    /// Where a condition is true, and so neither false nor NULL.
    pub fn holds(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let truth = cast(&self.evaluate(batch)?, &DataType::Boolean)?;
        Ok(truth.as_boolean().iter().map(|truth| Some(truth == Some(true))).collect())
    }
}
