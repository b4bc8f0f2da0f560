//! Literals, and the types of numbers: `1` is INT, `1.5` is DECIMAL(2,1) and `1.5e0` is DOUBLE.

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use levee_error::{Result, error};
use levee_query::Planned;
use levee_schema::DataType;
use levee_sql::tree::{Expr, Interval, UnaryOperator, Value, ValueWithSpan, WindowFrameBound, WindowSpec};
use levee_values::parse_decimal;

impl super::Binder {
    /// The value of a literal or a bound parameter, which needs no plan.
    pub(crate) fn literal(&self, expression: &Expr) -> Result<Option<ArrayRef>> {
        let value = match expression {
            Expr::Value(ValueWithSpan { value, .. }) => match value {
                Value::Placeholder(name) => return Ok(self.intrinsics.bound(name)),
                Value::SingleQuotedString(text) => Some(text.as_str().into()),
                Value::Boolean(truth) => Some((*truth).into()),
                Value::Null => Some(ScalarValue::Null),
                _ => number(expression)?,
            },
            _ => number(expression)?,
        };
        value.map(|value| value.to_array().classified()).transpose()
    }
}

/// The value of an expression that is a number, with or without a minus.
pub(super) fn number(expression: &Expr) -> Result<Option<ScalarValue>> {
    let (sign, unsigned) = match expression {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
        other => ("", other),
    };
    let Expr::Value(ValueWithSpan { value: Value::Number(digits, false), .. }) = unsigned else { return Ok(None) };
    let text = format!("{sign}{}", digits.replace('_', ""));
    let value = if text.contains(['e', 'E']) {
        text.parse::<f64>().ok().filter(|value| value.is_finite()).map(ScalarValue::from)
    } else {
        (text.parse::<i32>().map(ScalarValue::from).or(text.parse::<i64>().map(ScalarValue::from)).ok())
            .or_else(|| decimal(&text))
    };
    value.map(Some).ok_or_else(|| error!(CastOverflow, "The number {text} is too large, or has more than 38 digits."))
}

fn decimal(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let precision = u8::try_from((whole.trim_start_matches(['-', '0']).len() + fraction.len()).max(1)).ok()?;
    let scale = i8::try_from(fraction.len()).ok().filter(|_| precision <= DataType::MAX_PRECISION)?;
    Some(ScalarValue::Decimal128(Some(parse_decimal(text, precision, scale)?), precision, scale))
}

/// Leaves a number to DataFusion where it is syntax and not a value, as in `ORDER BY 1`. The mark is that of `1L`.
pub(super) fn keep_as_written(expression: &mut Expr) {
    match expression {
        Expr::Value(ValueWithSpan { value: Value::Number(_, long), .. }) => *long = true,
        Expr::UnaryOp { expr, .. } => keep_as_written(expr),
        _ => {}
    }
}

/// `INTERVAL 7 DAY` is `INTERVAL '7' DAY`.
pub(super) fn as_text(count: &mut Expr) {
    if number(count).is_ok_and(|number| number.is_some()) {
        *count = Expr::value(Value::SingleQuotedString(count.to_string()));
    }
}

/// Turns a frame's distances into intervals without a unit, which DataFusion reads as plain counts.
pub(super) fn keep_frame(window: &mut WindowSpec) {
    let Some(frame) = &mut window.window_frame else { return };
    for bound in frame.end_bound.iter_mut().chain([&mut frame.start_bound]) {
        if let WindowFrameBound::Preceding(Some(distance)) | WindowFrameBound::Following(Some(distance)) = bound
            && matches!(**distance, Expr::Value(ValueWithSpan { value: Value::Number(..), .. }))
        {
            let value = Box::new(std::mem::replace(&mut **distance, Expr::value(Value::Null)));
            let (leading_field, leading_precision, last_field, fractional_seconds_precision) = Default::default();
            let interval =
                Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision };
            **distance = Expr::Interval(interval);
        }
    }
}
