//! Subqueries in expressions. Each becomes a call of a [`Subquery`], whose arguments are the outer columns that it uses.

use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::{Result, refuse};
use levee_query::functions::{Comparison, Operation};
use levee_query::{Question, Subquery};
use levee_schema::DataType;
use levee_sql::tree::{Expr as Sql, Query};

use crate::binder::Binder;
use crate::plans::{Output, free_columns, is_volatile, project};
use crate::scope::Construct;
use crate::typed::{Column, Relation, Typed};
use crate::types::Use;

impl Binder<'_> {
    fn inner_query(&mut self, query: &Query) -> Result<Relation> {
        self.scope()?.clause.allow(Construct::Subquery)?;
        self.lexical.subqueries += 1;
        let relation = self.query(query);
        self.lexical.subqueries -= 1;
        relation
    }

    fn ask(&mut self, plan: LogicalPlan, question: Question, operands: Vec<Expr>) -> Expr {
        let (parameters, volatile) = (free_columns(&plan), is_volatile(&plan));
        Subquery::call((self.unique("subquery"), self.executor), (plan, parameters, volatile), question, operands)
    }

    /// Asks about one value that each row of a plan gives.
    pub(crate) fn ask_about(&mut self, plan: LogicalPlan, value: Typed, question: Question) -> Result<Typed> {
        let result = if question == Question::Array {
            DataType::array(value.data_type.clone())
        } else {
            value.data_type.clone()
        };
        let plan = project(plan, vec![self.output("value", value)])?;
        Ok(Typed::new(self.ask(plan, question, Vec::new()), result))
    }

    pub(crate) fn scalar_subquery(&mut self, query: &Query) -> Result<Typed> {
        let relation = self.inner_query(query)?;
        let value = only_column(&relation)?;
        self.ask_about(relation.plan, value, Question::Value)
    }

    /// `ARRAY(subquery)`
    pub(crate) fn array_subquery(&mut self, query: &Query) -> Result<Typed> {
        let relation = self.inner_query(query)?;
        let value = only_column(&relation)?;
        let sorted = self.sorted(relation)?;
        self.ask_about(sorted, value, Question::Array)
    }

    /// The fields of the one row of a subquery that is compared with a row.
    pub(super) fn row_subquery(&mut self, query: &Query) -> Result<Vec<Typed>> {
        let Relation { plan, columns, order: _ } = self.inner_query(query)?;
        let record = DataType::record(columns.iter().map(|column| column.data_type.clone()));
        let row = self.apply(Operation::Struct, columns.iter().map(Column::value), record);
        let row = self.ask_about(plan, row, Question::Value)?;
        let field = |(at, column): (usize, &std::rc::Rc<Column>)| {
            self.apply(Operation::Field(at), [row.clone()], column.data_type.clone())
        };
        Ok(columns.iter().enumerate().map(field).collect())
    }

    pub(super) fn exists(&mut self, query: &Query) -> Result<Typed> {
        let plan = self.inner_query(query)?.plan;
        Ok(Typed::boolean(self.ask(plan, Question::Exists, Vec::new())))
    }

    pub(super) fn in_subquery(&mut self, value: &Sql, query: &Query) -> Result<Typed> {
        self.any_row(value, Comparison::Equal, query)
    }

    pub(super) fn any_row(&mut self, left: &Sql, comparison: Comparison, query: &Query) -> Result<Typed> {
        let mut operands = self.operand(left)?;
        let Relation { plan, columns, order: _ } = self.inner_query(query)?;
        if operands.len() > 1 && matches!(&columns[..], [only] if only.data_type.is_struct()) {
            operands = vec![self.call("row", operands)?];
        } else if operands.len() != columns.len() {
            refuse!(
                InvalidQuery,
                "The subquery has {} columns, and is compared with {}.",
                columns.len(),
                operands.len()
            );
        } else if operands.len() > 1 && comparison != Comparison::Equal {
            refuse!(Unsupported, "Levee compares a row with a subquery's rows only by IN or NOT IN.");
        }
        let (mut keys, mut outputs) = (Vec::new(), Vec::new());
        for (operand, column) in operands.into_iter().zip(&columns) {
            let [outer, (value, arrow)] = self.pair_of_keys(operand, column.value(), Use::of(comparison))?;
            keys.push(outer.0);
            outputs.push(Output { id: self.new_column(&column.name, arrow.clone()), value, arrow });
        }
        Ok(Typed::boolean(self.ask(project(plan, outputs)?, Question::Any(comparison), keys)))
    }
}

fn only_column(relation: &Relation) -> Result<Typed> {
    match &relation.columns[..] {
        [only] => Ok(only.value()),
        all => refuse!(InvalidQuery, "A subquery that stands for a value has one column, and this has {}.", all.len()),
    }
}
