//! Evaluating single expressions, outside any plan.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_plan::PhysicalExpr;
use levee_error::Result;
use levee_schema::Field;
use levee_values::{Zone, cast};

use crate::optimizer::Simplifier;
use crate::{Interrupt, Planned, folded_schema};

/// What a statement's expressions are evaluated under.
#[derive(Clone, Debug)]
pub struct Evaluator {
    pub(crate) simplifier: Simplifier,
    /// The connection's time zone.
    pub zone: Zone,
    /// Counts the statement's rows, and stops it.
    pub interrupt: Interrupt,
}

impl Evaluator {
    /// The value of one operator or call if its operands are constants and it does not fail, and else itself.
    pub fn fold(&self, expression: Expr) -> Expr {
        self.simplifier.fold(expression)
    }

    /// Prepares an expression over the columns of `schema`. Its types must be exact, as the binder's are.
    pub fn compile(&self, expression: Expr, schema: &DFSchema) -> Result<Compiled> {
        let tree = self.simplifier.physical(&self.simplifier.expression(expression), schema).classified()?;
        Ok(Compiled { tree, schema: schema.inner().clone(), options: self.simplifier.0.clone() })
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
    /// Its value for each row.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.tree.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())).classified()
    }

    /// Where a condition is true, and so neither false nor NULL.
    pub fn holds(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let truth = cast(&self.evaluate(batch)?, &DataType::Boolean)?;
        let (truth, known) = truth.as_boolean().clone().into_parts();
        Ok(BooleanArray::new(known.map_or_else(|| truth.clone(), |known| &truth & known.inner()), None))
    }
}

/// A condition on some columns of a table. It is compiled when it is first needed, since most never are.
#[derive(Debug)]
pub(crate) struct LazyCondition {
    pub evaluator: Evaluator,
    pub columns: Vec<Field>,
    condition: Expr,
    compiled: OnceLock<Option<Compiled>>,
}

impl LazyCondition {
    pub(crate) fn new(evaluator: &Evaluator, columns: Vec<Field>, condition: Expr) -> Self {
        Self { evaluator: evaluator.clone(), columns, condition, compiled: OnceLock::new() }
    }

    /// Nothing if it does not compile.
    pub(crate) fn compiled(&self) -> Option<&Compiled> {
        let compile = || {
            let schema = DFSchema::try_from(folded_schema(&self.columns, &self.evaluator.zone)).ok()?;
            self.evaluator.compile(unnormalize_col(self.condition.clone()), &schema).ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }
}
