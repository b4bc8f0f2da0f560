//! Bringing nested values to another type, part by part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_comparator, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute;
use arrow::datatypes::{DataType, Fields};
use levee_error::{Result, error, refuse};
use levee_schema::{Shape, Source};

use crate::{Arrow, Style, entries, field_of, render};

/// How a whole value is converted: by `cast` on a write, or by `read_as` from a file.
pub type Leaf = fn(&ArrayRef, &DataType) -> Result<ArrayRef>;

/// Builds values of type `to` from `array`. A part with no source is NULL, and a NULL struct stays NULL.
pub fn reshape(array: &ArrayRef, shape: &Shape, to: &DataType, leaf: Leaf) -> Result<ArrayRef> {
    let Shape::Parts(sources) = shape else { return leaf(array, to) };
    let parts = |fields: &Fields, rows: usize, part: &dyn Fn(usize) -> Result<ArrayRef>| {
        let build = |(field, source): (&Arc<arrow::datatypes::Field>, &Source)| match source {
            Some((index, shape)) => reshape(&part(*index)?, shape, field.data_type(), leaf),
            None => Ok(new_null_array(field.data_type(), rows)),
        };
        fields.iter().zip(sources).map(build).collect::<Result<Vec<_>>>()
    };
    let nulls = array.nulls().cloned();
    match to {
        DataType::Struct(fields) => {
            let columns = parts(fields, array.len(), &|index| field_of(array, index))?;
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len()).or_internal()?))
        }
        DataType::List(item) => {
            let (offsets, values) = entries(array)?;
            let items = parts(&Fields::from([item.clone()]), values.len(), &|_| Ok(values.clone()))?.remove(0);
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls).or_internal()?))
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(fields) = entry.data_type() else { refuse!(Internal, "A map has no entries.") };
            let (offsets, pairs) = entries(array)?;
            let columns = parts(fields, pairs.len(), &|index| field_of(&pairs, index))?;
            if pairs.as_struct().column(0).data_type() != columns[0].data_type() {
                check_distinct_keys(&columns[0], &offsets)?;
            }
            let pairs = StructArray::try_new(fields.clone(), columns, None)
                .map_err(|_| error!(NullMapKey, "A map's key cannot be NULL."))?;
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, nulls, false).or_internal()?))
        }
        _ => leaf(array, to),
    }
}

/// Refuses a map that has a key twice. A cast can make two keys one, as it does `'1'` and `'01'`.
pub fn check_distinct_keys(keys: &ArrayRef, offsets: &OffsetBuffer<i32>) -> Result<()> {
    let compare = make_comparator(keys, keys, compute::SortOptions::default()).or_internal()?;
    for ends in offsets.windows(2) {
        let mut order: Vec<_> = (ends[0] as usize..ends[1] as usize).collect();
        order.sort_unstable_by(|a, b| compare(*a, *b));
        if let Some(pair) = order.windows(2).find(|pair| compare(pair[0], pair[1]).is_eq()) {
            refuse!(DuplicateMapKey, "A map has the key {} twice.", render(keys, pair[0], Style::Cast)?);
        }
    }
    Ok(())
}
