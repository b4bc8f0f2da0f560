//! Literals and parameters.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::Arithmetic;
use levee_schema::DataType;
use levee_sql::tree::{DateTimeField, Expr as Sql, Interval, Value};
use levee_values::{Fields, Style, Unit, parse_bytea, parse_interval, render, value_type};

use crate::Parameters;
use crate::binder::{Binder, refuse_any};
use crate::typed::{Origin, Typed};
use crate::types::number;

impl Binder<'_> {
    pub(super) fn literal(&mut self, value: &Value) -> Result<Typed> {
        let text = |text: &str| Typed { origin: Origin::Text, ..Typed::text(text) };
        Ok(match value {
            Value::Number(digits, long) => self.signed_number("", digits, *long)?,
            Value::SingleQuotedString(value)
            | Value::DoubleQuotedString(value)
            | Value::EscapedStringLiteral(value)
            | Value::UnicodeStringLiteral(value)
            | Value::NationalStringLiteral(value) => text(value),
            Value::DollarQuotedString(quoted) => text(&quoted.value),
            Value::HexStringLiteral(digits) => Typed::new(lit(parse_bytea(&format!("\\x{digits}"))?), DataType::Binary),
            Value::Boolean(truth) => Typed::boolean(lit(*truth)),
            Value::Null => Typed::new(lit(ScalarValue::Null), DataType::Void),
            Value::Placeholder(name) => self.parameter(name)?,
            other => refuse!(Unsupported, "Levee does not support the literal {other}."),
        })
    }

    /// The sign is part of the literal, so that the least INT is one. A `long` number has the suffix L.
    pub(super) fn signed_number(&mut self, sign: &str, digits: &str, long: bool) -> Result<Typed> {
        let is_plain = sign.is_empty() && !digits.contains('_');
        let value = if is_plain { number(digits)? } else { number(&format!("{sign}{}", digits.replace('_', "")))? };
        if long && value.data_type == DataType::Int { self.cast(value, &DataType::Long) } else { Ok(value) }
    }

    /// A parameter is bound as the constant that it holds, or as a NULL of its type.
    fn parameter(&self, name: &str) -> Result<Typed> {
        let index = name
            .strip_prefix('$')
            .and_then(|number| number.parse::<usize>().ok()?.checked_sub(1))
            .unwrap_or(usize::MAX);
        if let Some(argument) = self.lexical.arguments.get(index) {
            return Ok(argument.clone());
        }
        let value = match &self.parameters {
            Parameters::Values(values) if let Some(value) = values.get(index) => {
                Typed::new(lit(ScalarValue::try_from_array(value, 0).classified()?), value_type(value.data_type())?)
            }
            Parameters::Types(types) if let Some(declared) = types.get(index) => match declared {
                Some(known) => self.null(known)?,
                None => Typed { origin: Origin::Parameter(index), ..self.null(&DataType::Void)? },
            },
            _ => refuse!(UnboundParameter, "There is no parameter {name}."),
        };
        Ok(if value.data_type == DataType::String { Typed { origin: Origin::TextParameter, ..value } } else { value })
    }

    /// `INTERVAL '1 day'`, `INTERVAL '1-2' YEAR TO MONTH` or `INTERVAL n DAY`.
    pub(super) fn interval(&mut self, interval: &Interval) -> Result<Typed> {
        let Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } = interval;
        let span = self.unrounded_interval(value, [leading_field, last_field])?;
        let places = if *leading_field == Some(DateTimeField::Second) { leading_precision } else { &None };
        refuse_any([(leading_precision != places, "a precision for an interval's first unit")])?;
        self.with_precision(span, fractional_seconds_precision.or(*places))
    }

    /// An interval, a time or a timestamp whose seconds have so many places.
    pub(crate) fn with_precision(&self, value: Typed, places: Option<u64>) -> Result<Typed> {
        let Some(places @ ..6) = places else { return Ok(value) };
        let result = value.data_type.clone();
        self.apply_named("round_seconds", [value, Typed::int(places as i32)], result)
    }

    fn unrounded_interval(
        &mut self,
        value: &Sql,
        [leading_field, last_field]: [&Option<DateTimeField>; 2],
    ) -> Result<Typed> {
        let unit = |field: &DateTimeField| {
            Unit::named(&field.to_string()).ok_or_else(|| error!(InvalidValue, "An interval has no unit {field}."))
        };
        let first = leading_field.as_ref().map(unit).transpose()?;
        let fields =
            Fields { first, last: last_field.as_ref().map(unit).transpose()?.or(first).unwrap_or(Unit::Second) };
        let read = |text: &str| {
            let span = parse_interval(text, fields)
                .ok_or_else(|| error!(CastInvalidInput, "'{text}' is not a value of type interval."))?;
            Result::Ok(Typed::new(lit(ScalarValue::IntervalMonthDayNano(Some(span))), DataType::Interval))
        };
        let count = self.expression(value)?;
        match (&count.origin, count.constant()) {
            // A number keeps its fraction, which Postgres cuts off a string.
            (Origin::Number, _) if first.is_some() && count.data_type.integer_digits().is_none() => {
                self.arithmetic(read("1")?, Arithmetic::Multiply, count)
            }
            (Origin::Text | Origin::Number, Some(written)) => {
                read(&render(&written.to_array().classified()?, 0, Style::Cast)?)
            }
            _ if first.is_none() => self.cast(count, &DataType::Interval),
            _ => self.arithmetic(read("1")?, Arithmetic::Multiply, count),
        }
    }
}
