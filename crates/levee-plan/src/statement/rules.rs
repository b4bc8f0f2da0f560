//! What a table demands of each row, and what it gives a column that a write leaves out.
//!
//! These expressions are text in the table's log. They see one row of that table, and nothing of the statement.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use levee_catalog::Actor;
use levee_error::{Result, error, refuse};
use levee_query::{Compiled, Planned, folded_schema};
use levee_schema::{ColumnPath, DataType, Definition, Field, Shape, can_cast, find_field, fold};
use levee_sql::parse_stored;
use levee_txn::Authorship;
use levee_values::{Projection, arrow_schema, cast, enforce_limits};

use crate::binder::{Binder, Lexical};
use crate::connection::Environment;
use crate::parameters::Parameters;
use crate::rows::{Assignment, Check, RowRecipe, RowRules, Supply, Unsupplied};
use crate::scope::{Clause, Namespace};
use crate::typed::{Column, ColumnId, Typed};

/// A table's row on its own, outside any plan. Each column's id is its folded name.
pub(super) fn one_row(table: &Definition) -> Namespace {
    let column = |field: &Field| {
        let data_type = if field.data_type.is_nested() { field.data_type.plain() } else { field.data_type.clone() };
        Rc::new(Column::new(&field.name, ColumnId::new_unqualified(fold(&field.name)), data_type))
    };
    Namespace::of(Vec::new(), table.columns.iter().map(column).collect())
}

/// The same for a statement's own expressions, which may use aliases.
pub(super) fn one_row_with_aliases(table: &Definition) -> Namespace {
    let column = |field: &Field| Rc::new(Column::of_table(field, ColumnId::new_unqualified(fold(&field.name))));
    Namespace::of(Vec::new(), table.columns.iter().map(column).collect())
}

/// Binds what a [`levee_txn::RuleBinder`] is asked for. The assignments change the very rows that they are given.
pub fn bind_rules(
    environment: Environment<'_>,
    definition: &Arc<Definition>,
    defaults: &[usize],
    authorship: Option<Authorship>,
) -> Result<RowRecipe> {
    let mut binder = Binder::new(environment, Parameters::Values(Vec::new()));
    (binder.authorship, binder.actor) = (authorship, Actor::System);
    let assignments = defaults.iter().map(|at| binder.filled(*at, &definition.columns[*at])).collect::<Result<_>>()?;
    Ok(RowRecipe { assignments, rules: binder.row_rules(definition)? })
}

impl Binder<'_> {
    pub(super) fn stored_expression(&mut self, text: &str, row: Namespace, clause: Clause) -> Result<Typed> {
        let written = parse_stored(text)?;
        let dialect = self.dialect_of_stored(text, &written)?;
        self.apart(Lexical::new(dialect, None), |binder| {
            binder.in_scope(vec![row], clause, |binder| binder.expression(&written))
        })
    }

    /// A CHECK constraint's condition on these columns.
    pub(super) fn constraint(&mut self, name: &str, text: &str, row: Namespace) -> Result<Expr> {
        let test = self.stored_expression(text, row, Clause::CHECK);
        match test.map_err(|cause| cause.with_detail(format_args!("In the constraint `{name}`: CHECK ({text}).")))? {
            Typed { expr, data_type: DataType::Boolean, .. } => Ok(expr),
            other => {
                refuse!(NonBooleanCheck, "The constraint `{name}` is {}, and not boolean: {text}", other.data_type)
            }
        }
    }

    /// A condition on [`one_row`] of a table, ready to be evaluated.
    pub(super) fn check(
        &self,
        table: &Definition,
        constraint: Option<&str>,
        text: String,
        test: Expr,
    ) -> Result<Check> {
        let mut columns: Vec<_> =
            test.column_refs().iter().filter_map(|column| find_field(&table.columns, &column.name)).collect();
        columns.sort_unstable();
        Ok(Check { constraint: constraint.map(str::to_owned), text, columns, test: self.compile_on_row(test, table)? })
    }

    /// Any expression on [`one_row`] of a table.
    pub(super) fn compile_on_row(&self, value: Expr, table: &Definition) -> Result<Compiled> {
        let schema = DFSchema::try_from(folded_schema(&table.columns, &self.executor.zone)).classified()?;
        self.executor.compile(value, &schema)
    }

    /// `stored` may have hidden columns, which no constraint sees.
    pub(super) fn row_rules(&mut self, stored: &Arc<Definition>) -> Result<RowRules> {
        let visible = stored.without_hidden();
        let (table, mut checks) = (visible.as_ref().unwrap_or(stored), Vec::new());
        for (name, text) in table.properties.checks() {
            let test = self.constraint(name, text, one_row(table))?;
            checks.push(self.check(table, Some(name), text.to_owned(), test)?);
        }
        let (generated, zone) = (self.generated_columns(table)?, &self.executor.zone);
        let visible = visible.map(|visible| Projection::new(&stored.columns, &visible.columns, zone));
        Ok(RowRules {
            definition: stored.clone(),
            schema: arrow_schema(&stored.columns, zone),
            visible,
            generated,
            checks,
        })
    }

    /// A column's DEFAULT, if it has one. It is tried once, so that one that cannot be stored is refused by name.
    pub(super) fn default_value(&mut self, column: &Field) -> Result<Option<Typed>> {
        if column.delta_identity().is_some() {
            return self.next_identity(column).map(Some);
        }
        let Some(text) = column.default() else {
            return column.numbering().map(|numbering| self.next_number(column, numbering)).transpose();
        };
        let unusable = |why: &str| error!(InvalidDefault, "`{}` cannot have the default {text}: {why}", column.name);
        let value = self
            .stored_expression(text, Namespace::default(), Clause::DEFAULT)
            .and_then(|value| self.stored(value, Some(&column.data_type)));
        let value = value.map_err(|cause| unusable(&cause.message))?;
        if !can_cast(&value.data_type, &column.data_type) {
            return Err(unusable(&format!("it is {}, and the column is {}.", value.data_type, column.data_type)));
        }
        let sample = self
            .evaluate_now(&value)
            .and_then(|sample| cast(&sample.to_array().classified()?, &self.arrow(&column.data_type)));
        let fitted = sample.and_then(|sample| {
            enforce_limits(&sample, &Field { nullable: true, ..column.clone() }, &ColumnPath::of(&column.name))
        });
        fitted.map(|_| Some(value)).map_err(|cause| unusable(&cause.message))
    }

    /// Fills the column at a position with its default, or with NULL.
    pub(super) fn filled(&mut self, position: usize, column: &Field) -> Result<Assignment> {
        let supply = self.default_supply(column)?;
        Ok(self.assignment(vec![position], column, supply, Shape::Cast))
    }

    pub(super) fn default_supply(&mut self, field: &Field) -> Result<Supply> {
        if field.generation().is_some() {
            return Ok(Supply::Generated);
        }
        let Some(default) = self.default_value(field)? else { return Ok(Supply::Null) };
        self.executor.compile(default.expr, &DFSchema::empty()).map(Supply::Default)
    }

    pub(super) fn assignment(&self, path: Vec<usize>, field: &Field, supply: Supply, shape: Shape) -> Assignment {
        Assignment {
            path,
            supply,
            shape,
            to: self.arrow(&field.data_type),
            unsupplied: Unsupplied::Null,
            placement: None,
        }
    }

    /// Refuses a definition whose constraints or defaults could not be run.
    pub(super) fn validate_expressions(&mut self, table: &Arc<Definition>) -> Result<()> {
        let mut with_expression = table.columns.iter().filter(|column| column.default().is_some());
        with_expression.try_for_each(|column| self.default_value(column).map(drop))?;
        self.row_rules(table).map(drop)
    }
}
