//! The parts of structs, arrays and maps, without the slots that Arrow leaves undefined under a NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute;
use arrow::datatypes::DataType;
use levee_error::{Result, error, refuse};

use crate::Arrow;

pub(crate) fn part_count(nested: &DataType) -> usize {
    match nested {
        DataType::Struct(fields) => fields.len(),
        DataType::Map(..) => 2,
        _ => 1,
    }
}

/// A struct's field, NULL wherever the struct is: Arrow leaves those slots undefined.
pub fn field_of(parent: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let field = parent.as_struct_opt().and_then(|parent| parent.columns().get(index));
    let field = field.ok_or_else(|| error!(NoCast, "A value of type {} has no field {index}.", parent.data_type()))?;
    match parent.nulls() {
        Some(nulls) if nulls.null_count() > 0 && !field.data_type().is_null() => {
            compute::nullif(field, &BooleanArray::new(!nulls.inner(), None)).or_internal()
        }
        _ => Ok(field.clone()),
    }
}

/// The offsets and items of an array or map, without any item that no row holds. A map's items are pairs.
pub fn entries(array: &ArrayRef) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let (offsets, items): (_, ArrayRef) = match array.data_type() {
        DataType::List(_) => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values().clone()),
        DataType::Map(..) => (array.as_map().offsets(), Arc::new(array.as_map().entries().clone())),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            return entries(&compute::cast(array, &DataType::List(item.clone())).or_internal()?);
        }
        other => refuse!(NoCast, "A value of type {other} is not an array or map."),
    };
    let held = || {
        let valid = |row: usize| array.nulls().is_none_or(|nulls: &NullBuffer| nulls.is_valid(row));
        offsets.windows(2).enumerate().map(move |(row, ends)| if valid(row) { ends[0]..ends[1] } else { 0..0 })
    };
    if held().map(|range| range.len()).sum::<usize>() == items.len() {
        return Ok((offsets.clone(), items));
    }
    let kept = UInt64Array::from_iter_values(held().flatten().map(|index| index.unsigned_abs().into()));
    Ok((OffsetBuffer::from_lengths(held().map(|range| range.len())), compute::take(&items, &kept, None).or_internal()?))
}
