//! DISTINCT and DISTINCT ON.

use std::collections::HashMap;
use std::rc::Rc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use levee_error::{Result, refuse};
use levee_query::expressions::replace_columns;

use super::grouping::replace_parts;
use crate::binder::Binder;
use crate::plans::filter;
use crate::typed::{Column, ColumnId, Ordered, Relation, Typed};

/// These columns, with the ids that their values now have.
pub(super) fn moved(columns: &[Rc<Column>], values: &[Typed]) -> Vec<Rc<Column>> {
    let moved = |(column, value): (&Rc<Column>, &Typed)| {
        Some(Rc::new(Column { id: value.expr.try_as_col()?.clone(), ..(**column).clone() }))
    };
    columns.iter().zip(values).filter_map(moved).collect()
}

impl Binder<'_> {
    /// The relation without repeated rows. Its order's keys may be any expressions of its columns.
    pub(super) fn distinct(&mut self, Relation { plan, columns, mut order }: Relation) -> Result<Relation> {
        let mut values: Vec<_> = columns.iter().map(Column::value).collect();
        let plan = self.group_rows(plan, &mut values, Vec::new())?;
        let grouped: HashMap<&ColumnId, _> =
            columns.iter().map(|column| &column.id).zip(values.iter().map(|value| value.expr.clone())).collect();
        for key in &mut order {
            key.value.expr = replace_columns(std::mem::take(&mut key.value.expr), |id| grouped.get(id).cloned());
        }
        let all = values.iter_mut().chain(order.iter_mut().map(|key| &mut key.value));
        let plan = self.computed(plan, all.map(|value| ("value", value)).collect(), false)?;
        Ok(Relation { plan, columns: moved(&columns, &values), order })
    }

    /// A key of ORDER BY as an expression of the select list's columns, which are all that DISTINCT leaves of `input`.
    pub(super) fn over_items(
        &self,
        key: Ordered,
        item: Option<usize>,
        items: &[Expr],
        list: &Relation,
        input: &DFSchema,
    ) -> Result<Ordered> {
        let column = |position: usize| list.columns[position].value().expr;
        let of_item = |part: &Expr| items.iter().position(|item| item == part).map(column);
        let hidden = input.columns().into_iter().collect();
        match item.map_or_else(
            || replace_parts(key.value.expr.clone(), of_item, &hidden),
            |position| Ok((column(position), None)),
        )? {
            (expr, None) => Ok(Ordered { value: Typed::new(expr, key.value.data_type), ..key }),
            _ => refuse!(InvalidQuery, "With SELECT DISTINCT, each key of ORDER BY must be in the select list."),
        }
    }

    /// The first row, in an order, among those that have the same values. With no values, all rows.
    pub(super) fn first_of_each(
        &mut self,
        input: LogicalPlan,
        values: Vec<Typed>,
        order: &[Ordered],
    ) -> Result<LogicalPlan> {
        if values.is_empty() {
            return Ok(input);
        }
        let (numbered, number) = self.numbered(input, values, order)?;
        Ok(filter(numbered, Some(number.expr.eq(lit(1_i64)))))
    }
}
