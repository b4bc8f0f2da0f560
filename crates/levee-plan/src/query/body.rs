//! A whole query: its WITH clause, its body, and the ORDER BY and LIMIT after that.

use levee_catalog::{Access, Object};
use levee_error::{Result, refuse};
use levee_sql::tree::{NonBlock, OrderBy, Query, SetExpr};

use super::items::Item;
use crate::binder::{Binder, refuse_any};
use crate::scope::{Clause, Namespace};
use crate::typed::Relation;

impl Binder<'_> {
    /// Binds a query inside the scopes that there are.
    pub(crate) fn query(&mut self, query: &Query) -> Result<Relation> {
        self.ordered_query(query, None)
    }

    /// `outer` is an ORDER BY that follows the query's parentheses. It sees what one inside them would.
    fn ordered_query(&mut self, query: &Query, outer: Option<&OrderBy>) -> Result<Relation> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        self.step()?;
        refuse_any([
            (
                locks.iter().any(|lock| lock.nonblock == Some(NonBlock::SkipLocked)),
                "SKIP LOCKED: no row is locked, and conflicts show at COMMIT",
            ),
            (
                for_clause.is_some() || settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty(),
                "that clause",
            ),
        ])?;
        let earlier = self.accesses.len();
        let relation = self.under_with(with.as_ref(), Some(query), |binder| {
            let relation = binder.body(body, order_by.as_ref().or(outer))?;
            binder.limited(relation, limit_clause.as_ref(), fetch.as_ref())
        })?;
        // Every table that the query reads counts, whichever an OF names.
        let locked: Vec<_> = self.accesses[earlier..].iter().filter(|_| !locks.is_empty()).cloned().collect();
        for Access { object, actor, .. } in locked {
            if let Object::Relation { name, .. } = object {
                self.acting(actor, |binder| binder.lock(&name).map(drop))?;
            }
        }
        Ok(relation)
    }

    pub(super) fn body(&mut self, body: &SetExpr, order_by: Option<&OrderBy>) -> Result<Relation> {
        let relation = match body {
            SetExpr::Select(select) => return self.select(select, order_by),
            SetExpr::Query(inner)
                if inner.order_by.is_none() && inner.limit_clause.is_none() && inner.fetch.is_none() =>
            {
                return self.ordered_query(inner, order_by);
            }
            SetExpr::Query(inner) => self.query(inner)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(left, *op, *set_quantifier, right)?
            }
            SetExpr::Values(values) => self.values(values)?,
            SetExpr::Table(_) => refuse!(Unsupported, "Levee does not support TABLE t; write SELECT * FROM t."),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                refuse!(Unsupported, "Levee does not support a write inside a query.")
            }
        };
        let Some(order_by) = order_by else { return Ok(relation) };
        self.in_scope(
            vec![Namespace::of(Vec::new(), relation.columns.clone())],
            Clause::per_row("This ORDER BY"),
            |binder| {
                let items: Vec<_> = relation.columns.iter().map(|column| Item::of(binder.own_column(column))).collect();
                binder.scope()?.aliases = items.iter().map(|item| (item.name.clone(), item.value.clone())).collect();
                let mut order: Vec<_> = binder.order_by(order_by)?.into_iter().map(|(_, key)| key).collect();
                let plan = binder.computed(
                    relation.plan,
                    order.iter_mut().map(|key| ("key", &mut key.value)).collect(),
                    true,
                )?;
                Ok(Relation { plan, columns: relation.columns, order })
            },
        )
    }
}
