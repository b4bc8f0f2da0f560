//! PIVOT, which makes columns of a column's values, and UNPIVOT, which makes rows of columns.

use std::collections::HashSet;
use std::rc::Rc;

use datafusion::common::NullHandling;
use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::{Result, refuse};
use levee_query::Planned;
use levee_query::expressions::{all_of, any_of};
use levee_query::functions::Operation;
use levee_schema::DataType;
use levee_sql::tree::{Expr as Sql, ExprWithAlias, Ident, TableFactor};
use levee_values::{Style, render};

use super::group::Groups;
use super::items::Item;
use crate::binder::Binder;
use crate::expression::when;
use crate::plans::{extend, filter, unnest};
use crate::scope::{Clause, Modifiers};
use crate::typed::{Column, Relation, Typed};
use crate::types::Text;

/// What stands in parentheses, or else the one value.
fn listed(written: &Sql) -> Vec<&Sql> {
    if let Sql::Tuple(all) = written { all.iter().collect() } else { vec![written] }
}

impl Binder<'_> {
    /// Binds a step that sees the columns of one item of FROM.
    pub(super) fn reshaped(
        &mut self,
        table: &TableFactor,
        step: impl FnOnce(&mut Self, LogicalPlan) -> Result<Relation>,
    ) -> Result<Relation> {
        let item = self.factor(table)?;
        self.in_scope(vec![item.namespace], Clause::HAVING, |binder| step(binder, item.plan))
    }

    /// The columns that none of these expressions uses.
    fn unused_columns<'e>(&mut self, expressions: impl Iterator<Item = &'e Expr>) -> Result<Vec<Item>> {
        let used: HashSet<_> = expressions.flat_map(Expr::column_refs).collect();
        let mut all = self.all_columns()?;
        all.retain(|item| item.value.expr.try_as_col().is_none_or(|id| !used.contains(id)));
        Ok(all)
    }

    /// Groups by the columns that it does not name. Where a group has no row with a value, its column is NULL.
    pub(super) fn pivot(
        &mut self,
        plan: LogicalPlan,
        aggregates: &[ExprWithAlias],
        keys: &[Sql],
        values: &[ExprWithAlias],
    ) -> Result<Relation> {
        let (keys, mut cells) = (self.expressions(keys)?, Vec::new());
        for ExprWithAlias { expr, alias } in values {
            let wanted = self.expressions(listed(expr))?;
            let Some(constants) =
                wanted.iter().map(Typed::constant).collect::<Option<Vec<_>>>().filter(|all| all.len() == keys.len())
            else {
                refuse!(InvalidQuery, "PIVOT takes a constant for each column after FOR, unlike {expr}.")
            };
            let texts = constants.iter().map(|value| render(&value.to_array().classified()?, 0, Style::Cast));
            let label = match (alias, &texts.collect::<Result<Vec<_>>>()?[..]) {
                (Some(alias), _) => alias.value.clone(),
                (_, [only]) => only.replace("NULL", "null"),
                (_, several) => format!("{{{}}}", several.join(", ")),
            };
            let equal = keys.iter().zip(wanted).map(|(key, value)| self.same_value(key.clone(), value));
            let modifiers = Modifiers { filter: all_of(equal.collect::<Result<Vec<_>>>()?), ..Modifiers::default() };
            let rows = self.count(vec![Typed::long(1)], modifiers.clone())?;
            for ExprWithAlias { expr, alias } in aggregates {
                self.lexical.inherited = Some(modifiers.clone());
                let value = self.expression(expr);
                self.lexical.inherited = None;
                let value = value.map(|value| {
                    Typed::new(when(rows.expr.clone().gt(Typed::long(0).expr), value.expr), value.data_type)
                })?;
                let suffix = alias.as_ref().map_or_else(|| expr.to_string(), |alias| alias.value.clone());
                cells.push(Item {
                    name: if aggregates.len() > 1 { format!("{label}_{suffix}") } else { label.clone() },
                    value,
                });
            }
        }
        let calls = self.scope()?.aggregates.list.clone();
        let mut items = self.unused_columns(calls.iter().map(|(_, call)| call))?;
        let groups = Groups::of(items.iter().map(|item| item.value.clone()).collect());
        items.extend(cells);
        let plan = self.grouped(plan, groups, items.iter_mut().map(|item| &mut item.value.expr).collect())?;
        self.named_columns(
            plan,
            items.iter_mut().map(|item| (item.name.as_str(), &mut item.value)).collect(),
            Vec::new(),
        )
    }

    /// A row for each of the sets of columns, with its name in `label` and its values in `values`.
    pub(super) fn unpivot(
        &mut self,
        plan: LogicalPlan,
        (label, values): (&Ident, &Sql),
        sets: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let mut names = vec![label.value.clone()];
        for name in listed(values) {
            let Sql::Identifier(name) = name else { refuse!(Syntax, "{name} is no name for a column.") };
            names.push(name.value.clone());
        }
        let mut cells = vec![Vec::new(); names.len()];
        for ExprWithAlias { expr, alias } in sets {
            let set: Vec<_> = self.expressions(listed(expr))?.into_iter().map(Item::of).collect();
            if set.len() + 1 != names.len() {
                refuse!(
                    InvalidQuery,
                    "UNPIVOT makes {} columns of values, and {expr} has {}.",
                    names.len() - 1,
                    set.len()
                );
            }
            let joined = || set.iter().map(|item| item.name.as_str()).collect::<Vec<_>>().join("_");
            cells[0].push(Typed::text(&alias.as_ref().map_or_else(joined, |alias| alias.value.clone())));
            cells[1..].iter_mut().zip(set).for_each(|(column, item)| column.push(item.value));
        }
        let kept = self.unused_columns(cells.iter().flatten().map(|cell| &cell.expr))?;
        let mut columns = kept
            .into_iter()
            .map(|item| {
                let value = item.value.clone();
                item.into_column(value)
            })
            .collect::<Result<Vec<_>>>()?;
        let mut arrays = Vec::new();
        for (name, cells) in names.into_iter().zip(cells) {
            let (cells, common) = self.unify(cells, Text::Wins)?;
            let array = self.output(&name, self.apply(Operation::Array, cells, DataType::array(common.clone())));
            columns.push(Rc::new(Column::new(name, array.id.clone(), common)));
            arrays.push(array);
        }
        let has_value = any_of(arrays[1..].iter().map(|array| array.column().is_not_null())).filter(|_| !keeps_nulls);
        let ids = arrays.iter().map(|array| array.id.clone()).collect();
        Ok(Relation::unordered(filter(unnest(extend(plan, arrays)?, ids, NullHandling::Drop)?, has_value), columns))
    }
}
