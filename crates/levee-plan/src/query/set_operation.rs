//! UNION, INTERSECT and EXCEPT.
//!
//! The sides are first brought to common types. INTERSECT and EXCEPT then put both together, and count how often each
//! distinct row came from either side. So they tell equal rows just as DISTINCT does.

use std::rc::Rc;

use datafusion::common::NullHandling;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use levee_error::{Result, refuse};
use levee_query::functions::Arithmetic;
use levee_schema::DataType;
use levee_sql::tree::{SetExpr, SetOperator, SetQuantifier};

use super::distinct::moved;
use crate::binder::Binder;
use crate::function::aggregate_call;
use crate::plans::{Output, extend, filter, project, union, unnest};
use crate::typed::{Column, Relation, Typed};
use crate::types::Text;

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        mut first: &SetExpr,
        operator: SetOperator,
        quantifier: SetQuantifier,
        last: &SetExpr,
    ) -> Result<Relation> {
        let keeps_repeats = keeps_repeats(operator, quantifier)?;
        // A chain of unions is one node, however long. One that drops repeats absorbs those that keep them.
        let mut written = vec![last];
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = first
            && operator == SetOperator::Union
            && (self::keeps_repeats(operator, *set_quantifier)? || !keeps_repeats)
        {
            written.push(right);
            first = left;
        }
        let sides = [first]
            .into_iter()
            .chain(written.into_iter().rev())
            .map(|side| self.body(side, None))
            .collect::<Result<Vec<_>>>()?;
        let (plans, columns) = self.aligned(sides, operator)?;
        match operator {
            SetOperator::Union if keeps_repeats => Ok(Relation::unordered(union(plans)?, columns)),
            SetOperator::Union => self.distinct(Relation::unordered(union(plans)?, columns)),
            SetOperator::Intersect | SetOperator::Except | SetOperator::Minus => {
                self.counted(plans, &columns, operator, keeps_repeats)
            }
        }
    }

    /// The sides as plans that have the same columns, which take their names from the first.
    fn aligned(&mut self, sides: Vec<Relation>, operator: SetOperator) -> Result<(Vec<LogicalPlan>, Vec<Rc<Column>>)> {
        let width = sides[0].columns.len();
        if let Some(other) = sides.iter().find(|side| side.columns.len() != width) {
            refuse!(Syntax, "The sides of {operator} have {width} and {} columns.", other.columns.len());
        }
        let (mut outputs, mut columns) = (vec![Vec::new(); sides.len()], Vec::new());
        for (position, first) in sides[0].columns.iter().enumerate() {
            let (values, common) =
                self.unify(sides.iter().map(|side| side.columns[position].as_written()).collect(), Text::Wins)?;
            let arrow = self.arrow(&common);
            let id = self.new_column(&first.name, arrow.clone());
            for (outputs, value) in outputs.iter_mut().zip(values) {
                outputs.push(Output { id: id.clone(), value: value.expr, arrow: arrow.clone() });
            }
            columns.push(Rc::new(Column { aliases: first.aliases.clone(), ..Column::new(&first.name, id, common) }));
        }
        Ok((
            sides.into_iter().zip(outputs).map(|(side, outputs)| project(side.plan, outputs)).collect::<Result<_>>()?,
            columns,
        ))
    }

    fn counted(
        &mut self,
        sides: Vec<LogicalPlan>,
        columns: &[Rc<Column>],
        operator: SetOperator,
        keeps_repeats: bool,
    ) -> Result<Relation> {
        let marks = ["left", "right"].map(|side| self.output(side, Typed::long(0)));
        let marked = |(own, side): (usize, LogicalPlan)| {
            extend(
                side,
                marks
                    .iter()
                    .enumerate()
                    .map(|(at, mark)| Output { value: lit(i64::from(at == own)), ..mark.clone() })
                    .collect(),
            )
        };
        let both = union(sides.into_iter().enumerate().map(marked).collect::<Result<_>>()?)?;
        let count = |mark: &Output| {
            Ok(self.output("count", Typed::new(aggregate_call("sum", vec![mark.column()])?, DataType::Long)))
        };
        let counts = marks.iter().map(count).collect::<Result<Vec<_>>>()?;
        let [left, right] = [0, 1].map(|side| Typed::new(counts[side].column(), DataType::Long));
        let mut values: Vec<_> = columns.iter().map(Column::value).collect();
        let groups = self.group_rows(both, &mut values, counts)?;
        let is_present = |count: &Typed| Expr::gt(count.expr.clone(), lit(0_i64));
        let plan = match (operator, keeps_repeats) {
            (SetOperator::Intersect, false) => filter(groups, Some(is_present(&left).and(is_present(&right)))),
            (SetOperator::Intersect, true) => {
                self.call("least", vec![left, right]).and_then(|times| self.repeated(groups, times))?
            }
            (_, false) => filter(groups, Some(!is_present(&right))),
            (_, true) => {
                self.arithmetic(left, Arithmetic::Subtract, right).and_then(|times| self.repeated(groups, times))?
            }
        };
        let plan = self.computed(plan, values.iter_mut().map(|value| ("value", value)).collect(), false)?;
        Ok(Relation::unordered(plan, moved(columns, &values)))
    }

    fn repeated(&mut self, rows: LogicalPlan, times: Typed) -> Result<LogicalPlan> {
        let copies = self.call("sequence", vec![Typed::long(1), times, Typed::long(1)])?;
        let copies = self.output("copy", copies);
        let id = copies.id.clone();
        unnest(extend(rows, vec![copies])?, vec![id], NullHandling::Drop)
    }
}

fn keeps_repeats(operator: SetOperator, quantifier: SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
        SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName => {
            refuse!(Unsupported, "Levee does not support {operator} {quantifier}.")
        }
    }
}
