//! JOIN.
//!
//! USING and NATURAL merge each pair of columns that they match into one, which `*` lists first. A bare name means the
//! merged column, and a qualified one still means a side's own.

use std::rc::Rc;

use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};
use levee_error::{Result, error, refuse, suggestion};
use levee_query::expressions::all_of;
use levee_query::functions::Comparison;
use levee_sql::tree::{Join, JoinConstraint, JoinOperator, ObjectName, TableWithJoins};

use crate::binder::{Binder, located, refuse_any};
use crate::plans::extend;
use crate::scope::{Clause, Columns, FromItem, Namespace, Presence, ambiguous};
use crate::typed::{Column, Typed};
use crate::types::Text;

/// The positions of two columns that USING matches, in the left side and in the right, and the name that it does so by.
type Pair = (usize, usize, String);

fn kind_of(operator: &JoinOperator) -> Result<(JoinType, &JoinConstraint)> {
    use JoinOperator::*;
    Ok(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
        Left(on) | LeftOuter(on) => (JoinType::Left, on),
        Right(on) | RightOuter(on) => (JoinType::Right, on),
        FullOuter(on) => (JoinType::Full, on),
        Semi(on) | LeftSemi(on) => (JoinType::LeftSemi, on),
        RightSemi(on) => (JoinType::RightSemi, on),
        Anti(on) | LeftAnti(on) => (JoinType::LeftAnti, on),
        RightAnti(on) => (JoinType::RightAnti, on),
        CrossApply | OuterApply | AsOf { .. } | StraightJoin(_) | ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
            refuse!(Unsupported, "Levee does not support this kind of join.")
        }
    })
}

fn only_position(columns: &Columns, name: &str, side: &str) -> Result<usize> {
    match columns.positions_by_any_name(name)[..] {
        [only] => Ok(only),
        [] => refuse!(
            UnresolvedColumn,
            "The join's {side} side has no column `{name}`.{}",
            suggestion(name, columns.visible().map(|column| &column.name))
        ),
        _ => Err(ambiguous(name)),
    }
}

fn using_name(written: &ObjectName) -> Result<&str> {
    let name = written.0.first().filter(|_| written.0.len() == 1).and_then(|name| name.as_ident());
    name.map(|name| name.value.as_str()).ok_or_else(|| error!(Syntax, "USING takes bare names, unlike {written}."))
}

/// The name by which NATURAL matches a column of the left side. A rename on either side does not part the two.
fn shared_name<'c>(column: &'c Column, left: &Columns, right: &Columns) -> Option<&'c str> {
    let aliases = column.aliases.iter().filter(|alias| left.positions(alias).is_empty());
    let is_shared = |name: &&String| right.positions_by_any_name(name).iter().any(|at| !right.list[*at].hidden);
    [&column.name].into_iter().chain(aliases).find(is_shared).map(String::as_str)
}

impl Binder<'_> {
    fn matched_pairs(&mut self, constraint: &JoinConstraint, left: &Columns, right: &Columns) -> Result<Vec<Pair>> {
        let names = match constraint {
            JoinConstraint::Using(names) => names.iter().map(using_name).collect::<Result<_>>()?,
            JoinConstraint::Natural => left.visible().filter_map(|column| shared_name(column, left, right)).collect(),
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let pair = |name: &&str| {
            let (a, b) = (only_position(left, name, "left")?, only_position(right, name, "right")?);
            self.note_alias(left.list[a].alias_use(name).or(right.list[b].alias_use(name)));
            Ok((a, b, (*name).to_owned()))
        };
        let pairs = names.iter().map(pair).collect::<Result<_>>()?;
        levee_schema::repeated(names).map_or(Ok(pairs), |name| Err(error!(InvalidQuery, "USING names `{name}` twice.")))
    }

    pub(super) fn joined(&mut self, TableWithJoins { relation, joins }: &TableWithJoins) -> Result<FromItem> {
        joins.iter().try_fold(self.factor(relation)?, |left, join| located(self.join(left, join), join))
    }

    fn join(&mut self, mut left: FromItem, Join { relation, global, join_operator }: &Join) -> Result<FromItem> {
        refuse_any([(*global, "GLOBAL JOIN")])?;
        let (kind, constraint) = kind_of(join_operator)?;
        self.scope()?.namespaces.push(left.namespace.clone());
        let mut right = self.factor(relation)?;
        self.scope()?.namespaces.pop();

        let (left_columns, right_columns) = (left.namespace.columns.clone(), right.namespace.columns.clone());
        let pairs = self.matched_pairs(constraint, &left_columns, &right_columns)?;
        let mut sides =
            |(a, b, _): &Pair| [&left_columns.list[*a], &right_columns.list[*b]].map(|column| self.own_column(column));
        let matched: Vec<_> = pairs.iter().map(&mut sides).collect();
        let condition = match constraint {
            JoinConstraint::On(condition) => {
                self.on(condition, vec![left.namespace.clone(), right.namespace.clone()])?
            }
            _ => all_of(
                matched
                    .iter()
                    .map(|[a, b]| self.compare(a.clone(), Comparison::Equal, b.clone()))
                    .collect::<Result<Vec<_>>>()?,
            ),
        };
        if matches!(kind, JoinType::Right | JoinType::Full) {
            self.may_be_padded(&mut left)?;
        }
        if matches!(kind, JoinType::Left | JoinType::Full) {
            self.may_be_padded(&mut right)?;
        }
        let mut plan = self.join_plans(left.plan, &mut right, kind, condition)?;

        let namespace = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => left.namespace,
            JoinType::RightSemi | JoinType::RightAnti => right.namespace,
            _ => {
                let mut merged =
                    matched.into_iter().map(|sides| self.merged(sides, kind)).collect::<Result<Vec<_>>>()?;
                plan = self.computed(plan, merged.iter_mut().map(|value| ("merged", value)).collect(), true)?;
                let column = |((a, _, name), value): (&Pair, Typed)| {
                    let (model, id) = (left_columns.list[*a].called(name), value.expr.try_as_col()?.clone());
                    Some(Rc::new(if id == model.id {
                        model
                    } else {
                        Column { aliases: model.aliases, ..Column::new(model.name, id, value.data_type) }
                    }))
                };
                let mut columns: Vec<_> = pairs.iter().zip(merged).filter_map(column).collect();
                columns.extend(others(&left_columns, pairs.iter().map(|pair| pair.0)));
                columns.extend(others(&right_columns, pairs.iter().map(|pair| pair.1)));
                Namespace {
                    tables: [left.namespace.tables, right.namespace.tables].concat(),
                    columns: Columns::new(columns),
                }
            }
        };
        Ok(FromItem { plan, namespace, order: Vec::new(), may_be_lateral: left.may_be_lateral || right.may_be_lateral })
    }

    /// ON sees its two sides, and no other item of the same FROM.
    fn on(&mut self, written: &levee_sql::tree::Expr, sides: Vec<Namespace>) -> Result<Option<Expr>> {
        let scope = self.scope()?;
        let (others, clause) = (std::mem::replace(&mut scope.namespaces, sides), scope.clause);
        let condition = self.clause(Clause::per_row("ON"), Some(written))?;
        self.enter(clause)?.namespaces = others;
        Ok(condition.filter(|condition| *condition != lit(true)))
    }

    /// The one value of two matched columns. In a full join either may be missing.
    fn merged(&mut self, sides: [Typed; 2], kind: JoinType) -> Result<Typed> {
        let (mut values, _) = self.unify(sides.into(), Text::Yields)?;
        if kind == JoinType::Full {
            self.coalesce(values)
        } else {
            Ok(values.swap_remove(usize::from(kind == JoinType::Right)))
        }
    }

    /// Notes that an outer join may put NULLs in place of an item's row. If the query counts rows, they get a mark.
    fn may_be_padded(&mut self, item: &mut FromItem) -> Result<()> {
        let mut presence = Presence::Unknown;
        if self.scope()?.counts_rows {
            let mark = self.output("present", Typed::boolean(lit(true)));
            presence = Presence::Marked(mark.id.clone());
            item.plan = extend(item.plan.clone(), vec![mark])?;
        }
        let unmarked = item.namespace.tables.iter_mut().filter(|table| matches!(table.presence, Presence::Always));
        unmarked.for_each(|table| table.presence = presence.clone());
        Ok(())
    }
}

/// The columns that are at none of these positions.
fn others(columns: &Columns, taken: impl Iterator<Item = usize>) -> impl Iterator<Item = Rc<Column>> {
    let taken: std::collections::HashSet<_> = taken.collect();
    columns
        .list
        .iter()
        .enumerate()
        .filter(move |(position, _)| !taken.contains(position))
        .map(|(_, column)| column.clone())
}
