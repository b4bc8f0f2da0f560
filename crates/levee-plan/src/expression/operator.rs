//! Operators that are written with a sign.

use datafusion::logical_expr::{Operator, binary_expr};
use levee_error::{Result, error, refuse};
use levee_query::expressions::{all_of, any_of};
use levee_query::functions::{Arithmetic, Operation};
use levee_schema::{DataType, fold};
use levee_sql::tree::{BinaryOperator, Expr as Sql, UnaryOperator, Value, ValueWithSpan};

use super::matching::Matching;
use super::predicate::comparison;
use crate::binder::Binder;
use crate::typed::Typed;
use crate::types::Text;

/// The operator that `OPERATOR(pg_catalog.~)` names, or any other as it is.
pub(crate) fn unqualified(operator: &BinaryOperator) -> Result<BinaryOperator> {
    use BinaryOperator::*;
    let PGCustomBinaryOperator(name) = operator else { return Ok(operator.clone()) };
    let sign = match &name[..] {
        [sign] => sign,
        [schema, sign] if fold(schema) == "pg_catalog" => sign,
        _ => "",
    };
    let arithmetic = [Plus, Minus, Multiply, Divide, Modulo, StringConcat];
    let regexes = [PGRegexMatch, PGRegexIMatch, PGRegexNotMatch, PGRegexNotIMatch];
    let likes = [PGLikeMatch, PGILikeMatch, PGNotLikeMatch, PGNotILikeMatch];
    let mut known = [Eq, NotEq, Lt, LtEq, Gt, GtEq].into_iter().chain(arithmetic).chain(regexes).chain(likes);
    known
        .find(|known| known.to_string() == sign)
        .ok_or_else(|| error!(Unsupported, "Levee does not support OPERATOR({}).", name.join(".")))
}

impl Binder<'_> {
    pub(super) fn binary(&mut self, left: &Sql, operator: &BinaryOperator, right: &Sql) -> Result<Typed> {
        use BinaryOperator::*;
        let operator = unqualified(operator)?;
        match operator {
            _ if let Some(comparison) = comparison(&operator) => self.comparison(left, comparison, right),
            And | Or => self.connective(left, &operator, right),
            Spaceship => self.not_distinct(left, right),
            _ if let Some((matching, negated)) = Matching::of(&operator) => {
                self.matches(left, (matching, negated), right, None)
            }
            Overlaps => self.overlaps(left, right),
            _ => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                self.of_values(left, &operator, right)
            }
        }
    }

    fn of_values(&mut self, left: Typed, operator: &BinaryOperator, right: Typed) -> Result<Typed> {
        use BinaryOperator::*;
        match operator {
            _ if let Some(value) = self.jsonb_operator(&left, operator, &right)? => Ok(value),
            PGExp if self.lexical.dialect.has_spark_strings => self.bitwise(left, Operator::BitwiseXor, right),
            Plus => self.arithmetic(left, Arithmetic::Add, right),
            Minus => self.arithmetic(left, Arithmetic::Subtract, right),
            Multiply => self.arithmetic(left, Arithmetic::Multiply, right),
            Divide => self.divide(left, right),
            MyIntegerDivide => self.divide_whole(left, right),
            Modulo => self.arithmetic(left, Arithmetic::Modulo, right),
            PGExp => self.call("power", vec![left, right]),
            StringConcat => self.concatenate(left, right),
            PGStartsWith => self.call("starts_with", vec![left, right]),
            BitwiseAnd => self.bitwise(left, Operator::BitwiseAnd, right),
            BitwiseOr => self.bitwise(left, Operator::BitwiseOr, right),
            BitwiseXor | PGBitwiseXor => self.bitwise(left, Operator::BitwiseXor, right),
            PGBitwiseShiftLeft => self.bitwise(left, Operator::BitwiseShiftLeft, right),
            PGBitwiseShiftRight => self.bitwise(left, Operator::BitwiseShiftRight, right),
            Arrow | LongArrow | HashArrow | HashLongArrow if left.data_type.is_json() || left.data_type.is_text() => {
                self.json_part(left, operator, right)
            }
            AtArrow | ArrowAt | PGOverlap if left.data_type.element().or(right.data_type.element()).is_some() => {
                match operator {
                    AtArrow => self.call("array_has_all", vec![left, right]),
                    ArrowAt => self.call("array_has_all", vec![right, left]),
                    _ => self.call("array_has_any", vec![left, right]),
                }
            }
            _ => refuse!(
                Unsupported,
                "Levee does not support the operator {operator} on {} and {}.",
                left.data_type,
                right.data_type
            ),
        }
    }

    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &Sql) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not | UnaryOperator::BangNot, _) => {
                return self.condition(operand).map(|test| self.negated(Typed::boolean(test), true));
            }
            // The parser reads `-2 ^ 2` as `-(2 ^ 2)`, where Postgres's sign binds first.
            (UnaryOperator::Minus, Sql::BinaryOp { left, op: BinaryOperator::PGExp, right })
                if !self.lexical.dialect.has_spark_strings =>
            {
                let operands = vec![self.unary(operator, left)?, self.expression(right)?];
                return self.call("power", operands);
            }
            (UnaryOperator::Minus, Sql::Value(ValueWithSpan { value: Value::Number(digits, long), span: _ })) => {
                return self.signed_number("-", digits, *long);
            }
            _ => {}
        }
        let value = self.expression(operand)?;
        match operator {
            UnaryOperator::Minus => self.negate(value),
            UnaryOperator::Plus => {
                self.negate(value.clone()).and_then(|negative| self.cast(value, &negative.data_type))
            }
            UnaryOperator::BitwiseNot => self.call("bitwise_not", vec![value]),
            UnaryOperator::PGAbs => self.call("abs", vec![value]),
            UnaryOperator::PGSquareRoot => self.call("sqrt", vec![value]),
            UnaryOperator::PGCubeRoot => self.call("cbrt", vec![value]),
            other => refuse!(Unsupported, "Levee does not support the operator {other}."),
        }
    }

    /// `(start, end) OVERLAPS (start, end)`, where an end may be an interval from its start.
    fn overlaps(&mut self, left: &Sql, right: &Sql) -> Result<Typed> {
        let mut ends = Vec::new();
        for period in [left, right] {
            let Ok([start, mut end]) = <[Typed; 2]>::try_from(self.operand(period)?) else {
                refuse!(TypeMismatch, "OVERLAPS takes a start and an end on each side.")
            };
            if end.data_type == DataType::Interval {
                end = self.arithmetic(start.clone(), Arithmetic::Add, end)?;
            }
            ends.extend([
                self.call("least", vec![start.clone(), end.clone()])?,
                self.call("_later", vec![start, end])?,
            ]);
        }
        self.call("_overlaps", ends)
    }

    /// A chain of AND or of OR is bound in a loop, and becomes a tree of little depth.
    fn connective(&mut self, mut first: &Sql, operator: &BinaryOperator, last: &Sql) -> Result<Typed> {
        let mut written = vec![last];
        while let Sql::BinaryOp { left, op, right } = first
            && op == operator
        {
            written.push(right);
            first = left;
        }
        let terms = [first]
            .into_iter()
            .chain(written.into_iter().rev())
            .map(|term| self.condition(term))
            .collect::<Result<Vec<_>>>()?;
        let joined = if *operator == BinaryOperator::And { all_of(terms) } else { any_of(terms) };
        Ok(Typed::boolean(self.executor.fold(joined.unwrap_or_default())))
    }

    fn bitwise(&mut self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let common = match self.common([&left, &right], Text::Yields)? {
            DataType::Void => DataType::Int,
            integer if integer.integer_digits().is_some() => integer.plain(),
            other => refuse!(TypeMismatch, "The operator {operator} takes integers, not {other}."),
        };
        let (left, right) = (self.cast(left, &common)?, self.cast(right, &common)?);
        Ok(Typed::new(self.executor.fold(binary_expr(left.expr, operator, right.expr)), common))
    }

    pub(crate) fn concatenate(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let is_array = |value: &Typed| value.data_type.element().is_some();
        let depth =
            |value: &Typed| std::iter::successors(value.data_type.element(), |element| element.element()).count();
        let spells_array = |value: &Typed| {
            value.data_type == DataType::Void
                || value.is_untyped_text() && value.constant_text().is_some_and(|text| text.starts_with('{'))
        };
        if is_array(&left) || is_array(&right) {
            let name = match depth(&left).cmp(&depth(&right)) {
                _ if spells_array(&left) || spells_array(&right) => "array_cat",
                std::cmp::Ordering::Equal => "array_cat",
                std::cmp::Ordering::Greater => "array_append",
                std::cmp::Ordering::Less => "array_prepend",
            };
            return self.call(name, vec![left, right]);
        }
        let both = |test: fn(&Typed) -> bool| test(&left) && test(&right) && !(left.is_untyped() && right.is_untyped());
        let is_binary = left.data_type == DataType::Binary || right.data_type == DataType::Binary;
        let to = if is_binary && both(|value| value.data_type == DataType::Binary || value.is_untyped()) {
            DataType::Binary
        } else {
            DataType::String
        };
        let operands = [self.cast(left, &to)?, self.cast(right, &to)?];
        Ok(self.apply(Operation::Concatenate, operands, to))
    }
}
