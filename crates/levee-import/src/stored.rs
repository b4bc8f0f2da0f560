//! The columns of a Parquet or Avro file, which declares their types.
//!
//! Each is first read as the nearest type of Levee's, which holds its values unchanged. What Levee has no type for is
//! text: a UUID, a time, an interval, a decimal of over 38 digits. Only then is it brought to the type that is wanted.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{
    DataType as ArrowType, Decimal256Type, Field as ArrowField, Fields, Time64NanosecondType, TimeUnit,
    TimestampNanosecondType,
};
use levee_data::is_uuid;
use levee_error::{Result, refuse};
use levee_schema::{ColumnPath, DataType, Field, Shape, find_by_any_name, repeated};
use levee_values::{Leaf, arrow_type, column_type, read_as, reshape, time_text};
use uuid::Uuid;

use crate::Decoded;
use crate::decoded::Originals;
use crate::trace::struct_of;
use crate::typed::Converter;

/// Some of a file's columns.
#[derive(Clone)]
pub(crate) struct Picked {
    /// Their positions in the file, in order.
    pub positions: Vec<usize>,
    /// Their own types, in which a decimal may be too wide.
    pub columns: Vec<Field>,
}

impl Picked {
    /// The columns whose names it `wants`. Fails if one has a type that Levee lacks.
    pub(crate) fn of(stored: &Fields, wants: impl Fn(&str) -> bool) -> Result<Self> {
        let positions: Vec<_> = (0..stored.len()).filter(|position| wants(stored[*position].name())).collect();
        let own =
            |position: &usize| own_field(&stored[*position]).map_err(|bad| bad.in_column(stored[*position].name()));
        let columns = positions.iter().map(own).collect::<Result<Vec<_>>>()?;
        let structs = Field::walk(&columns).into_iter().map(|(_, field)| field.data_type.parts());
        if let Some(name) = structs.chain([&columns[..]]).find_map(|siblings| repeated(Field::names(siblings))) {
            refuse!(DuplicateColumns, "The name `{name}` is used twice; names do not differ by case alone.");
        }
        Ok(Self { positions, columns })
    }

    /// The `wanted` columns of a batch of the picked ones. `calendar` reads them if their dates are not Gregorian.
    pub(crate) fn decode(
        &self,
        (batch, positions): (&RecordBatch, Vec<u64>),
        calendar: Option<Leaf>,
        converter: Converter<'_>,
        wanted: &[Field],
    ) -> Result<Decoded> {
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for (column, stored) in self.columns.iter().zip(batch.columns()) {
            let goes_to = find_by_any_name(wanted, &column.name).map(|position| &wanted[position].data_type);
            let own = match (stored.data_type(), goes_to) {
                (ArrowType::FixedSizeBinary(_), Some(DataType::Binary)) => DataType::Binary,
                _ => readable(&column.data_type),
            };
            let arrow = arrow_type(&own, &converter.spelling.zone);
            let read = reshape(stored, &by_position(&own), &arrow, calendar.unwrap_or(read_leaf));
            values.push(read.map_err(|bad| bad.in_column(&column.name))?);
            fields.push(Field::new(&column.name, own));
        }
        let rows = positions.len();
        let (mut columns, others) = converter.by_name((&fields, &values), wanted, &ColumnPath::default(), rows)?;
        for (column, stored) in self.columns.iter().zip(batch.columns()) {
            let nanos = stored.as_primitive_opt::<TimestampNanosecondType>();
            if let Some((nanos, position)) = nanos.zip(find_by_any_name(wanted, &column.name)) {
                let finer = nanos.iter().enumerate().filter(|(_, nanos)| nanos.is_some_and(|nanos| nanos % 1000 != 0));
                columns[position].rounded = finer.map(|(row, _)| row).collect();
            }
        }
        let originals =
            Originals::Stored(struct_of(fields.into_iter().map(|field| field.name).zip(values).collect(), rows)?);
        Ok(Decoded { lines: positions, columns, others, malformed: BTreeMap::new(), originals })
    }
}

fn own_field(stored: &ArrowField) -> Result<Field> {
    use ArrowType::*;
    let data_type = match stored.data_type() {
        _ if is_uuid(stored) => DataType::String,
        Time32(_) | Time64(_) | Interval(_) | Duration(_) => DataType::String,
        Union(..) => refuse!(Unsupported, "No type of Levee's holds a union of several types."),
        UInt64 => DataType::Decimal(20, 0),
        Decimal256(precision, scale) if *precision > DataType::MAX_PRECISION => {
            DataType::Decimal(*precision, scale.max(&0).unsigned_abs())
        }
        Struct(fields) => DataType::Struct(fields.iter().map(|field| own_field(field)).collect::<Result<_>>()?),
        List(item) | LargeList(item) | FixedSizeList(item, _) => DataType::array(own_field(item)?.data_type),
        Map(entry, _) if let [key, value] = own_field(entry)?.data_type.parts() => {
            DataType::map(key.data_type.clone(), value.data_type.clone())
        }
        other => column_type(other)?.plain(),
    };
    Ok(Field::new(stored.name(), data_type))
}

/// The same type with STRING for each decimal that is too wide.
fn readable(own: &DataType) -> DataType {
    let is_wide = matches!(own, DataType::Decimal(precision, _) if *precision > DataType::MAX_PRECISION);
    let mut readable = if is_wide { DataType::String } else { own.clone() };
    readable.parts_mut().iter_mut().for_each(|part| part.data_type = self::readable(&part.data_type));
    readable
}

fn by_position(own: &DataType) -> Shape {
    let parts = own.parts().iter().enumerate().map(|(position, part)| Some((position, by_position(&part.data_type))));
    if own.is_nested() { Shape::Parts(parts.collect()) } else { Shape::Cast }
}

fn read_leaf(values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    let texts: StringArray = match (values.data_type(), to) {
        (ArrowType::FixedSizeBinary(16), ArrowType::Utf8) => {
            values.as_fixed_size_binary().iter().map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string())).collect()
        }
        (ArrowType::Time64(TimeUnit::Nanosecond), ArrowType::Utf8) => {
            let text = |nanos: u64| {
                let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
                without_last_zeros(&format!("{}.{fraction:09}", time_text(seconds * 1_000_000)))
            };
            values
                .as_primitive::<Time64NanosecondType>()
                .iter()
                .map(|nanos| Some(text(nanos?.unsigned_abs())))
                .collect()
        }
        (ArrowType::Decimal256(_, scale), ArrowType::Utf8) => {
            let wide = values.as_primitive::<Decimal256Type>();
            let text = |row: usize| match wide.value_as_string(row) {
                digits if *scale > 0 => without_last_zeros(&digits),
                digits => digits,
            };
            wide.iter().enumerate().map(|(row, value)| value.map(|_| text(row))).collect()
        }
        _ => return read_as(values, to),
    };
    Ok(Arc::new(texts))
}

/// For a number that has a point.
fn without_last_zeros(digits: &str) -> String {
    digits.trim_end_matches('0').trim_end_matches('.').to_owned()
}
