//! Functions that measure, cut and generate arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int32Array, Int64Array};
use arrow::array::{StringArray, TimestampMicrosecondArray, make_comparator};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Int64Type};
use levee_error::{Result, refuse};
use levee_values::{Arrow, Clock, cast};

use super::call::{Body, Call, check_room};
use super::intervals::shifted;
use super::nested::{item_of, list, pick, spans, structs};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("size", size),
    ("array_length", length),
    ("element_at", element_at),
    ("series", series),
    ("array_insert", insert),
    ("array_order", order),
    ("with_positions", with_positions),
    ("pg_options_to_table", options),
];

/// What `series` holds for each element while it makes them.
const SERIES_BYTES: usize = 32;

/// Below, at or above zero, as the first array is less, equal or greater. A NULL element is the greatest.
fn order(call: &Call<'_>) -> Result<ArrayRef> {
    let options = SortOptions::default().nulls_last();
    let order = make_comparator(&call.arguments[0], &call.arguments[1], options).or_internal()?;
    call.map::<Int32Array, _>(|row| Ok(Some(order(row, row) as i32)))
}

fn size(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, _) = spans(&call.arguments[0])?;
    call.map::<Int32Array, _>(|row| Ok(i32::try_from(spans[row].len()).ok()))
}

/// As in Postgres, an empty array has no dimension. A deeper one is that of the first element.
fn length(call: &Call<'_>) -> Result<ArrayRef> {
    let mut levels = vec![spans(&call.arguments[0])?];
    while let Some((_, items)) = levels.last().filter(|(_, items)| matches!(items.data_type(), ArrowType::List(_))) {
        levels.push(spans(items)?);
    }
    call.map::<Int64Array, _>(|row| {
        let levels =
            usize::try_from(call.int(1, row)).ok().filter(|depth| *depth > 0).and_then(|depth| levels.get(..depth));
        let descend = |at: Range<usize>, (spans, _): &(Vec<Range<usize>>, _)| {
            Some(spans[at.start].clone()).filter(|span| !span.is_empty())
        };
        Ok(levels.and_then(|levels| levels.iter().try_fold(row..row + 1, descend)).map(|span| span.len() as i64))
    })
}

/// From 1, and backwards from -1.
fn element_at(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let nth = |(mut span, n): (Range<usize>, Option<i64>)| {
        let skipped = usize::try_from(n?.unsigned_abs()).ok()?.checked_sub(1)?;
        if n? > 0 { span.nth(skipped) } else { span.nth_back(skipped) }
    };
    pick(&items, spans.into_iter().zip(call.arguments[1].as_primitive::<Int64Type>()).map(nth))
}

/// Bounds outside the array are moved to its ends.
pub(super) fn slice(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let cut = |(row, span): (usize, &Range<usize>)| {
        let within = |position: i64| span.start + usize::try_from(position).unwrap_or(0).min(span.len());
        within(call.long(1, row).saturating_sub(1))..within(call.long(2, row))
    };
    let cuts: Vec<_> = spans.iter().enumerate().map(cut).collect();
    let offsets = OffsetBuffer::from_lengths(cuts.iter().map(Range::len));
    list(call.result, offsets, pick(&items, cuts.into_iter().flatten().map(Some))?, call.nulls())
}

/// With a value at a position, which counts from the end if it is negative. NULLs fill any gap.
fn insert(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let nulls = NullBuffer::union(call.arguments[0].nulls(), call.arguments[1].nulls());
    let (mut picks, mut lengths) = (Vec::new(), vec![0; call.rows]);
    for row in (0..call.rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
        let Some(before) = (call.int(1, row).unsigned_abs() as usize).checked_sub(1) else {
            refuse!(InvalidArrayIndex, "An array has no position 0.")
        };
        check_room((picks.len() + before) * SERIES_BYTES)?;
        let (start, turn) = (picks.len(), |part: &mut [_]| {
            if call.int(1, row) < 0 {
                part.reverse()
            }
        });
        picks.extend(spans[row].clone().map(Some));
        turn(&mut picks[start..]);
        picks.resize(picks.len().max(start + before), None);
        picks.insert(start + before, Some(items.len() + row));
        turn(&mut picks[start..]);
        lengths[row] = picks.len() - start;
    }
    let all = arrow::compute::concat(&[&items, &call.arguments[2]]).or_internal()?;
    list(call.result, OffsetBuffer::from_lengths(lengths), pick(&all, picks.into_iter())?, nulls)
}

/// Each element in a struct with its position, from 1.
fn with_positions(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let positions: Int32Array = spans.iter().flat_map(|span| (1..).take(span.len())).collect();
    let (elements, rows) = (pick(&items, spans.iter().cloned().flatten().map(Some))?, positions.len());
    let pairs = structs(item_of(call.result)?.data_type(), vec![elements, Arc::new(positions)], rows)?;
    list(call.result, OffsetBuffer::from_lengths(spans.iter().map(Range::len)), Arc::new(pairs), call.nulls())
}

fn options(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let items = pick(&items, spans.iter().cloned().flatten().map(Some))?;
    let texts = || items.as_string::<i32>().iter();
    let names: StringArray = texts().map(|option| option?.split('=').next()).collect();
    let values: StringArray = texts().map(|option| Some(option?.split_once('=')?.1)).collect();
    let pairs = structs(item_of(call.result)?.data_type(), vec![Arc::new(names), Arc::new(values)], items.len())?;
    list(call.result, OffsetBuffer::from_lengths(spans.iter().map(Range::len)), Arc::new(pairs), call.nulls())
}

/// From a start to a stop, both included, by a step: of BIGINTs, of decimals of one scale, or of timestamps.
fn series(call: &Call<'_>) -> Result<ArrayRef> {
    let element = item_of(call.result)?.data_type();
    let (nulls, clock) = (call.nulls(), Clock::of(element)?);
    let number = |argument: usize, row| match element {
        ArrowType::Decimal128(..) => call.arguments[argument].as_primitive::<Decimal128Type>().value(row),
        ArrowType::Timestamp(..) => call.micros(argument, row).into(),
        _ => call.long(argument, row).into(),
    };
    let after = |value: i128, row| match element {
        ArrowType::Timestamp(..) => shifted(value as i64, call.interval(2, row), &clock).map(i128::from),
        _ => value.checked_add(number(2, row)),
    };
    let (mut values, mut lengths) = (Vec::new(), vec![0; call.rows]);
    for row in (0..call.rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
        let (start, stop, before) = (number(0, row), number(1, row), values.len());
        let step = after(start, row).map_or(1, |second| second - start);
        if step == 0 {
            refuse!(InvalidValue, "The step of a series cannot be zero.");
        }
        let count = usize::try_from((stop.saturating_sub(start) / step).max(0)).unwrap_or(usize::MAX);
        check_room(count.saturating_add(before).saturating_mul(SERIES_BYTES))?;
        let reached = std::iter::successors(Some(start), |value| {
            after(*value, row).filter(|next| (next - value).signum() == step.signum())
        });
        values.extend(reached.take_while(|value| if step > 0 { *value <= stop } else { *value >= stop }));
        lengths[row] = values.len() - before;
    }
    let narrow = || values.iter().map(|value| *value as i64);
    let items: ArrayRef = match element {
        ArrowType::Decimal128(..) => Arc::new(Decimal128Array::from(values).with_data_type(element.clone())),
        ArrowType::Timestamp(..) => {
            Arc::new(TimestampMicrosecondArray::from_iter_values(narrow()).with_data_type(element.clone()))
        }
        _ => cast(&(Arc::new(Int64Array::from_iter_values(narrow())) as Arc<dyn Array>), element)?,
    };
    list(call.result, OffsetBuffer::from_lengths(lengths), items, nulls)
}
