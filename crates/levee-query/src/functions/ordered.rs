//! What aggregates compute from the array of a group's values, once that is complete.

use arrow::array::{ArrayRef, AsArray, Float64Array, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::Float64Type;
use levee_error::{Result, refuse};
use levee_values::Arrow;

use super::call::{Body, Call};
use super::nested::{pick, spans};

pub(super) const FUNCTIONS: &[(&str, Body)] =
    &[("continuous", continuous), ("discrete", discrete), ("commonest", commonest), ("moment", moment)];

fn fraction(call: &Call<'_>, row: usize) -> Result<f64> {
    match call.double(1, row) {
        fraction @ 0.0..=1.0 => Ok(fraction),
        other => refuse!(InvalidValue, "A percentile is between 0 and 1, not {other}."),
    }
}

/// The value at a fraction of the way through sorted doubles, between the two that lie around it.
fn continuous(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    call.map::<Float64Array, _>(|row| {
        let (values, fraction) =
            (&items.as_primitive::<Float64Type>().values()[spans[row].clone()], fraction(call, row)?);
        Ok(values.len().checked_sub(1).map(|last| {
            let position = fraction * last as f64;
            let (low, high) = (values[position.floor() as usize], values[position.ceil() as usize]);
            if position.fract() == 0.0 { low } else { low + position.fract() * (high - low) }
        }))
    })
}

/// The first of sorted values at which that fraction of them is reached.
fn discrete(call: &Call<'_>) -> Result<ArrayRef> {
    let ((spans, items), nulls) = (spans(&call.arguments[0])?, call.nulls());
    let reached = |(row, mut span): (usize, std::ops::Range<usize>)| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        Ok(span.nth(((fraction(call, row)? * span.len() as f64).ceil() as usize).saturating_sub(1)))
    };
    pick(&items, spans.into_iter().enumerate().map(reached).collect::<Result<Vec<_>>>()?.into_iter())
}

/// The first of the longest runs among sorted values.
fn commonest(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    let order = make_comparator(&items, &items, SortOptions::default()).or_internal()?;
    let longest = |span: std::ops::Range<usize>| {
        let places: Vec<_> = span.collect();
        places.chunk_by(|a, b| order(*a, *b).is_eq()).rev().max_by_key(|run| run.len()).map(|run| run[0])
    };
    pick(&items, spans.into_iter().map(longest))
}

/// The mean of a power of the doubles' distances from their mean, in standard deviations. NULL if all are equal.
fn moment(call: &Call<'_>) -> Result<ArrayRef> {
    let (spans, items) = spans(&call.arguments[0])?;
    call.map::<Float64Array, _>(|row| {
        let (values, power) = (&items.as_primitive::<Float64Type>().values()[spans[row].clone()], call.int(1, row));
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let central = |power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / values.len() as f64;
        Ok(values.iter().any(|value| *value != values[0]).then(|| central(power) / central(2).sqrt().powi(power)))
    })
}
