//! Functions that measure, cut and generate arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int32Array, Int64Array};
use arrow::array::{StringArray, TimestampMicrosecondArray, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float64Type, Int64Type};
use levee_error::{Result, refuse};
use levee_values::{Arrow, Clock, cast};

use super::call::{Body, Call};
use super::intervals::shifted;
use super::nested::{item_of, list, pick, spans, structs};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("size", size),
    ("array_length", length),
    ("element_at", element_at),
    ("series", series),
    ("percentile", percentile),
    ("array_order", order),
    ("with_positions", with_positions),
    ("pg_options_to_table", options),
];

/// The most elements that `series` makes for one batch of rows.
const MAX_SERIES: usize = 100_000_000;

/// Below, at or above zero, as the first array is less, equal or greater. A NULL element is the greatest.
fn order(call: &Call<'_>) -> Result<ArrayRef> {
    let options = SortOptions::default().nulls_last();
    let order = make_comparator(&call.arguments[0], &call.arguments[1], options).or_internal()?;
    call.map::<Int32Array, _>(|row| Ok(Some(order(row, row) as i32)))
}

/// The value at a fraction of the way through an array's doubles: from the least up for 1, and from the top for -1.
fn percentile(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    call.map::<Float64Array, _>(|row| {
        let fraction = call.double(1, row);
        if !(0.0..=1.0).contains(&fraction) {
            refuse!(InvalidValue, "A percentile is between 0 and 1, not {fraction}.");
        }
        let items = items.as_primitive::<Float64Type>().slice(spans[row].start, spans[row].len());
        let mut values: Vec<_> =
            items.iter().flatten().map(|value| if value.is_nan() { f64::NAN } else { value }).collect();
        values.sort_unstable_by(|a, b| if call.int(2, row) > 0 { a.total_cmp(b) } else { b.total_cmp(a) });
        Ok(values.len().checked_sub(1).map(|last| {
            let position = fraction * last as f64;
            let (low, high) = (values[position.floor() as usize], values[position.ceil() as usize]);
            if position.fract() == 0.0 { low } else { low + position.fract() * (high - low) }
        }))
    })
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
        } else if stop.saturating_sub(start) / step > (MAX_SERIES - before.min(MAX_SERIES)) as i128 {
            refuse!(LimitExceeded, "A series that depends on a row has at most {MAX_SERIES} values at a time.");
        }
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
