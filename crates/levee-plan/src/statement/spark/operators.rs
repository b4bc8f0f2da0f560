//! The walk over an expression, and the spelling of its operators and subscripts.

use std::ops::ControlFlow;

use levee_error::Result;
use levee_schema::DataType;
use levee_sql::tree::{
    self, AccessExpr, Array, BinaryOperator, Expr as Sql, Subscript, TimezoneInfo, TypedString, UnaryOperator, Value,
    visit_expressions_mut,
};
use levee_sql::{Dialect, cast_type};

use super::calls::{STARTS_WITH, field_spelling};
use super::casts::is_sparks_type;
use super::patterns::pattern_spelling;
use super::template::{arguments, as_count, as_text, call, enclosed, filled, no_spelling};
use crate::binder::Binder;
use crate::expression::unqualified;

impl Binder<'_> {
    /// The expression must bind in the innermost scope. Its value goes to something of the `wanted` type. A part that
    /// `is_sparks` already stays as it is.
    pub(crate) fn spark_spelling(
        &mut self,
        mut whole: Sql,
        wanted: &DataType,
        is_sparks: impl Fn(&Sql) -> bool,
    ) -> Result<Sql> {
        if (wanted.element().is_some() || *wanted == DataType::Binary) && as_text(&whole).is_some() {
            return self.cast_spelling(&whole, wanted, "CAST");
        }
        let outcome = visit_expressions_mut(&mut whole, |part| {
            match if is_sparks(part) { Ok(None) } else { self.part_spelling(part) } {
                Ok(respelled) => {
                    respelled.into_iter().for_each(|respelled| *part = respelled);
                    ControlFlow::Continue(())
                }
                Err(cause) => ControlFlow::Break(cause),
            }
        });
        outcome.break_value().map_or(Ok(()), Err)?;
        Ok(self.rounding_spelling(&whole, wanted)?.unwrap_or(whole))
    }

    pub(super) fn type_of(&mut self, part: &Sql) -> Result<DataType> {
        self.expression(part).map(|value| value.data_type)
    }

    /// Nothing if the part is right as it is. Those inside it are.
    fn part_spelling(&mut self, part: &Sql) -> Result<Option<Sql>> {
        let respelled = match part {
            Sql::BinaryOp { left, op, right } => return self.operator_spelling(part, left, &unqualified(op)?, right),
            Sql::UnaryOp { op: UnaryOperator::PGAbs, expr } => call("abs", &[expr]),
            Sql::UnaryOp { op: UnaryOperator::PGSquareRoot, expr } => call("sqrt", &[expr]),
            Sql::UnaryOp { op: UnaryOperator::PGCubeRoot, expr } => call("cbrt", &[expr]),
            Sql::Function(function) => return self.call_spelling(function),
            Sql::Array(Array { elem, .. }) => call("array", &elem.iter().collect::<Vec<_>>()),
            Sql::Collate { expr, .. } => Ok((**expr).clone()),
            Sql::Value(literal) if let Value::Number(digits, long) = &literal.value => {
                Ok(Sql::value(Value::Number(digits.replace('_', ""), *long)))
            }
            Sql::Cast { kind, expr, data_type, array: false, .. }
                if let Ok(to) = cast_type(data_type, &Dialect::STORED)
                    && let Some(rounded) = self.rounding_spelling(expr, &to)? =>
            {
                self.cast_spelling(&rounded, &to, if *kind == tree::CastKind::Cast { "CAST" } else { "TRY_CAST" })
            }
            Sql::Cast { kind, expr, data_type, array, .. } if *array || !is_sparks_type(data_type) => {
                let to = if *array {
                    DataType::array(cast_type(data_type, &Dialect::STORED)?)
                } else {
                    cast_type(data_type, &Dialect::STORED)?
                };
                self.cast_spelling(expr, &to, if *kind == tree::CastKind::Cast { "CAST" } else { "TRY_CAST" })
            }
            // So that an expression which is respelled again stays as it is.
            Sql::Cast { expr, data_type, .. } if matches!(&**expr, Sql::Cast { data_type: inner, .. } if inner == data_type) => {
                Ok((**expr).clone())
            }
            Sql::RLike { pattern, .. } => return self.check_pattern(pattern).map(|()| None),
            Sql::TypedString(TypedString { data_type, value, .. }) => match data_type {
                tree::DataType::Date
                | tree::DataType::Timestamp(None, TimezoneInfo::None)
                | tree::DataType::TimestampNtz(None) => return Ok(None),
                other => self.cast_spelling(&Sql::Value(value.clone()), &cast_type(other, &Dialect::STORED)?, "CAST"),
            },
            Sql::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => self.membership(left, right, false),
            Sql::AllOp { left, compare_op: BinaryOperator::NotEq, right } => self.membership(left, right, true),
            Sql::AnyOp { .. } | Sql::AllOp { .. } => Err(no_spelling(part)),
            Sql::CompoundFieldAccess { root, access_chain } => self.access_spelling(root, access_chain),
            Sql::AtTimeZone { timestamp, time_zone } if self.type_of(part)? == DataType::TimestampNtz => {
                call("convert_timezone", &[time_zone, timestamp])
            }
            Sql::AtTimeZone { .. } => Err(no_spelling(part)),
            Sql::Extract { field, expr, .. } => return field_spelling(&field.to_string(), expr),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let first = filled("1", &[])?;
                let start = substring_from.as_deref().unwrap_or(&first);
                // They differ where a position is below 1.
                match substring_for.as_deref() {
                    _ if self.type_of(start)?.is_text() => Err(no_spelling(part)),
                    _ if substring_from.is_some() && as_count(start) > Some(0) => return Ok(None),
                    None => filled("SUBSTRING($1, CASE WHEN $2 < 1 THEN 1 ELSE $2 END)", &[expr, start]),
                    Some(length) => filled(
                        "SUBSTRING($1, CASE WHEN $2 < 1 THEN 1 ELSE $2 END, CASE WHEN $2 < 1 THEN greatest($3 + $2 - 1, 0) ELSE $3 END)",
                        &[expr, start, length],
                    ),
                }
            }
            _ => return Ok(None),
        };
        respelled.map(Some)
    }

    fn operator_spelling(
        &mut self,
        whole: &Sql,
        left: &Sql,
        operator: &BinaryOperator,
        right: &Sql,
    ) -> Result<Option<Sql>> {
        use BinaryOperator::*;
        let template = match operator {
            Divide => match self.type_of(whole)? {
                DataType::Long => "$1 DIV $2",
                // A DOUBLE holds such a quotient closely enough, and engines without DIV read this too.
                whole if whole.integer_digits().is_some() => &format!("CAST($1 / $2 AS {whole:#})"),
                _ => return Ok(None),
            },
            Minus if self.type_of(left)? == DataType::Date && self.type_of(whole)? == DataType::Long => {
                "datediff($1, $2)"
            }
            PGExp => "power($1, $2)",
            PGStartsWith => STARTS_WITH,
            PGBitwiseShiftLeft => "shiftleft($1, $2)",
            PGBitwiseShiftRight => "shiftright($1, $2)",
            BitwiseXor | PGBitwiseXor => "(($1 | $2) - ($1 & $2))",
            // Their precedence differs, so their operands get parentheses.
            StringConcat if matches!(left, Sql::BinaryOp { op: StringConcat, .. }) => {
                return Ok(Some(Sql::BinaryOp {
                    left: left.clone().into(),
                    op: StringConcat,
                    right: enclosed(right).into(),
                }));
            }
            StringConcat | BitwiseAnd | BitwiseOr => &format!("$1 {operator} $2"),
            PGLikeMatch => "$1 LIKE $2",
            PGNotLikeMatch => "$1 NOT LIKE $2",
            PGILikeMatch => "$1 ILIKE $2",
            PGNotILikeMatch => "$1 NOT ILIKE $2",
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
                let pattern = pattern_spelling(right, matches!(operator, PGRegexIMatch | PGRegexNotIMatch))?;
                self.check_pattern(&pattern)?;
                let template = if matches!(operator, PGRegexMatch | PGRegexIMatch) {
                    "regexp_like($1, $2)"
                } else {
                    "(NOT regexp_like($1, $2))"
                };
                return filled(template, &[left, &pattern]).map(Some);
            }
            Arrow | LongArrow | HashArrow | HashLongArrow => return Err(no_spelling(operator)),
            PGOverlap => "arrays_overlap(array_compact($1), array_compact($2))",
            ArrowAt => "(size(array_except($1, array_compact($2))) = 0)",
            AtArrow => "(size(array_except($2, array_compact($1))) = 0)",
            _ => {
                return Ok(Some(Sql::BinaryOp {
                    left: left.clone().into(),
                    op: operator.clone(),
                    right: right.clone().into(),
                }));
            }
        };
        filled(template, &[left, right]).map(Some)
    }

    fn access_spelling(&mut self, root: &Sql, chain: &[AccessExpr]) -> Result<Sql> {
        let joined = |root: &Sql, steps: &[AccessExpr]| match steps {
            [] => root.clone(),
            _ => Sql::CompoundFieldAccess { root: root.clone().into(), access_chain: steps.to_vec() },
        };
        let mut root = root.clone();
        let mut steps = Vec::new();
        for step in chain {
            let so_far = joined(&root, &steps);
            match step {
                AccessExpr::Subscript(Subscript::Index { index })
                    if self.type_of(&so_far)?.element().is_some() && as_text(index).is_none() =>
                {
                    let template = if as_count(index) > Some(0) {
                        "try_element_at($1, $2)"
                    } else {
                        "try_element_at($1, nullif($2, 0))"
                    };
                    root = filled(template, &[&so_far, index])?;
                    steps.clear();
                }
                AccessExpr::Subscript(Subscript::Slice { .. }) => return Err(no_spelling(&"a slice")),
                _ => steps.push(step.clone()),
            }
        }
        Ok(joined(&root, &steps))
    }

    /// A pattern that does not compile would otherwise show only at the first row.
    pub(super) fn check_pattern(&mut self, pattern: &Sql) -> Result<()> {
        if as_text(pattern).is_some() {
            let trial = self.expression(&filled("'' RLIKE $1", &[pattern])?)?;
            self.evaluate_now(&trial)?;
        }
        Ok(())
    }

    /// `= ANY (array)`, or its negation `<> ALL (array)`.
    fn membership(&mut self, value: &Sql, array: &Sql, negated: bool) -> Result<Sql> {
        match array {
            Sql::Nested(inner) => self.membership(value, inner, negated),
            Sql::Function(list)
                if list.name.to_string() == "array"
                    && let Some(items) = arguments(list).filter(|items| !items.is_empty()) =>
            {
                Ok(Sql::InList { expr: enclosed(value).into(), list: items.into_iter().cloned().collect(), negated })
            }
            _ if as_text(array).is_some() => {
                let typed = DataType::array(self.type_of(value)?.plain());
                let array = self.cast_spelling(array, &typed, "CAST")?;
                self.membership(value, &array, negated)
            }
            _ => {
                filled(if negated { "(NOT array_contains($1, $2))" } else { "array_contains($1, $2)" }, &[array, value])
            }
        }
    }
}
