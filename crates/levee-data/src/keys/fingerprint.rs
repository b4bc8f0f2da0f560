//! A row's key as one number, so that keys of every type are sorted and compared alike.
//!
//! A key of one column that fits 64 bits is its own fingerprint. Any other is hashed to 96 bits, under a secret that
//! each process draws. Among a billion keys, the chance that any two agree is then below one in a hundred billion, and
//! such a pair would agree on no other server and after no restart.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use levee_error::Result;
use levee_schema::{DataType, Field};
use levee_values::Arrow;

/// Equal for equal keys. It has 96 bits.
pub type Fingerprint = u128;

/// A fingerprint, and below it the position of its row. Entries sort by the first, and then by the second.
pub(super) type Entry = u128;

pub(super) fn fingerprint_of(entry: Entry) -> Fingerprint {
    entry >> u32::BITS
}

pub(super) fn position_of(entry: Entry) -> u32 {
    entry as u32
}

/// A column's values in a form in which those that SQL calls equal are the same, whatever their width.
pub(super) fn comparable(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Char(_) => {
            let unpadded = values.as_string::<i32>().iter().map(|text| Some(text?.trim_end_matches(' ')));
            Arc::new(unpadded.collect::<StringArray>())
        }
        DataType::Float | DataType::Double => {
            let bits = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits().cast_signed();
            let wide = cast(values, &ArrowType::Float64).or_internal()?;
            Arc::new(wide.as_primitive::<Float64Type>().unary::<_, Int64Type>(bits))
        }
        DataType::Decimal(_, scale) => {
            cast(values, &ArrowType::Decimal128(DataType::MAX_PRECISION, scale.cast_signed())).or_internal()?
        }
        _ if matches!(values.data_type(), ArrowType::Utf8 | ArrowType::Binary) => values.clone(),
        _ => cast(values, &ArrowType::Int64).or_internal()?,
    })
}

/// Calls `each` with the number and the fingerprint of every row that has no NULL in these values of `columns`.
fn for_each(values: &[ArrayRef], columns: &[Field], mut each: impl FnMut(usize, Fingerprint)) -> Result<()> {
    static SECRETS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
    let values = values.iter().zip(columns).map(|(values, column)| comparable(values, &column.data_type));
    let values = values.collect::<Result<Vec<_>>>()?;
    let nulls = values.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
    let rows =
        (0..values.first().map_or(0, Array::len)).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
    if let [only] = &values[..]
        && let Some(numbers) = only.as_primitive_opt::<Int64Type>()
    {
        rows.for_each(|row| each(row, numbers.value(row).abs_diff(i64::MIN).into()));
        return Ok(());
    }
    let converter = RowConverter::new(values.iter().map(|column| SortField::new(column.data_type().clone())).collect());
    let encoded = converter.and_then(|converter| converter.convert_columns(&values)).or_internal()?;
    for row in rows {
        let [high, low] = SECRETS.each_ref().map(|secret| u128::from(secret.hash_one(encoded.row(row).data())));
        each(row, (high << 64 | low) >> u32::BITS);
    }
    Ok(())
}

/// Each row's fingerprint, from its values of `columns`. A key with a NULL in it has none.
pub fn fingerprints(values: &[ArrayRef], columns: &[Field]) -> Result<Vec<Option<Fingerprint>>> {
    let mut found = vec![None; values.first().map_or(0, Array::len)];
    for_each(values, columns, |row, fingerprint| found[row] = Some(fingerprint)).map(|()| found)
}

/// Adds the entries of some rows, which lie at the positions that `position` gives.
pub(super) fn add_entries(
    entries: &mut Vec<Entry>,
    (values, columns): (&[ArrayRef], &[Field]),
    position: impl Fn(usize) -> u32,
) -> Result<()> {
    for_each(values, columns, |row, fingerprint| entries.push(fingerprint << u32::BITS | u128::from(position(row))))
}
