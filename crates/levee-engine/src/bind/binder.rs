//! Planning a statement's queries and expressions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::logical_expr::expr_rewriter::normalize_col_with_schemas_and_ambiguity_check;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use levee_catalog::{Oid, View};
use levee_error::{Class, Error, Result, error, refuse};
use levee_pgcatalog::{needs_showing, shown};
use levee_query::{Executor, Planned};
use levee_schema::{DataType, Field};
use levee_sql::Name;
use levee_sql::tree::{self, Query, VisitMut};
use levee_values::{batch_of, column_type};

use super::intrinsic::Intrinsics;
use super::provider::Provider;
use super::rewrite::Rewriter;
use crate::context::Context;
use crate::stream::{Destination, Stream};

/// The values of `$1`, `$2`, …, or before a statement runs, the types that the client declared.
#[derive(Clone, Debug)]
pub(crate) enum Parameters {
    Bound(Vec<ArrayRef>),
    Declared(Vec<Option<DataType>>),
}

/// A table that a query names, with its columns as the table spells them.
pub(crate) type Relation = (Arc<dyn TableSource>, Vec<Field>);

pub(crate) const LENT: &str = "\u{1}lent";

/// What is learnt about one statement as its parts are planned.
pub(crate) struct Binder {
    pub(super) intrinsics: Arc<Intrinsics>,
    /// Each alias as it was written, by its folded name.
    pub(super) spellings: HashMap<String, String>,
    /// Each column name, and where it first stands in the client's text.
    pub(super) positions: HashMap<String, Option<usize>>,
    /// For some relations, the columns that `*` leaves out.
    pub(super) unstarred: HashMap<Vec<String>, Vec<String>>,
    /// Set while a query may still name a stream, and then the stream that it has named.
    pub stream_to: Option<Destination>,
    pub stream: Option<Stream>,
    /// The folded names and aliases of all tables, to tell `t.a` from `s.a`.
    pub(super) qualifiers: HashSet<String>,
    /// The folded aliases that one select list gives to several columns.
    pub(super) repeated: HashSet<String>,
    /// By folded name.
    pub(super) relations: HashMap<Vec<String>, Relation>,
    /// The functions that were made for this statement.
    pub(super) functions: HashMap<String, Arc<ScalarUDF>>,
    /// The table or view that each name has meant.
    pub sources: BTreeMap<Vec<String>, Oid>,
    /// The view whose query this is.
    pub view: Option<Arc<View>>,
}

pub(crate) struct PlannedQuery {
    pub plan: LogicalPlan,
    /// Each column as a client gets it, and why no table can hold it if none can.
    pub(super) columns: Vec<(Field, Option<Error>)>,
}

impl PlannedQuery {
    /// A time or an interval is text.
    pub(crate) fn result_columns(&self) -> Vec<Field> {
        self.columns.iter().map(|(column, _)| column.clone()).collect()
    }

    /// The columns as a table gets them. One without a name is called by its position, as in VALUES.
    pub(crate) fn stored_columns(&self) -> Result<Vec<Field>> {
        let column = |(index, (Field { name, data_type, .. }, unstorable)): (usize, &(Field, Option<Error>))| {
            let name = if name == super::select_list::UNNAMED { format!("col{}", index + 1) } else { name.clone() };
            let data_type = if data_type.contains(&|inner| *inner == DataType::Oid) {
                data_type.plain()
            } else {
                data_type.clone()
            };
            unstorable.clone().map_or(Ok(Field::new(name, data_type)), Err)
        };
        self.columns.iter().enumerate().map(column).collect()
    }
}

/// A plan whose columns hold nothing that only a query can.
fn presented(plan: &LogicalPlan) -> Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(|field| needs_showing(field.data_type())) {
        return Ok(plan.clone());
    }
    let columns = plan.schema().iter().map(|(table, field)| match Expr::Column((table, field).into()) {
        column if needs_showing(field.data_type()) => shown(column).alias_qualified(table.cloned(), field.name()),
        column => column,
    });
    LogicalPlanBuilder::from(plan.clone()).project(columns).and_then(LogicalPlanBuilder::build).classified()
}

/// Whether an expression is the word `DEFAULT`.
pub(crate) fn is_default(expression: &tree::Expr) -> bool {
    matches!(expression, tree::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

impl Binder {
    pub(crate) fn new(executor: &Executor, parameters: Parameters) -> Self {
        let (spellings, positions, qualifiers, repeated, relations, functions, sources) = Default::default();
        Self {
            intrinsics: Arc::new(Intrinsics::new(executor.zone.clone(), parameters)),
            spellings,
            positions,
            qualifiers,
            repeated,
            relations,
            functions,
            sources,
            view: None,
            unstarred: HashMap::new(),
            stream_to: None,
            stream: None,
        }
    }

    /// Lets queries read rows that are in no table, under a name that no client can write.
    pub(crate) fn lend(&mut self, relation: Relation) -> Name {
        self.relations.insert(vec![LENT.to_owned()], relation);
        Name(vec![LENT.to_owned()])
    }

    pub(crate) fn parameter_types(&self) -> Vec<Option<DataType>> {
        self.intrinsics.parameter_types()
    }

    pub(crate) fn has_untyped_parameters(&self) -> bool {
        self.parameter_types().contains(&None)
    }

    /// Notes that an expression goes into a column of this type, which decides the type of a bare parameter.
    pub(crate) fn expect(&self, expression: &Expr, data_type: &DataType) {
        self.intrinsics.infer(expression, data_type);
    }

    /// Points an error about an unknown column at the name.
    fn located<T>(&self, outcome: Result<T, DataFusionError>) -> Result<T> {
        outcome.classified().map_err(|cause| {
            let quoted = cause.message.split('`').nth(1).and_then(|name| name.rsplit('.').next());
            let named =
                matches!(cause.class, Class::UnresolvedColumn | Class::AmbiguousReference | Class::FieldNotFound);
            let position = quoted.filter(|_| named).and_then(|name| *self.positions.get(name)?);
            match quoted.filter(|name| cause.class == Class::UnresolvedColumn && self.repeated.contains(*name)) {
                Some(name) => {
                    error!(AmbiguousReference, "The name `{name}` could mean more than one column.").at(position)
                }
                None => cause.at(position),
            }
        })
    }
}

impl Context<'_> {
    pub(crate) async fn plan_query(&mut self, query: &Query) -> Result<PlannedQuery> {
        let mut query = query.clone();
        self.binder.set_apart_outer_columns(&mut query);
        self.rewrite(&mut query).await?;
        let provider = Provider::new(&self.executor, &self.binder);
        let statement = tree::Statement::Query(Box::new(query));
        let plan = self.binder.located(SqlToRel::new(&provider).sql_statement_to_plan(statement))?;
        super::relations::check_recursion(&plan)?;
        let presented = presented(&plan)?;
        let columns = self.binder.columns(&plan, self.executor.analyze(presented.clone())?.schema());
        Ok(PlannedQuery { plan: presented, columns })
    }

    /// Plans an expression over the columns of `schema`.
    pub(crate) async fn plan_expression(&mut self, expression: &tree::Expr, schema: &DFSchema) -> Result<Expr> {
        let mut expression = expression.clone();
        self.rewrite(&mut expression).await?;
        let provider = Provider::new(&self.executor, &self.binder);
        let planned = SqlToRel::new(&provider).sql_to_expr(expression, schema, &mut PlannerContext::new());
        let qualified =
            planned.and_then(|planned| normalize_col_with_schemas_and_ambiguity_check(planned, &[&[schema]], &[]));
        let (data_type, planned) =
            self.binder.located(qualified.and_then(|planned| Ok((planned.get_type(schema)?, planned))))?;
        Ok(if needs_showing(&data_type) { shown(planned) } else { planned })
    }

    pub(crate) async fn plan_condition(&mut self, condition: &tree::Expr, schema: &DFSchema) -> Result<Expr> {
        let planned = self.plan_expression(condition, schema).await?;
        self.binder.expect(&planned, &DataType::Boolean);
        match self.type_of(&planned, schema)? {
            DataType::Boolean => Ok(planned),
            DataType::Void => planned.cast_to(&arrow::datatypes::DataType::Boolean, schema).classified(),
            other => refuse!(TypeMismatch, "The condition {condition} is {other}, and not boolean."),
        }
    }

    /// The type of an expression once DataFusion has coerced it.
    pub(crate) fn type_of(&self, expression: &Expr, schema: &DFSchema) -> Result<DataType> {
        column_type(&self.executor.coerce(expression.clone(), schema)?.get_type(schema).classified()?)
    }

    /// The value of an expression that names no column, as an array of one.
    pub(crate) async fn constant(&mut self, expression: &tree::Expr) -> Result<ArrayRef> {
        let planned = self.plan_expression(expression, &DFSchema::empty()).await?;
        self.evaluate(planned).await
    }

    pub(crate) async fn evaluate(&self, constant: Expr) -> Result<ArrayRef> {
        use datafusion::common::tree_node::TreeNode;
        use futures::TryStreamExt;
        if let Expr::Literal(value, _) = &constant {
            return value.to_array().classified();
        }
        if !constant.exists(|part| Ok(levee_query::functions::is_subquery(part))).classified()? {
            return self.executor.compile(constant, &DFSchema::empty())?.evaluate(&batch_of(
                Arc::new(Schema::empty()),
                Vec::new(),
                1,
            )?);
        }
        let plan = LogicalPlanBuilder::empty(true).project([constant]).and_then(|plan| plan.build());
        let batches: Vec<RecordBatch> = self.executor.run(&plan.classified()?).await?.try_collect().await?;
        match batches.iter().find(|batch| batch.num_rows() > 0) {
            Some(batch) => Ok(batch.column(0).clone()),
            None => refuse!(Internal, "An expression gave no value."),
        }
    }

    async fn rewrite(&mut self, tree: &mut (impl VisitMut + tree::Visit + Send)) -> Result<()> {
        self.binder.note_qualifiers(tree);
        let now =
            self.executor.state().execution_props().query_execution_start_time.map_or(0, |now| now.timestamp_micros());
        let mut rewriter = Rewriter::new(&mut self.binder, self.settings, now);
        if let ControlFlow::Break(refusal) = VisitMut::visit(tree, &mut rewriter) {
            return Err(refusal);
        }
        let Rewriter { wanted, called, .. } = rewriter;
        for name in called {
            if let Some(function) = self.session_function(&name) {
                self.binder.functions.insert(name, Arc::new(function));
            }
        }
        for wanted in wanted {
            self.load(wanted).await?;
        }
        self.binder.hide_from_wildcards(tree);
        Ok(())
    }
}
