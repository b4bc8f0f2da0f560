//! From each kind of expression to the code that binds it.

use datafusion::logical_expr::Expr;
use levee_error::{Result, refuse};
use levee_query::functions::Quantifier;
use levee_schema::{DataType, fold};
use levee_sql::tree::{
    self, Array, CastKind, DateTimeField, Expr as Sql, ObjectName, TimezoneInfo, TrimWhereField, TypedString,
};

use super::column::dotted_name;
use super::matching::Matching;
use crate::binder::{Binder, located, refuse_any};
use crate::typed::Typed;

/// Text sorts by its bytes, which is what all of these mean.
const COLLATIONS: [&str; 4] = ["default", "c", "posix", "ucs_basic"];

impl Binder<'_> {
    /// Binds an expression in the innermost scope. An error gets the position of the smallest part that is at fault.
    pub(crate) fn expression(&mut self, written: &Sql) -> Result<Typed> {
        self.step()?;
        located(self.dispatch(written), written)
    }

    pub(crate) fn expressions<'e>(&mut self, written: impl IntoIterator<Item = &'e Sql>) -> Result<Vec<Typed>> {
        written.into_iter().map(|expression| self.expression(expression)).collect()
    }

    /// Binds an expression that must be boolean.
    pub(crate) fn condition(&mut self, written: &Sql) -> Result<Expr> {
        let value = self.expression(written)?;
        if value.data_type != DataType::Boolean && !value.is_untyped() {
            return located(
                Err(levee_error::error!(
                    TypeMismatch,
                    "The condition {written} is {}, and not boolean.",
                    value.data_type
                )),
                written,
            );
        }
        located(self.cast(value, &DataType::Boolean), written).map(|value| value.expr)
    }

    fn dispatch(&mut self, written: &Sql) -> Result<Typed> {
        let truth = |binder: &mut Self, operand, test: fn(Expr) -> Expr| {
            binder.condition(operand).map(|operand| Typed::boolean(binder.executor.fold(test(operand))))
        };
        match written {
            Sql::Identifier(name) => self.named_value(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(names) => self.named_value(names),
            Sql::JsonAccess { value, path } => self.variant_path(value, &path.path),
            Sql::CompoundFieldAccess { root, access_chain } => self.access_chain(root, access_chain),
            Sql::Nested(inner) => self.expression(inner),
            Sql::Value(literal) => self.literal(&literal.value),
            Sql::Interval(interval) => self.interval(interval),
            Sql::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                let text = self.literal(&value.value)?;
                self.written_cast(text, data_type, false)
            }
            Sql::Cast { kind, expr, data_type, array, format } => {
                refuse_any([(format.is_some(), "FORMAT in a cast")])?;
                let listed = array.then(|| {
                    tree::DataType::Array(tree::ArrayElemTypeDef::SquareBracket(data_type.clone().into(), None))
                });
                let value = match (&**expr, data_type) {
                    // As in Postgres, the elements are read as that type from the start.
                    (
                        Sql::Array(Array { elem, .. }),
                        tree::DataType::Array(tree::ArrayElemTypeDef::SquareBracket(to, _)),
                    ) if self.lexical.dialect.casts_as_postgres
                        && elem.iter().all(|item| matches!(item, Sql::Value(_))) =>
                    {
                        let cast = |item| self.expression(item).and_then(|item| self.written_cast(item, to, false));
                        elem.iter().map(cast).collect::<Result<_>>().and_then(|items| self.call("array", items))?
                    }
                    _ => self.expression(expr)?,
                };
                self.written_cast(
                    value,
                    listed.as_ref().unwrap_or(data_type),
                    matches!(kind, CastKind::TryCast | CastKind::SafeCast),
                )
            }
            Sql::Collate { expr, collation } => check_collation(collation).and_then(|()| self.expression(expr)),

            Sql::BinaryOp { left, op, right } => self.binary(left, op, right),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr),
            Sql::IsTrue(operand) => truth(self, operand, Expr::is_true),
            Sql::IsNotTrue(operand) => truth(self, operand, Expr::is_not_true),
            Sql::IsFalse(operand) => truth(self, operand, Expr::is_false),
            Sql::IsNotFalse(operand) => truth(self, operand, Expr::is_not_false),
            Sql::IsUnknown(operand) => truth(self, operand, Expr::is_null),
            Sql::IsNotUnknown(operand) => truth(self, operand, Expr::is_not_null),
            Sql::IsNull(operand) => self.null_test(operand, Expr::is_null),
            Sql::IsNotNull(operand) => self.null_test(operand, Expr::is_not_null),
            Sql::IsDistinctFrom(left, right) => self.not_distinct(left, right).map(|test| self.negated(test, true)),
            Sql::IsNotDistinctFrom(left, right) => self.not_distinct(left, right),
            Sql::Between { expr, negated, low, high } => {
                self.between(expr, low, high).map(|test| self.negated(test, *negated))
            }
            Sql::InList { expr, list, negated } => self.in_list(expr, list).map(|test| self.negated(test, *negated)),
            Sql::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, Quantifier::Any, right)
            }
            Sql::AllOp { left, compare_op, right } => self.quantified(left, compare_op, Quantifier::All, right),
            Sql::Like { negated, any, expr, pattern, escape_char }
            | Sql::ILike { negated, any, expr, pattern, escape_char } => {
                let test = (
                    if matches!(written, Sql::Like { .. }) { Matching::Like } else { Matching::LikeAnyCase },
                    *negated,
                );
                let escape = escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                refuse_any([(*any && escape.is_some(), "ESCAPE after LIKE ANY")])?;
                match &**pattern {
                    Sql::Tuple(all) if *any => self.matches_several(expr, test, Quantifier::Any, all.iter().collect()),
                    _ if *any => self.matches_several(expr, test, Quantifier::Any, vec![pattern]),
                    _ => self.matches(expr, test, pattern, escape),
                }
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                self.matches(expr, (Matching::Similar, *negated), pattern, escape)
            }
            Sql::RLike { negated, expr, pattern, regexp: _ } => {
                self.matches(expr, (Matching::RLike, *negated), pattern, None)
            }
            Sql::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }

            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::Exists { subquery, negated } => self.exists(subquery).map(|test| self.negated(test, *negated)),
            Sql::InSubquery { expr, subquery, negated } => {
                self.in_subquery(expr, subquery).map(|test| self.negated(test, *negated))
            }

            Sql::Function(function) if let Some(names) = dotted_name(function).filter(|names| names.len() > 1) => {
                self.named_value(&names)
            }
            Sql::Function(function) => self.function(function),
            Sql::Tuple(fields) => self.call_written("row", fields),
            Sql::Array(Array { elem, named: _ }) => self.call_written("array", elem),
            Sql::Struct { values, fields } => {
                refuse_any([(!fields.is_empty(), "STRUCT<…>(…); cast the struct instead")])?;
                self.struct_of(values)
            }
            Sql::AtTimeZone { timestamp, time_zone } => self.at_time_zone(timestamp, time_zone),
            Sql::Extract { field, syntax: _, expr } => {
                let unit = if let DateTimeField::Custom(name) = field { name.value.clone() } else { field.to_string() };
                let value = self.expression(expr)?;
                if self.lexical.dialect.has_databricks_functions && ["dow", "dayofweek"].contains(&fold(&unit).as_str())
                {
                    return self.call("dayofweek", vec![value]);
                }
                self.call("extract", vec![Typed::text(unit.trim_matches('\'')), value])
            }
            Sql::Position { expr, r#in } => self.call_written("position", [&**expr, r#in]),
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.call_written(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
            ),
            Sql::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let mut arguments = self.expressions([&**expr].into_iter().chain(substring_from.as_deref()))?;
                arguments.extend(substring_from.is_none().then(|| Typed::int(1)));
                arguments.extend(self.expressions(substring_for.as_deref())?);
                self.call("substring", arguments)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    None | Some(TrimWhereField::Both) => "btrim",
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                };
                let mut arguments: Vec<_> =
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()).collect();
                // Databricks's functions take the characters first, but for `btrim`.
                if self.lexical.dialect.has_databricks_functions && (name != "btrim" || trim_characters.is_some()) {
                    arguments.reverse();
                }
                self.call_written(name, arguments)
            }

            Sql::GroupingSets(_) | Sql::Cube(_) | Sql::Rollup(_) => {
                refuse!(Syntax, "{written} stands only in GROUP BY.")
            }
            Sql::Wildcard(_) | Sql::QualifiedWildcard(..) | Sql::Named { .. } => {
                refuse!(Syntax, "{written} is not a value.")
            }
            Sql::IsNormalized { .. }
            | Sql::Ceil { .. }
            | Sql::Floor { .. }
            | Sql::InUnnest { .. }
            | Sql::Convert { .. }
            | Sql::Prefixed { .. }
            | Sql::Dictionary(_)
            | Sql::Map(_)
            | Sql::MatchAgainst { .. }
            | Sql::OuterJoin(_)
            | Sql::Prior(_)
            | Sql::Lambda(_)
            | Sql::MemberOf(_) => refuse!(Unsupported, "Levee does not support the expression {written}."),
        }
    }

    fn call_written<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e Sql>) -> Result<Typed> {
        let arguments = self.expressions(arguments)?;
        self.call(name, arguments)
    }

    pub(crate) fn negated(&self, test: Typed, negated: bool) -> Typed {
        if negated { Typed::boolean(self.executor.fold(!test.expr)) } else { test }
    }

    /// Only Postgres has this form, and there `TIMESTAMP '2026-01-31 17:45'` is a wall clock. So it is here.
    fn at_time_zone(&mut self, moment: &Sql, zone: &Sql) -> Result<Typed> {
        let bare = |data_type: &tree::DataType| matches!(data_type, tree::DataType::Timestamp(_, TimezoneInfo::None));
        let text = match moment {
            Sql::TypedString(TypedString { data_type, value, .. }) if bare(data_type) => {
                value.value.clone().into_string()
            }
            Sql::Cast { expr, data_type, .. }
                if let Sql::Value(value) = &**expr
                    && bare(data_type) =>
            {
                value.value.clone().into_string()
            }
            _ => None,
        };
        let moment =
            match text.filter(|text| levee_values::parse_moment(text.trim()).is_some_and(|(_, zone)| zone.is_none())) {
                Some(text) => self.cast(Typed::text(&text), &DataType::TimestampNtz)?,
                None => self.expression(moment)?,
            };
        let zone = self.expression(zone)?;
        self.call("timezone", vec![zone, moment])
    }
}

fn check_collation(collation: &ObjectName) -> Result<()> {
    let name = collation.0.last().and_then(|part| part.as_ident()).map(|name| fold(&name.value));
    if !COLLATIONS.contains(&name.unwrap_or_default().as_str()) {
        refuse!(Unsupported, "Levee does not support COLLATE {collation}: text sorts by its bytes.");
    }
    Ok(())
}
