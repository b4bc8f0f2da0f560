//! Operators that are written with a sign, and LIKE.

use datafusion::logical_expr::{Expr, Like, Operator, binary_expr};
use levee_error::{Result, error, refuse};
use levee_query::expressions::{all_of, any_of};
use levee_query::functions::{Arithmetic, Operation};
use levee_schema::{DataType, fold};
use levee_sql::tree::{BinaryOperator, Expr as Sql, UnaryOperator, Value, ValueWithSpan};

use super::predicate::comparison;
use crate::binder::Binder;
use crate::typed::Typed;
use crate::types::Text;

/// How text is matched against a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Matching {
    Like,
    LikeAnyCase,
    Regex,
    RegexAnyCase,
    RLike,
}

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
        let matches = |binder: &mut Self, matching, negated| {
            binder.matches(left, matching, right, None).map(|test| binder.negated(test, negated))
        };
        match operator {
            _ if let Some(comparison) = comparison(&operator) => self.comparison(left, comparison, right),
            And | Or => self.connective(left, &operator, right),
            Spaceship => self.not_distinct(left, right),
            PGLikeMatch | PGNotLikeMatch => matches(self, Matching::Like, operator == PGNotLikeMatch),
            PGILikeMatch | PGNotILikeMatch => matches(self, Matching::LikeAnyCase, operator == PGNotILikeMatch),
            PGRegexMatch | PGRegexNotMatch => matches(self, Matching::Regex, operator == PGRegexNotMatch),
            PGRegexIMatch | PGRegexNotIMatch => matches(self, Matching::RegexAnyCase, operator == PGRegexNotIMatch),
            _ => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                self.of_values(left, &operator, right)
            }
        }
    }

    fn of_values(&mut self, left: Typed, operator: &BinaryOperator, right: Typed) -> Result<Typed> {
        use BinaryOperator::*;
        match operator {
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

    /// `->` and `#>`, or `->>` and `#>>`, which give text. A string is read as `json`.
    fn json_part(&mut self, whole: Typed, operator: &BinaryOperator, step: Typed) -> Result<Typed> {
        use BinaryOperator::*;
        let whole = if whole.data_type.is_json() { whole } else { self.cast(whole, &DataType::Json)? };
        let by = match operator {
            HashArrow | HashLongArrow => DataType::array(DataType::String),
            _ if step.data_type.integer_digits().is_some() => DataType::Long,
            _ if step.data_type.is_text() || step.is_untyped() => DataType::String,
            _ => refuse!(TypeMismatch, "The operator {operator} takes a name or a position, not {}.", step.data_type),
        };
        let (result, step) = (whole.data_type.clone(), self.cast(step, &by)?);
        let part = self.apply_named("json_part", [whole, step], result)?;
        if matches!(operator, Arrow | HashArrow) {
            Ok(part)
        } else {
            self.apply_named("json_text", [part], DataType::String)
        }
    }

    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &Sql) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => {
                return self.condition(operand).map(|test| self.negated(Typed::boolean(test), true));
            }
            // The parser reads `-2 ^ 2` as `-(2 ^ 2)`, where Postgres's sign binds first.
            (UnaryOperator::Minus, Sql::BinaryOp { left, op: BinaryOperator::PGExp, right }) => {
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
        if both(|value| value.data_type.is_json() || value.is_untyped()) {
            refuse!(Unsupported, "Levee does not support || on JSON values.");
        }
        let is_binary = left.data_type == DataType::Binary || right.data_type == DataType::Binary;
        let to = if is_binary && both(|value| value.data_type == DataType::Binary || value.is_untyped()) {
            DataType::Binary
        } else {
            DataType::String
        };
        let operands = [self.cast(left, &to)?, self.cast(right, &to)?];
        Ok(self.apply(Operation::Concatenate, operands, to))
    }

    pub(super) fn matches(
        &mut self,
        text: &Sql,
        matching: Matching,
        pattern: &Sql,
        escape: Option<Typed>,
    ) -> Result<Typed> {
        let text = self.expression(text)?;
        // As in Postgres, a pattern sees a CHAR's padding.
        let text = if text.data_type.is_text() { text } else { self.scalar_as_text(text)? };
        let pattern = self.expression(pattern)?;
        let mut pattern = self.scalar_as_text(pattern)?;
        if let Some(escape) = escape {
            pattern = self.apply_named("like_escape", [pattern, escape], DataType::String)?;
        }
        match matching {
            Matching::RLike => self.apply_named("rlike", [text, pattern], DataType::Boolean),
            Matching::Regex => self.apply_named("regexp_like", [text, pattern], DataType::Boolean),
            Matching::RegexAnyCase => {
                self.apply_named("regexp_like", [text, pattern, Typed::text("i")], DataType::Boolean)
            }
            Matching::Like | Matching::LikeAnyCase => {
                let like =
                    Like::new(false, text.expr.into(), pattern.expr.into(), None, matching == Matching::LikeAnyCase);
                Ok(Typed::boolean(self.executor.fold(Expr::Like(like))))
            }
        }
    }

    fn scalar_as_text(&mut self, value: Typed) -> Result<Typed> {
        if value.data_type.is_nested() {
            refuse!(TypeMismatch, "A pattern matches text, not {}.", value.data_type);
        }
        self.cast(value, &DataType::String)
    }
}
