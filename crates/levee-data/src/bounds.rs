//! What files' statistics prove about a column, under the column's present type.
//!
//! A bound may be loose but never wrong, whoever wrote it and whatever type the column had then. A loose bound costs a
//! file that is read in vain, while a wrong one loses rows. For example, writers cut timestamps to milliseconds, so a
//! recorded maximum of `12:00:00.123` becomes `12:00:00.123999`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, StringArray, UInt64Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::TimestampMicrosecondType;
use levee_delta::DataFile;
use levee_schema::{DataType, Field};
use levee_values::{Zone, arrow_type, cast, parse_decimal, read_as};

/// The significant digits that survive a writer that passes decimals through a double.
const DOUBLE_DIGITS: u8 = 15;

/// One end of a column's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// No value is less than the bound.
    Min,
    /// No value is greater than the bound.
    Max,
}

fn texts<'a>(files: &'a [Arc<DataFile>], section: &str, path: &[Field]) -> impl Iterator<Item = Option<Cow<'a, str>>> {
    let key: Vec<_> = [section].into_iter().chain(path.iter().map(Field::physical_name)).map(str::to_owned).collect();
    files.iter().map(move |file| file.statistic(&key))
}

/// For each file, how many rows are NULL at a path of struct fields, or NULL if that is not known.
pub fn null_counts(files: &[Arc<DataFile>], path: &[Field]) -> UInt64Array {
    texts(files, "nullCount", path).map(|text| text?.parse().ok()).collect()
}

/// For each file, a bound on the values at a path of struct fields, or NULL if none is known.
///
/// Returns nothing for a type that has no bounds, such as BINARY or a nested one.
pub fn bounds(files: &[Arc<DataFile>], path: &[Field], side: Side, zone: &Zone) -> Option<ArrayRef> {
    let data_type = &path.last()?.data_type;
    let texts = texts(files, if side == Side::Min { "minValues" } else { "maxValues" }, path);
    let to = arrow_type(data_type, zone);
    match data_type {
        DataType::Double => Some(Arc::new(texts.map(|text| double(&text?, side)).collect::<Float64Array>())),
        &DataType::Decimal(precision, scale) => {
            let bound = |text: Option<Cow<'_, str>>| {
                let value = parse_decimal(&text?, precision, scale.cast_signed())?;
                let slack = value.abs() / 10_i128.pow(DOUBLE_DIGITS.into());
                Some(if side == Side::Min { value - slack } else { value + slack })
            };
            Some(Arc::new(texts.map(bound).collect::<Decimal128Array>().with_data_type(to)))
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            // Writers cut timestamps to milliseconds.
            let slack = if side == Side::Min { 0 } else { 999 };
            let cut = parse(texts.collect(), data_type)?;
            let loose =
                cut.as_primitive::<TimestampMicrosecondType>().unary::<_, TimestampMicrosecondType>(|t| t + slack);
            read_as(&(Arc::new(loose) as ArrayRef), &to).ok()
        }
        DataType::Binary | DataType::Void => None,
        // Their texts order otherwise than they do.
        DataType::Time | DataType::Interval | DataType::Json | DataType::Jsonb | DataType::Variant => None,
        nested if nested.is_nested() => None,
        _ => parse(texts.collect(), data_type),
    }
}

/// The column may have been a FLOAT when this was written, and the FLOAT 0.3 is not the DOUBLE 0.3.
fn double(text: &str, side: Side) -> Option<f64> {
    let wide = text.parse::<f64>().ok()?;
    let narrow = f64::from(text.parse::<f32>().ok()?);
    Some(if side == Side::Min { wide.min(narrow) } else { wide.max(narrow) }).filter(|bound| !bound.is_nan())
}

/// A bound that does not parse is unknown, and costs only its own file's skipping.
fn parse(texts: StringArray, data_type: &DataType) -> Option<ArrayRef> {
    let (texts, to): (ArrayRef, _) = (Arc::new(texts), arrow_type(data_type, &Zone::utc()));
    cast(&texts, &to).ok().or_else(|| {
        let one = |row| cast(&texts.slice(row, 1), &to).unwrap_or_else(|_| new_null_array(&to, 1));
        let singles: Vec<_> = (0..texts.len()).map(one).collect();
        concat(&singles.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).ok()
    })
}
