//! A query's columns as users know them: each is followed back to the alias or the table that spelled it.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, TableScan};
use levee_error::Error;
use levee_pgtypes::types::Label;
use levee_query::HIDDEN;
use levee_schema::{DataType, Field, find_field};
use levee_values::column_type;

use super::Binder;

/// A column's spelling, and the table's column whose values it has, if it has one's.
type Origin<'a> = (String, Option<&'a Field>);

impl Binder {
    pub(super) fn columns(&self, plan: &LogicalPlan, coerced: &DFSchema) -> Vec<(Field, Option<Error>)> {
        let column = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
            let (name, source) = self.origin(plan, index).unwrap_or_else(|| (self.spelled(field.name()), None));
            let planned = column_type(field.data_type());
            let mut column = Field::new(name, planned.clone().unwrap_or(DataType::String));
            if let Some(source) = source {
                // Only the table knows that a string is a VARCHAR(n).
                if source.data_type.is_text() && column.data_type.is_text() {
                    column.data_type = source.data_type.clone();
                }
                column = Label::copy(source, column);
            }
            (column, planned.err())
        };
        coerced.fields().iter().enumerate().map(column).collect()
    }

    fn spelled(&self, folded: &str) -> String {
        let written = self.spellings.get(folded).map_or(folded, String::as_str);
        written.split(HIDDEN).next().unwrap_or_default().to_owned()
    }

    fn origin(&self, plan: &LogicalPlan, index: usize) -> Option<Origin<'_>> {
        let name = plan.schema().fields().get(index)?.name();
        match plan {
            LogicalPlan::TableScan(TableScan { table_name: table, .. }) => self.column_of(&table.to_vec(), name),
            LogicalPlan::SubqueryAlias(view) if view.alias.table().starts_with(HIDDEN) => {
                self.column_of(&view.alias.to_vec(), name).or_else(|| self.origin(&view.input, index))
            }
            // It has the types of its first term, though not its lengths.
            LogicalPlan::RecursiveQuery(query) => self
                .origin(&query.static_term, index)
                .map(|(name, source)| (name, source.filter(|source| source.data_type == DataType::String))),
            LogicalPlan::Projection(projection) => self.follow(projection.expr.get(index)?, &projection.input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                self.follow(distinct.select_expr.get(index)?, &distinct.input)
            }
            LogicalPlan::Aggregate(aggregate) => self.follow(aggregate.group_expr.get(index)?, &aggregate.input),
            LogicalPlan::Union(union) => Some((self.origin(union.inputs.first()?, index)?.0, None)),
            LogicalPlan::SubqueryAlias(alias) => self.origin(&alias.input, index),
            _ => {
                let column = plan.schema().qualified_field(index).into();
                plan.inputs()
                    .into_iter()
                    .find_map(|input| self.origin(input, input.schema().maybe_index_of_column(&column)?))
            }
        }
    }

    fn column_of(&self, table: &[String], name: &str) -> Option<Origin<'_>> {
        let (_, columns) = self.relations.get(table)?;
        let column = &columns[find_field(columns, name)?];
        Some((column.name.clone(), Some(column)))
    }

    fn follow(&self, expression: &Expr, input: &LogicalPlan) -> Option<Origin<'_>> {
        match expression {
            Expr::Column(column) => self.origin(input, input.schema().maybe_index_of_column(column)?),
            Expr::Alias(alias) => match (self.spelled(&alias.name), self.follow(&alias.expr, input)) {
                (name, inner) if name.is_empty() => inner,
                (name, inner) => Some((name, inner.and_then(|(_, source)| source))),
            },
            _ => None,
        }
    }
}
