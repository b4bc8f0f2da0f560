//! A statement's parameters, as they arrive.

use arrow::array::{ArrayRef, AsArray, StringArray};
use levee_error::Result;
use levee_schema::DataType;
use levee_values::{Zone, arrow_type, from_text};

use super::format::utf8;
use super::{Format, binary_to_text};

/// A bound parameter, as an array of one.
pub fn parameter(
    bytes: Option<&[u8]>,
    format: Format,
    oid: u32,
    data_type: &DataType,
    zone: &Zone,
) -> Result<ArrayRef> {
    let decode =
        |bytes| if format == Format::Binary { binary_to_text(bytes, oid) } else { utf8(bytes).map(str::to_owned) };
    let text = bytes.map(decode).transpose()?;
    let data_type = match (data_type, &text) {
        (DataType::Decimal(..), Some(text)) => exact_decimal(text.trim()).unwrap_or(data_type.clone()),
        _ => data_type.clone(),
    };
    from_text(&StringArray::from(vec![text]), &data_type, zone)
}

/// A value that EXECUTE gives a parameter. It is read from its text, as if the client had sent that.
pub fn argument(value: &ArrayRef, data_type: &DataType, zone: &Zone) -> Result<ArrayRef> {
    if *value.data_type() == arrow_type(data_type, zone) {
        return Ok(value.clone());
    }
    let text = levee_values::cast(value, &arrow::datatypes::DataType::Utf8)?;
    let text = text.as_string::<i32>().iter().next().flatten();
    parameter(text.map(str::as_bytes), Format::Text, 0, data_type, zone)
}

/// The type that holds a number's digits, so that a parameter is rounded no sooner than a literal would be.
fn exact_decimal(text: &str) -> Option<DataType> {
    let (number, exponent) =
        text.split_once(['e', 'E']).map_or(Some((text, 0)), |(number, e)| Some((number, e.parse::<i16>().ok()?)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = |count: usize, shift: i16| u8::try_from((i64::try_from(count).ok()? + i64::from(shift)).max(0)).ok();
    let whole = digits(whole.trim_start_matches(['-', '+', '0']).len(), exponent)?;
    let scale = digits(fraction.len(), exponent.checked_neg()?)
        .unwrap_or(u8::MAX)
        .min(DataType::MAX_PRECISION.checked_sub(whole)?);
    Some(DataType::Decimal((whole + scale).max(1), scale))
}
