//! ORDER BY and LIMIT.
//!
//! ORDER BY sorts nothing: it gives its relation an order. The sort is made by whoever can tell, which is a LIMIT, an
//! array, or the client. So a view's order reaches a plain reader, and costs a join or an aggregate nothing.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, lit};
use levee_error::{Result, error, refuse};
use levee_schema::DataType;
use levee_sql::tree::{
    Expr as Sql, Fetch, Ident, LimitClause, Offset, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, UnaryOperator,
    Value,
};

use crate::binder::{Binder, located, refuse_any};
use crate::plans::{filter, limit, sort};
use crate::typed::{Ordered, Relation, Typed};
use crate::types::Use;

impl Binder<'_> {
    /// The keys of a query's ORDER BY, each with its position in the select list if it is there.
    pub(super) fn order_by(&mut self, written: &OrderBy) -> Result<Vec<(Option<usize>, Ordered)>> {
        let OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None } = written else {
            refuse!(Unsupported, "Levee does not support {written}.")
        };
        let all: Vec<_>;
        let keys = match &keys[..] {
            [only @ OrderByExpr { expr: Sql::Identifier(word), .. }] if self.is_all(word)? => {
                let item = |position: usize| OrderByExpr {
                    expr: Sql::value(Value::Number(position.to_string(), false)),
                    ..only.clone()
                };
                all = (1..=self.scope()?.aliases.len()).map(item).collect();
                &all
            }
            _ => keys,
        };
        let mut items = Vec::new();
        let keys = self.order_keys(keys, |binder, key| {
            let (item, value) = binder.item_or_value(key)?;
            items.push(item);
            Ok(value)
        })?;
        Ok(items.into_iter().zip(keys).collect())
    }

    /// Whether a word is that of `ORDER BY ALL`, and no column's name.
    fn is_all(&mut self, word: &Ident) -> Result<bool> {
        let scope = self.scope()?;
        Ok(word.to_string().eq_ignore_ascii_case("all")
            && scope.alias("all")?.is_none()
            && scope.column(&[], "all")?.is_none())
    }

    pub(crate) fn order_keys(
        &mut self,
        keys: &[OrderByExpr],
        mut bind: impl FnMut(&mut Self, &Sql) -> Result<Typed>,
    ) -> Result<Vec<Ordered>> {
        let key = |OrderByExpr { expr, options: OrderByOptions { asc, nulls_first }, with_fill }: &OrderByExpr| {
            refuse_any([(with_fill.is_some(), "WITH FILL")])?;
            let (value, ascending) = (bind(self, expr)?, asc.unwrap_or(true));
            located(self.key(value.clone(), Use::Order), expr)?;
            Ok(Ordered {
                value,
                ascending,
                nulls_first: nulls_first.unwrap_or(ascending == self.lexical.dialect.null_is_least),
            })
        };
        keys.iter().map(key).collect()
    }

    /// A key of ORDER BY or DISTINCT ON. A number or a bare name means an item of the select list before anything else.
    pub(super) fn item_or_value(&mut self, written: &Sql) -> Result<(Option<usize>, Typed)> {
        let item = match written {
            Sql::Identifier(name) => located(self.scope()?.alias(&name.value), written)?.map(|(position, _)| position),
            _ => self.ordinal(written)?,
        };
        if let Some(position) = item {
            return Ok((item, self.scope()?.aliases[position].1.clone()));
        }
        let value = self.expression(written)?;
        Ok((
            self.scope()?
                .aliases
                .iter()
                .position(|(_, item)| item.expr == value.expr && item.data_type == value.data_type),
            value,
        ))
    }

    /// The item that a whole number stands for.
    pub(super) fn ordinal(&mut self, written: &Sql) -> Result<Option<usize>> {
        let (is_negative, unsigned) = if let Sql::UnaryOp { op: UnaryOperator::Minus, expr } = written {
            (true, &**expr)
        } else {
            (false, written)
        };
        let Sql::Value(literal) = unsigned else { return Ok(None) };
        let Value::Number(digits, _) = &literal.value else { return Ok(None) };
        let count = self.scope()?.aliases.len();
        let position = digits.parse().ok().filter(|position| !is_negative && (1..=count).contains(position));
        let missing = || error!(InvalidQuery, "The select list has no item {written}: its positions are 1 to {count}.");
        located(position.map(|position: usize| Some(position - 1)).ok_or_else(missing), written)
    }

    /// A plan that gives the relation's rows in their order.
    pub(crate) fn sorted(&mut self, relation: Relation) -> Result<LogicalPlan> {
        Ok(sort(relation.plan, self.sort_keys(&relation.order)?))
    }

    pub(super) fn limited(
        &mut self,
        relation: Relation,
        clause: Option<&LimitClause>,
        fetch: Option<&Fetch>,
    ) -> Result<Relation> {
        let (count, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse_any([(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let count = match (count, fetch) {
            (Some(_), Some(_)) => refuse!(Syntax, "A query takes LIMIT or FETCH, and not both."),
            (Some(count), None) => self.row_count(count, "LIMIT")?,
            (None, Some(Fetch { with_ties, percent, quantity })) => {
                refuse_any([
                    (*percent, "FETCH with PERCENT"),
                    (*with_ties && relation.order.is_empty(), "WITH TIES without ORDER BY"),
                ])?;
                quantity.as_ref().map_or(Ok(Some(1)), |count| self.row_count(count, "FETCH"))?
            }
            (None, None) => None,
        };
        let skipped = offset.map(|offset| self.row_count(offset, "OFFSET")).transpose()?.flatten();
        let skipped = skipped.unwrap_or(0);
        let Some(count @ 1..) = count.filter(|_| fetch.is_some_and(|fetch| fetch.with_ties)) else {
            return self.sliced(relation, skipped, count);
        };
        let (ranked, rank) = self.ranked("rank", relation.plan, Vec::new(), &relation.order)?;
        let plan = filter(ranked, Some(rank.expr.lt_eq(lit(count.saturating_add(skipped)))));
        self.sliced(Relation { plan, ..relation }, skipped, None)
    }

    /// DataFusion's own OFFSET loses rows when a sort above it is pushed down. So the rows are numbered instead.
    fn sliced(
        &mut self,
        Relation { mut plan, columns, order }: Relation,
        skipped: i64,
        count: Option<i64>,
    ) -> Result<Relation> {
        if let Some(count) = count {
            plan = limit(sort(plan, self.sort_keys(&order)?), Some(count.saturating_add(skipped)));
        }
        if skipped == 0 {
            return Ok(Relation { plan, columns, order });
        }
        let (numbered, mut position) = self.numbered(plan, Vec::new(), &order)?;
        let rest = filter(numbered, Some(position.expr.clone().gt(lit(skipped))));
        let plan = self.computed(rest, vec![("position", &mut position)], true)?;
        Ok(Relation { plan, columns, order: vec![Ordered::ascending(position)] })
    }

    /// A number of rows that a clause gives, or nothing for NULL.
    pub(crate) fn row_count(&mut self, written: &Sql, clause: &'static str) -> Result<Option<i64>> {
        let mut count = || {
            let value =
                self.in_scope(Vec::new(), crate::scope::Clause::per_row(clause), |binder| binder.expression(written))?;
            let is_parameter = |id: &_| self.lexical.arguments.iter().any(|own| own.expr.try_as_col() == Some(id));
            let columns = value.expr.column_refs();
            // While a function is being defined, its parameters have no values.
            if self.lexical.view.is_none() && !columns.is_empty() && columns.into_iter().all(is_parameter) {
                return Ok(None);
            } else if value.expr.any_column_refs() {
                refuse!(Unsupported, "{clause} cannot depend on a column.");
            } else if !value.data_type.is_number() && !value.is_untyped() && !value.data_type.is_text() {
                refuse!(InvalidQuery, "{clause} takes a number, not {}.", value.data_type);
            }
            let whole = if value.data_type.is_number() { self.call("round", vec![value])? } else { value };
            match self.cast(whole, &DataType::Long).and_then(|count| self.evaluate(count))? {
                ScalarValue::Int64(Some(..0)) => refuse!(InvalidQuery, "{clause} cannot be negative."),
                ScalarValue::Int64(count) => Ok(count),
                _ => Ok(None),
            }
        };
        located(count(), written)
    }
}
