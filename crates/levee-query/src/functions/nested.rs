//! Building structs, arrays and maps, and reaching into them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, make_comparator, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::{DataType as ArrowType, FieldRef, Int64Type};
use levee_error::{Result, error, refuse};
use levee_values::{Arrow, check_distinct_keys, entries, field_of};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[("map_of_entries", map_of_entries), ("kept", kept)];

pub(super) fn item_of(array: &ArrowType) -> Result<&FieldRef> {
    match array {
        ArrowType::List(item) | ArrowType::Map(item, _) => Ok(item),
        other => refuse!(Internal, "An array or a map was typed as {other}."),
    }
}

/// Arrays of the type `of`.
pub(super) fn list(
    of: &ArrowType,
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(item_of(of)?.clone(), offsets, items, nulls).or_internal()?))
}

pub(super) fn field(parent: &ArrayRef, index: usize, to: &ArrowType) -> Result<ArrayRef> {
    if !matches!(parent.data_type(), ArrowType::List(_)) {
        return field_of(parent, index);
    }
    let (offsets, items) = entries(parent)?;
    list(to, offsets, field(&items, index, item_of(to)?.data_type())?, parent.nulls().cloned())
}

pub(super) fn structs(of: &ArrowType, columns: Vec<ArrayRef>, rows: usize) -> Result<StructArray> {
    let ArrowType::Struct(fields) = of else { refuse!(Internal, "A struct was typed as {of}.") };
    StructArray::try_new_with_length(fields.clone(), columns, None, rows).or_internal()
}

pub(super) fn make_struct(call: &Call<'_>) -> Result<ArrayRef> {
    Ok(Arc::new(structs(call.result, call.arguments.to_vec(), call.rows)?))
}

/// The first row's values of all these arrays, then the second row's, and so on.
fn row_by_row<'a>(arrays: impl Iterator<Item = &'a ArrayRef>, rows: usize, of: &ArrowType) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = arrays.map(AsRef::as_ref).collect();
    let order: Vec<_> = (0..rows).flat_map(|row| (0..arrays.len()).map(move |array| (array, row))).collect();
    if order.is_empty() { Ok(new_empty_array(of)) } else { interleave(&arrays, &order).or_internal() }
}

pub(super) fn make_array(call: &Call<'_>) -> Result<ArrayRef> {
    let items = row_by_row(call.arguments.iter(), call.rows, item_of(call.result)?.data_type())?;
    list(call.result, OffsetBuffer::from_repeated_length(call.arguments.len(), call.rows), items, None)
}

pub(super) fn make_map(call: &Call<'_>) -> Result<ArrayRef> {
    let ArrowType::Struct(pair) = item_of(call.result)?.data_type() else { refuse!(Internal, "A map has no entries.") };
    let side =
        |first: usize| row_by_row(call.arguments.iter().skip(first).step_by(2), call.rows, pair[first].data_type());
    maps(
        call.result,
        OffsetBuffer::from_repeated_length(call.arguments.len() / 2, call.rows),
        [side(0)?, side(1)?],
        None,
    )
}

/// Maps of the type `of`. Fails if a key is NULL or repeated.
fn maps(
    of: &ArrowType,
    offsets: OffsetBuffer<i32>,
    [keys, values]: [ArrayRef; 2],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        refuse!(NullMapKey, "A map's key cannot be NULL.");
    }
    check_distinct_keys(&keys, &offsets)?;
    let pairs = structs(item_of(of)?.data_type(), vec![keys.clone(), values], keys.len())?;
    Ok(Arc::new(MapArray::try_new(item_of(of)?.clone(), offsets, pairs, nulls, false).or_internal()?))
}

/// The map of an array of structs, each a key and a value. It is NULL if one of those is.
fn map_of_entries(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let is_whole = |row: usize| call.arguments[0].is_valid(row) && spans[row].clone().all(|at| items.is_valid(at));
    let nulls: NullBuffer = (0..call.rows).map(is_whole).collect();
    let kept = || spans.iter().zip(&nulls).map(|(span, is_valid)| if is_valid { span.clone() } else { 0..0 });
    let pairs = pick(&items, kept().flatten().map(Some))?;
    let offsets = OffsetBuffer::from_lengths(kept().map(|span| span.len()));
    maps(call.result, offsets, [field_of(&pairs, 0)?, field_of(&pairs, 1)?], Some(nulls))
}

/// The elements of an array for which the one at the same place in a second is true.
fn kept(call: &Call<'_>) -> Result<ArrayRef> {
    let ((spans, items), (_, flags)) = (spans(&call.arguments[0])?, entries(&call.arguments[1])?);
    let holds = |at: &usize| flags.is_valid(*at) && flags.as_boolean().value(*at);
    let offsets = OffsetBuffer::from_lengths(spans.iter().map(|span| span.clone().filter(holds).count()));
    list(call.result, offsets, pick(&items, (0..items.len()).filter(holds).map(Some))?, call.nulls())
}

/// Each collection's positions among all the items, and those items. A NULL has none.
pub(super) fn spans(collections: &ArrayRef) -> Result<(Vec<Range<usize>>, ArrayRef)> {
    let (offsets, items) = entries(collections)?;
    let span = |(row, ends): (usize, &[i32])| {
        if collections.is_valid(row) { ends[0] as usize..ends[1] as usize } else { 0..0 }
    };
    Ok((offsets.windows(2).enumerate().map(span).collect(), items))
}

pub(super) fn pick(items: &ArrayRef, positions: impl Iterator<Item = Option<usize>>) -> Result<ArrayRef> {
    take(items, &positions.map(|position| Some(position? as u64)).collect::<UInt64Array>(), None).or_internal()
}

pub(super) fn element(call: &Call<'_>) -> Result<ArrayRef> {
    let ((spans, items), wanted) = (spans(&call.arguments[0])?, &call.arguments[1]);
    if matches!(call.arguments[0].data_type(), ArrowType::Map(..)) {
        let pairs = items.as_struct();
        let compare = make_comparator(pairs.column(0), wanted, SortOptions::default()).or_internal()?;
        let found = spans.into_iter().enumerate().map(|(row, mut span)| span.find(|&key| compare(key, row).is_eq()));
        return pick(pairs.column(1), found);
    }
    let nth = |(mut span, n): (Range<usize>, Option<i64>)| span.nth(usize::try_from(n?).ok()?.checked_sub(1)?);
    pick(&items, spans.into_iter().zip(wanted.as_primitive::<Int64Type>()).map(nth))
}

pub(super) fn subscript(call: &Call<'_>) -> Result<ArrayRef> {
    let ((spans, items), wanted) = (spans(&call.arguments[0])?, call.arguments[1].as_primitive::<Int64Type>());
    let nth = |(row, (span, index)): (usize, (Range<usize>, Option<i64>))| {
        let Some(index) = index.filter(|_| call.arguments[0].is_valid(row)) else { return Ok(None) };
        let found = usize::try_from(index).ok().and_then(|index| span.clone().nth(index)).map(Some);
        found.ok_or_else(|| {
            error!(InvalidArrayIndex, "The index {index} is out of bounds. The array has {} elements.", span.len())
                .with_hint("try_element_at gives NULL instead, and counts from 1.")
        })
    };
    pick(&items, spans.into_iter().zip(wanted).enumerate().map(nth).collect::<Result<Vec<_>>>()?.into_iter())
}
