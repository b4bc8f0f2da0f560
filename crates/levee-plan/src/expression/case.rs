//! CASE, and the functions that are short for one. A branch is evaluated only for the rows that take it.

use datafusion::logical_expr::{Case, Expr};
use levee_error::Result;
use levee_query::functions::{Comparison, Operation};
use levee_schema::DataType;
use levee_sql::tree::{CaseWhen, Expr as Sql};

use crate::binder::Binder;
use crate::typed::Typed;
use crate::types::Text;

/// `CASE WHEN condition THEN value END`
pub(crate) fn when(condition: Expr, value: Expr) -> Expr {
    Expr::Case(Case::new(None, vec![(condition.into(), value.into())], None))
}

impl Binder<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&Sql>,
        branches: &[CaseWhen],
        otherwise: Option<&Sql>,
    ) -> Result<Typed> {
        let operand = self.expressions(operand)?;
        let (mut tested, mut results) = (Vec::new(), Vec::new());
        for CaseWhen { condition, result } in branches {
            tested.push(if operand.is_empty() {
                Typed::boolean(self.condition(condition)?)
            } else {
                self.expression(condition)?
            });
            results.push(self.expression(result)?);
        }
        results.extend(self.expressions(otherwise)?);
        self.once(operand, |binder, operand| {
            let condition = |tested: Typed| match operand.first() {
                Some(operand) => binder.compare(operand.clone(), Comparison::Equal, tested),
                None => Ok(tested.expr),
            };
            let conditions = tested.into_iter().map(condition).collect::<Result<_>>()?;
            binder.choose(conditions, results)
        })
    }

    /// The result of the first condition that holds. One result more than conditions is the ELSE.
    pub(crate) fn choose(&mut self, conditions: Vec<Expr>, results: Vec<Typed>) -> Result<Typed> {
        let (results, common) = self.unify(results, Text::Wins)?;
        if common == DataType::Void {
            return self.null(&common);
        }
        let mut results = results.into_iter().map(|result| Box::new(result.expr));
        let branches = conditions.into_iter().map(Box::new).zip(results.by_ref()).collect();
        Ok(Typed::new(self.executor.fold(Expr::Case(Case::new(None, branches, results.next()))), common))
    }

    /// The first of values of one type that is not NULL.
    pub(crate) fn coalesce(&mut self, mut values: Vec<Typed>) -> Result<Typed> {
        let is_plain = |value: &Typed| matches!(value.expr, Expr::Column(_) | Expr::Literal(..));
        // Those after the last that could fail or cost anything are evaluated together.
        let eager = values.split_off(values.iter().rposition(|value| !is_plain(value)).unwrap_or(0));
        let data_type = eager.first().map_or(DataType::Void, |first| first.data_type.clone());
        let last = self.apply(Operation::Coalesce, eager, data_type);
        values.into_iter().try_rfold(last, |later, first| {
            self.once(vec![first], |binder, first| {
                binder.choose(vec![first[0].expr.clone().is_not_null()], [first, vec![later]].concat())
            })
        })
    }
}
