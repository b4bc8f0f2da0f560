//! The type of a number that is written out. `1` is INT, `1.5` is DECIMAL(2,1) and `1.5e0` is DOUBLE.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use levee_error::{Result, error};
use levee_schema::DataType;
use levee_values::parse_decimal;

use crate::typed::{Origin, Typed};

/// The number that a text spells, under the narrowest of INT, BIGINT and DECIMAL, or as a DOUBLE if it has an exponent.
pub(crate) fn number(text: &str) -> Result<Typed> {
    let value = if text.contains(['e', 'E']) {
        text.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| Typed::new(lit(value), DataType::Double))
    } else {
        text.parse().map(Typed::int).or_else(|_| text.parse().map(Typed::long)).ok().or_else(|| decimal(text))
    };
    let value =
        value.ok_or_else(|| error!(CastOverflow, "The number {text} is too large, or has more than 38 digits."))?;
    Ok(Typed { origin: Origin::Number, ..value })
}

fn decimal(text: &str) -> Option<Typed> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let precision = u8::try_from((whole.trim_start_matches(['-', '+', '0']).len() + fraction.len()).max(1)).ok()?;
    let scale = u8::try_from(fraction.len()).ok().filter(|_| precision <= DataType::MAX_PRECISION)?;
    let unscaled = parse_decimal(text, precision, scale.cast_signed())?;
    Some(Typed::new(
        lit(ScalarValue::Decimal128(Some(unscaled), precision, scale.cast_signed())),
        DataType::Decimal(precision, scale),
    ))
}
