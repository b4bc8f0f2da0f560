//! What DataFusion's planner asks of its host: tables, functions and hooks.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use levee_error::error;
use levee_query::{Executor, external};

use super::Binder;

pub(super) struct Provider<'a> {
    executor: &'a Executor,
    binder: &'a Binder,
    expression_planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planner: Arc<dyn RelationPlanner>,
}

impl<'a> Provider<'a> {
    pub(super) fn new(executor: &'a Executor, binder: &'a Binder) -> Self {
        let own: Arc<dyn ExprPlanner> = binder.intrinsics.clone();
        let expression_planners = [&[own], executor.state().expr_planners()].concat();
        Self { executor, binder, expression_planners, relation_planner: binder.intrinsics.clone() }
    }
}

impl ContextProvider for Provider<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let source = self.binder.relations.get(&name.to_vec()).map(|(source, _)| source.clone());
        source.ok_or_else(|| external(error!(TableNotFound, "There is no table {name}.")))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let function = self.executor.state().table_functions().get(name);
        let function =
            function.ok_or_else(|| external(error!(UnresolvedRoutine, "There is no table function `{name}`.")))?;
        let constant = |argument| match self.executor.simplify(argument, &DFSchema::empty()).map_err(external)? {
            Expr::Literal(value, _) if value.data_type().is_integer() || value.is_null() => {
                value.cast_to(&DataType::Int64).map(datafusion::prelude::lit)
            }
            other => Ok(other),
        };
        let arguments = arguments.into_iter().map(constant).collect::<Result<Vec<_>>>()?;
        let arguments = datafusion::catalog::TableFunctionArgs::new(&arguments, &**self.executor.state());
        function.create_table_provider_with_args(arguments).map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expression_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        std::slice::from_ref(&self.relation_planner)
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.binder.functions.get(name).or_else(|| self.executor.state().scalar_functions().get(name)).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.executor.state().higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.executor.state().aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.executor.state().window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.executor.state().config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.executor.state().scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.executor.state().higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.executor.state().aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.executor.state().window_functions().keys().cloned().collect()
    }
}
