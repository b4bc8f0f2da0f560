//! Comparisons, BETWEEN, IN and ANY.
//!
//! An operand is a list of values: one, or the fields of a row such as `(a, b)`. Rows compare field by field, in the
//! logic of three values, so `(1, NULL) < (2, 0)` is true and `(1, NULL) = (1, 0)` is NULL.

use arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::expressions::{all_of, any_of};
use levee_query::functions::{Comparison, Operation, Quantifier};
use levee_schema::{DataType, same_name};
use levee_sql::tree::{BinaryOperator, Expr as Sql, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::matching::Matching;
use crate::binder::Binder;
use crate::typed::{Origin, Typed};
use crate::types::{Text, Use};

pub(super) fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

/// The fields of `(a, b)` or `ROW(a, b)`.
fn row_fields(written: &Sql) -> Option<Vec<&Sql>> {
    match written {
        Sql::Nested(inner) => row_fields(inner),
        Sql::Tuple(fields) if !fields.is_empty() => Some(fields.iter().collect()),
        Sql::Function(Function { name, args: FunctionArguments::List(list), filter: None, over: None, .. })
            if same_name(&name.to_string(), "row") && !list.args.is_empty() =>
        {
            let field = |argument| {
                if let &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref field)) = argument { Some(field) } else { None }
            };
            list.args.iter().map(field).collect()
        }
        _ => None,
    }
}

impl Binder<'_> {
    /// The fields of a row, or one value.
    pub(super) fn operand(&mut self, written: &Sql) -> Result<Vec<Typed>> {
        self.expressions(row_fields(written).unwrap_or(vec![written]))
    }

    /// Operands of one width. A row that meets a struct is one.
    fn operands(&mut self, written: &[&Sql]) -> Result<Vec<Vec<Typed>>> {
        let width = written.iter().find_map(|operand| row_fields(operand)).map(|fields| fields.len());
        let is_row = |operand: &&Sql| row_fields(operand).is_some() || matches!(operand, Sql::Subquery(_));
        if width.is_none() || !written.iter().all(is_row) {
            return written.iter().map(|operand| Ok(vec![self.expression(operand)?])).collect();
        }
        let bind = |operand: &&Sql| {
            if let Sql::Subquery(query) = operand { self.row_subquery(query) } else { self.operand(operand) }
        };
        let rows = written.iter().map(bind).collect::<Result<Vec<_>>>()?;
        match rows.iter().find(|row| row.len() != rows[0].len()) {
            Some(other) => {
                refuse!(TypeMismatch, "A row of {} values is compared with one of {}.", rows[0].len(), other.len())
            }
            None => Ok(rows),
        }
    }

    pub(super) fn comparison(&mut self, left: &Sql, comparison: Comparison, right: &Sql) -> Result<Typed> {
        let values = self.operands(&[left, right])?.concat();
        if values.len() == 2 {
            return self.compare_rows(&values[..1], comparison, &values[1..]).map(Typed::boolean);
        }
        self.once(values, |binder, values| {
            let (left, right) = values.split_at(values.len() / 2);
            binder.compare_rows(left, comparison, right).map(Typed::boolean)
        })
    }

    fn compare_rows(&mut self, left: &[Typed], comparison: Comparison, right: &[Typed]) -> Result<Expr> {
        let mut each = |comparison| {
            left.iter()
                .zip(right)
                .map(|(a, b)| self.compare(a.clone(), comparison, b.clone()))
                .collect::<Result<Vec<_>>>()
        };
        let test = match comparison {
            _ if left.len() == 1 => each(comparison)?.pop(),
            Comparison::Equal => all_of(each(comparison)?),
            Comparison::NotEqual => any_of(each(comparison)?),
            _ => {
                let is_less = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
                let decided = each(if is_less { Comparison::Less } else { Comparison::Greater })?;
                let earlier = decided.into_iter().zip(each(Comparison::Equal)?).rev().skip(1);
                each(comparison)?
                    .pop()
                    .map(|last| earlier.fold(last, |rest, (decided, tied)| decided.or(tied.and(rest))))
            }
        };
        Ok(test.unwrap_or(lit(true)))
    }

    pub(super) fn not_distinct(&mut self, left: &Sql, right: &Sql) -> Result<Typed> {
        let mut rows = self.operands(&[left, right])?.into_iter();
        let pairs = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
        let tests = pairs.map(|(left, right)| self.same_value(left, right)).collect::<Result<Vec<_>>>()?;
        Ok(Typed::boolean(all_of(tests).unwrap_or(lit(true))))
    }

    /// `left IS NOT DISTINCT FROM right`
    pub(crate) fn same_value(&mut self, left: Typed, right: Typed) -> Result<Expr> {
        let [left, right] = self.pair_of_keys(left, right, Use::Equality)?;
        Ok(self.executor.fold(binary_expr(left.0, Operator::IsNotDistinctFrom, right.0)))
    }

    /// A row is NULL if all its fields are, and NOT NULL if none is.
    pub(super) fn null_test(&mut self, operand: &Sql, test: fn(Expr) -> Expr) -> Result<Typed> {
        let mut values = self.operand(operand)?;
        if let ([row], None) = (&values[..], row_fields(operand))
            && row.data_type.as_row().is_some()
        {
            values = self.fields(row);
        }
        let tests = values.into_iter().map(|value| self.executor.fold(test(value.expr)));
        Ok(Typed::boolean(all_of(tests).unwrap_or(lit(true))))
    }

    pub(super) fn between(&mut self, value: &Sql, low: &Sql, high: &Sql) -> Result<Typed> {
        if let Some(low) = levee_sql::marked("SYMMETRIC", low) {
            return self.expressions([value, low, high]).and_then(|values| self.call("_between_either_way", values));
        }
        let rows = self.operands(&[value, low, high])?;
        self.ask_for_all(&rows);
        self.once(rows[0].clone(), |binder, value| {
            let above = binder.compare_rows(&value, Comparison::GreaterOrEqual, &rows[1])?;
            let below = binder.compare_rows(&value, Comparison::LessOrEqual, &rows[2])?;
            Ok(Typed::boolean(binder.executor.fold(above.and(below))))
        })
    }

    pub(super) fn in_list(&mut self, value: &Sql, items: &[Sql]) -> Result<Typed> {
        // The parser takes `x IN ((SELECT …))` for a list of one.
        if let [Sql::Subquery(query)] = items {
            return self.in_subquery(value, query);
        }
        let mut rows = self.operands(&[value].into_iter().chain(items).collect::<Vec<_>>())?;
        self.ask_for_all(&rows);
        let value = rows.remove(0);
        if value.len() == 1 && rows.iter().all(|row| row[0].constant().is_some()) {
            return self.among_constants(value.into_iter().chain(rows.into_iter().flatten()).collect());
        }
        self.once(value, |binder, value| {
            let tests = rows.iter().map(|row| binder.compare_rows(&value, Comparison::Equal, row));
            Ok(Typed::boolean(any_of(tests.collect::<Result<Vec<_>>>()?).unwrap_or(lit(false))))
        })
    }

    /// A parameter that is compared with several values is asked for in a type that holds them all.
    fn ask_for_all(&mut self, rows: &[Vec<Typed>]) {
        if let [Typed { origin: Origin::Parameter(index), .. }] = &rows[0][..]
            && let Ok(common) = self.common(rows.iter().flatten(), Text::Yields)
            && !matches!(common, DataType::Reg(_))
        {
            self.parameters.infer(*index, &common);
        }
    }

    /// Whether the first value is among the others. DataFusion hashes them, and skips files by them.
    fn among_constants(&mut self, values: Vec<Typed>) -> Result<Typed> {
        let mut keys = self.keys(values, Use::Equality)?.0;
        let key = keys.remove(0);
        let test = match keys.len() {
            0 | 1 => keys.pop().map_or(lit(false), |only| key.eq(only)),
            _ => key.in_list(keys, false),
        };
        Ok(Typed::boolean(self.executor.fold(test)))
    }

    /// `x > ALL (…)` is `NOT (x <= ANY (…))`.
    pub(super) fn quantified(
        &mut self,
        left: &Sql,
        operator: &BinaryOperator,
        quantifier: Quantifier,
        right: &Sql,
    ) -> Result<Typed> {
        if let Some(test) = Matching::of(operator).filter(|_| !matches!(right, Sql::Subquery(_))) {
            return self.matches_several(left, test, quantifier, vec![right]);
        }
        let unsupported = || error!(Unsupported, "Levee does not support {operator} with ANY or ALL.");
        let written = comparison(operator).ok_or_else(unsupported)?;
        let is_all = quantifier == Quantifier::All;
        let comparison = if is_all { written.negated() } else { written };
        let test = match right {
            Sql::Subquery(query) => self.any_row(left, comparison, query)?,
            _ => {
                let (value, array) = (self.expression(left)?, self.expression(right)?);
                self.any_element(value, comparison, array)?
            }
        };
        Ok(self.negated(test, is_all))
    }

    /// A parameter or a string becomes an array of the value's type.
    pub(crate) fn any_element(&mut self, value: Typed, comparison: Comparison, array: Typed) -> Result<Typed> {
        let own = match &value.data_type {
            DataType::Reg(_) | DataType::Oid => DataType::Oid,
            DataType::Void => DataType::String,
            DataType::Decimal(..) => DataType::Decimal(DataType::MAX_PRECISION, 18),
            other if other.is_text() => DataType::String,
            other => other.clone(),
        };
        // Written against a CHAR, the items are CHARs too, whose padding does not count.
        let is_written_for_char = array.is_untyped_text() && matches!(value.data_type, DataType::Char(_));
        let array = if array.is_untyped() || array.data_type.is_text() {
            self.cast(array, &DataType::array(own))?
        } else {
            array
        };
        let Some(element) = array.data_type.element().cloned() else {
            refuse!(TypeMismatch, "ANY and ALL take an array or a subquery, not {}.", array.data_type)
        };
        if let (Comparison::Equal, Some(ScalarValue::List(list))) = (comparison, array.constant())
            && list.is_valid(0)
        {
            let items = list.value(0);
            let item = |at| Ok(Typed::new(lit(ScalarValue::try_from_array(&items, at).classified()?), element.clone()));
            let mut items = (0..items.len()).map(item).collect::<Result<Vec<_>>>()?;
            if is_written_for_char {
                items.iter_mut().for_each(|item| item.origin = Origin::Text);
            }
            let is_empty = items.is_empty();
            let values =
                [value].into_iter().chain(items).chain(is_empty.then(|| self.null(&element)).transpose()?).collect();
            return self.among_constants(values).map(|test| if is_empty { Typed::boolean(lit(false)) } else { test });
        }
        let common = match self.common([&value, &Typed::new(array.expr.clone(), element)], Text::Yields)? {
            DataType::Reg(_) => DataType::Oid,
            DataType::Void => DataType::Boolean,
            common => common,
        };
        let (value, array) = (self.cast(value, &common)?, self.cast(array, &DataType::array(common.clone()))?);
        let keys = if common.element().is_some() {
            [value, array]
        } else {
            [self.key(value, Use::of(comparison))?, self.key(array, Use::of(comparison))?]
        };
        Ok(self.apply(Operation::Any(comparison), keys, DataType::Boolean))
    }
}
