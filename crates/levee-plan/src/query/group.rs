//! GROUP BY, with its grouping sets, and the step that computes a SELECT's aggregates.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, cast, lit};
use levee_error::{Error, Result, error, refuse};
use levee_query::functions::Arithmetic;
use levee_schema::DataType;
use levee_sql::marked;
use levee_sql::tree::{Expr as Sql, GroupByExpr, GroupByWithModifier, visit_expressions};

use super::grouping::{Grouping, replace_parts};
use crate::binder::{Binder, located, refuse_any};
use crate::plans::{Output, aggregate, aggregate_by, extend};
use crate::scope::{Calls, Clause};
use crate::typed::{ColumnId, Typed};

/// Postgres's limit.
const MAX_SETS: usize = 4096;

/// Grouping sets, each as the positions of its values.
type Sets = Vec<Vec<usize>>;

/// A bound GROUP BY. A plain one has one set.
#[derive(Default)]
pub(super) struct Groups {
    values: Vec<Typed>,
    sets: Sets,
}

/// Each set of the first joined with each of the second.
fn product(first: &Sets, second: &Sets) -> Result<Sets> {
    if first.len() * second.len() > MAX_SETS {
        refuse!(LimitExceeded, "GROUP BY has at most {MAX_SETS} grouping sets.");
    }
    Ok(first.iter().flat_map(|a| second.iter().map(move |b| [&a[..], b].concat())).collect())
}

/// The keys in any parentheses, or else the one key.
fn listed(written: &Sql) -> Vec<&Sql> {
    match written {
        Sql::Tuple(keys) => keys.iter().flat_map(listed).collect(),
        Sql::Nested(inner) if listed(inner).len() > 1 => listed(inner),
        key => vec![key],
    }
}

impl Groups {
    /// One set of all these.
    pub(super) fn of(values: Vec<Typed>) -> Self {
        Self { sets: vec![(0..values.len()).collect()], values }
    }
}

impl Binder<'_> {
    pub(super) fn group_by(&mut self, written: &GroupByExpr) -> Result<Option<Groups>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = written;
        let mut is_distinct = false;
        let mut groups = Groups { values: Vec::new(), sets: vec![Vec::new()] };
        let scope = self.enter(Clause::generating("GROUP BY"))?;
        match written {
            GroupByExpr::All(_) => {
                refuse_any([(!modifiers.is_empty(), "GROUP BY ALL WITH")])?;
                let is_key = |value: &&Typed| value.expr.any_column_refs() && !scope.is_aggregated(&value.expr);
                groups.values = scope.aliases.iter().map(|(_, value)| value).filter(is_key).cloned().collect();
            }
            GroupByExpr::Expressions(elements, _) => {
                let singly = || elements.iter().map(|key| vec![key.clone()]).collect();
                // `GROUP BY a, b WITH ROLLUP` is `GROUP BY ROLLUP (a, b)`.
                let modified = match &modifiers[..] {
                    [] => None,
                    [GroupByWithModifier::Rollup] => Some([Sql::Rollup(singly())]),
                    [GroupByWithModifier::Cube] => Some([Sql::Cube(singly())]),
                    [GroupByWithModifier::GroupingSets(sets)] => {
                        self.grouping_element(&Sql::Tuple(elements.clone()), &mut groups.values)?;
                        Some([sets.clone()])
                    }
                    _ => refuse!(Unsupported, "Levee does not support this GROUP BY … WITH."),
                };
                for element in modified.as_ref().map_or(&elements[..], |only| only) {
                    is_distinct |= marked("DISTINCT", element).is_some();
                    let element = marked("DISTINCT", element).unwrap_or(element);
                    match &self.grouping_element(element, &mut groups.values)?[..] {
                        [only] => groups.sets.iter_mut().for_each(|set| set.extend(only)),
                        several => groups.sets = product(&groups.sets, &several.to_vec())?,
                    }
                }
            }
        }
        if let (GroupByExpr::Expressions(elements, _), true) = (written, groups.sets.len() > 1) {
            self.check_items_differ(elements)?;
        }
        if is_distinct {
            let mut seen = Vec::new();
            groups.sets.retain(|set| {
                let keys: HashSet<_> = set.iter().map(|at| &groups.values[*at].expr).collect();
                (!seen.contains(&keys)).then(|| seen.push(keys)).is_some()
            });
        }
        self.scope()?.keys = Some(groups.values.iter().map(|value| value.expr.clone()).collect());
        Ok((!matches!(written, GroupByExpr::Expressions(elements, _) if elements.is_empty())).then_some(groups))
    }

    /// Keys are told apart by their values. Two items with one value could be in different sets only by their aliases.
    fn check_items_differ(&mut self, elements: &[Sql]) -> Result<()> {
        let (scope, mut named) = (self.scope()?, Vec::new());
        let _ = visit_expressions(&elements.to_vec(), |part| {
            if let Sql::Identifier(name) = part
                && let (Ok(None), Ok(Some(item))) = (scope.column(&[], &name.value), scope.alias(&name.value))
            {
                named.push(item);
            }
            ControlFlow::<()>::Continue(())
        });
        let is_twin =
            |(at, value): &(usize, &Typed)| named.iter().any(|(other, same)| other != at && same.expr == value.expr);
        refuse_any([(named.iter().any(is_twin), "grouping sets of two aliases for one value")])
    }

    fn grouping_element(&mut self, element: &Sql, values: &mut Vec<Typed>) -> Result<Sets> {
        let mut set = |keys: &[Sql]| {
            let first = values.len();
            keys.iter().flat_map(listed).try_for_each(|key| self.group_key(key).map(|value| values.push(value)))?;
            Result::Ok((first..values.len()).collect::<Vec<_>>())
        };
        match element {
            Sql::GroupingSets(sets) => {
                let each = sets.iter().map(|keys| match &keys[..] {
                    [only] => self.grouping_element(only, values),
                    _ => self.grouping_element(&Sql::Tuple(keys.clone()), values),
                });
                Ok(each.collect::<Result<Vec<_>>>()?.concat())
            }
            Sql::Rollup(levels) => {
                let levels = levels.iter().map(|keys| set(keys)).collect::<Result<Sets>>()?;
                Ok((0..=levels.len()).rev().map(|count| levels[..count].concat()).collect())
            }
            Sql::Cube(sides) => {
                sides.iter().try_fold(vec![Vec::new()], |sets, keys| product(&sets, &vec![set(keys)?, Vec::new()]))
            }
            key => Ok(vec![set(std::slice::from_ref(key))?]),
        }
    }

    /// Unlike in ORDER BY, a bare name means a column of FROM before it means an item of the select list.
    fn group_key(&mut self, written: &Sql) -> Result<Typed> {
        let is_column =
            matches!(written, Sql::Identifier(name) if matches!(self.scope()?.column(&[], &name.value), Ok(Some(_))));
        let value = if is_column { self.expression(written)? } else { self.item_or_value(written)?.1 };
        if self.scope()?.is_aggregated(&value.expr) {
            return located(
                Err(error!(MisplacedAggregate, "GROUP BY cannot hold an aggregate or a window function.")),
                written,
            );
        }
        Ok(value)
    }

    /// Aggregates the rows. Each of `later`, and each call of a later step, is rewritten to read the groups.
    pub(super) fn grouped(&mut self, input: LogicalPlan, groups: Groups, later: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let scope = self.scope()?;
        let (aggregates, groupings) = (std::mem::take(&mut scope.aggregates), std::mem::take(&mut scope.groupings));
        let early = generators_in(&mut scope.generators, &groups.values);
        let (input, _) = self.generated(input, early, false)?;
        let hidden: HashSet<_> = input.schema().columns().into_iter().collect();

        let mut calls = self.calls_as_outputs(aggregates.list)?;
        let input = self.decorrelated(input, calls.iter_mut().map(|call| &mut call.value))?;
        let mut grouping = self.grouping_by(input, &groups.values)?;
        grouping.calls.extend(calls);
        let (has_sets, values) = (groups.sets.len() > 1, std::mem::take(&mut grouping.values));
        let key_of = |value: &Expr| values.get(value).map(|(key, _)| *key);
        let sets = groups
            .sets
            .iter()
            .map(|set| set.iter().filter_map(|at| key_of(&groups.values[*at].expr)).collect())
            .collect();
        let (plan, absences) = if has_sets {
            self.by_sets(grouping, sets)?
        } else {
            (aggregate(grouping.input, grouping.keys, grouping.calls)?, Vec::new())
        };

        let mut flags = Vec::new();
        for (id, mut arguments) in groupings {
            // `grouping_id()` is of all the keys.
            if arguments.is_empty() {
                let mut seen = HashSet::new();
                arguments =
                    groups.values.iter().map(|value| &value.expr).filter(|key| seen.insert(*key)).cloned().collect();
            }
            let mut bits = Typed::int(0);
            for argument in &arguments {
                let key = key_of(argument).ok_or_else(|| {
                    error!(MissingAggregation, "Each argument of GROUPING must be a key of GROUP BY.")
                })?;
                let shifted = self.arithmetic(bits, Arithmetic::Multiply, Typed::int(2))?;
                bits =
                    self.arithmetic(shifted, Arithmetic::Add, absences.get(key).cloned().unwrap_or(Typed::int(0)))?;
            }
            flags.push(Output { id, value: bits.expr, arrow: self.arrow(&DataType::Int) });
        }

        let (scope, mut stray) = (self.scope()?, None);
        let mut read_groups = |expression: &mut Expr| {
            let shown = |part: &Expr| values.get(part).map(|(_, shown)| shown.clone());
            let whole = Some(&*expression).filter(|_| has_sets).and_then(shown);
            let (replaced, left) = whole
                .map_or_else(|| replace_parts(std::mem::take(expression), shown, &hidden), |whole| Ok((whole, None)))?;
            (*expression, stray) = (replaced, stray.take().or(left));
            Result::Ok(())
        };
        later.into_iter().try_for_each(&mut read_groups)?;
        scope.windows.list.iter_mut().chain(&mut scope.generators.list).try_for_each(|(_, call)| read_groups(call))?;
        stray.map_or_else(|| extend(plan, flags), |column| Err(self.ungrouped(&column)))
    }

    /// Also gives, for each key, an INT that is 1 in the rows of the sets that leave it out.
    fn by_sets(
        &mut self,
        Grouping { input, keys, calls, .. }: Grouping,
        mut sets: Sets,
    ) -> Result<(LogicalPlan, Vec<Typed>)> {
        const MAX_KEYS: usize = 48;
        refuse_any([(!(1..=MAX_KEYS).contains(&keys.len()), "grouping sets without any key, or with more than 48")])?;
        let (mut repeats, mut listed) = (HashMap::new(), Vec::new());
        for set in &mut sets {
            set.sort_unstable();
            set.dedup();
            *repeats.entry(set.clone()).or_insert(0) += 1;
            listed.extend(set.iter().filter(|key| !listed.contains(*key)).collect::<Vec<_>>());
        }
        // DataFusion lists the keys as the sets first name them, and then a number with a bit for each, the first highest.
        let arrow = Aggregate::grouping_id_type(keys.len(), repeats.into_values().max().unwrap_or(1) - 1);
        let number = Output::passing(ColumnId::new_unqualified(Aggregate::INTERNAL_GROUPING_ID), arrow);
        let absence = |key: usize| {
            let bit = listed.iter().rev().position(|listed| *listed == key).unwrap_or(0) as u64;
            let masked = (cast(number.column(), arrow::datatypes::DataType::UInt64) >> lit(bit)) & lit(1_u64);
            Typed::new(cast(masked, self.arrow(&DataType::Int)), DataType::Int)
        };
        let absences = (0..keys.len()).map(absence).collect();
        let sets = sets.iter().map(|set| set.iter().map(|key| keys[*key].column()).collect()).collect();
        let columns = listed.iter().map(|key| keys[*key].clone()).chain([number]).collect();
        Ok((aggregate_by(input, vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))], columns, calls)?, absences))
    }

    fn ungrouped(&self, id: &ColumnId) -> Error {
        let namespaces = self.lexical.scopes.last().into_iter().flat_map(|scope| &scope.namespaces);
        let mut lists = namespaces
            .flat_map(|namespace| namespace.tables.iter().map(|table| &table.columns).chain([&namespace.columns]));
        let column = lists.find_map(|columns| columns.list.iter().find(|column| column.id == *id));
        error!(
            MissingAggregation,
            "The column `{}` must be in GROUP BY, or inside an aggregate.",
            column.map_or(&id.name, |column| &column.name)
        )
        .at(self.mentions.get(id).and_then(|span| levee_sql::position(*span)))
    }
}

/// Takes out the generators that these values need, which must make their rows before those are grouped.
fn generators_in(generators: &mut Calls, values: &[Typed]) -> Vec<(ColumnId, Expr)> {
    let mut needed: HashSet<_> = values.iter().flat_map(|value| value.expr.column_refs()).cloned().collect();
    // An inner call comes before the one around it.
    for (id, call) in generators.list.iter().rev() {
        if needed.contains(id) {
            needed.extend(call.column_refs().into_iter().cloned());
        }
    }
    generators.list.extract_if(.., |(id, _)| needed.contains(id)).collect()
}
