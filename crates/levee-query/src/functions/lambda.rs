//! Functions that take an expression: over the elements of arrays, or with NULL for the rows in which it fails.
//!
//! Each evaluates its expression for many elements at once, and never for one at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, interleave};
use arrow::datatypes::Int32Type;
use levee_error::{Result, refuse};
use levee_values::{Arrow, batch_of};

use super::call::{Call, check_room};
use super::nested::{list, pick, spans};
use crate::Compiled;

/// An expression over its parameters, and then over the values that it takes from the row around it.
///
/// Those values are the last arguments of the call that it belongs to.
#[derive(Clone, Debug)]
pub struct Lambda {
    /// Compiled for the parameters, and then for the captured values.
    pub body: Compiled,
    /// How many values it takes from the row.
    pub captured: usize,
}

impl Lambda {
    /// The call's arguments that are not captured.
    fn own<'a>(&self, call: &Call<'a>) -> &'a [ArrayRef] {
        &call.arguments[..call.arguments.len() - self.captured]
    }

    /// Its value for some parameters, each set of which belongs to one of the call's rows.
    fn apply(&self, call: &Call<'_>, mut parameters: Vec<ArrayRef>, rows: &[usize]) -> Result<ArrayRef> {
        for value in &call.arguments[self.own(call).len()..] {
            check_room(value.to_data().get_slice_memory_size().or_internal()? / call.rows.max(1) * rows.len())?;
            parameters.push(pick(value, rows.iter().copied().map(Some))?);
        }
        self.body.evaluate(&batch_of(self.body.schema.clone(), parameters, rows.len())?)
    }

    /// Its value for the call's own arguments.
    pub fn call(&self, call: &Call<'_>) -> Result<ArrayRef> {
        self.of_rows(call, 0..call.rows)
    }

    fn of_rows(&self, call: &Call<'_>, rows: Range<usize>) -> Result<ArrayRef> {
        let columns = call.arguments.iter().map(|values| values.slice(rows.start, rows.len())).collect();
        self.body.evaluate(&batch_of(self.body.schema.clone(), columns, rows.len())?)
    }

    /// The same, with NULL for each row whose values make it fail. Those are found by halving.
    pub fn tried(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let (mut pending, mut pieces) = (Vec::from_iter(Some(0..call.rows)), Vec::new());
        while let Some(rows) = pending.pop() {
            let middle = rows.start + rows.len() / 2;
            match self.of_rows(call, rows.clone()) {
                Err(cause) if !cause.class.sqlstate().starts_with("22") => return Err(cause),
                Err(_) if rows.len() > 1 => pending.extend([middle..rows.end, rows.start..middle]),
                outcome => pieces.push(outcome.unwrap_or_else(|_| new_null_array(call.result, rows.len()))),
            }
        }
        concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()
    }

    /// The array of its values. The parameters are the arrays' elements at one position, and that position from 0. A
    /// shorter array is filled up with NULLs.
    pub fn each(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let arrays = self.own(call).iter().map(spans).collect::<Result<Vec<_>>>()?;
        let nulls = self.own(call).iter().fold(None, |nulls, next| NullBuffer::union(nulls.as_ref(), next.nulls()));
        let length = |row: usize| match &nulls {
            Some(nulls) if nulls.is_null(row) => 0,
            _ => arrays.iter().map(|(spans, _)| spans[row].len()).max().unwrap_or(0),
        };
        let (rows, positions): (Vec<_>, Vec<_>) =
            (0..call.rows).flat_map(|row| (0..length(row)).map(move |position| (row, position))).unzip();
        let elements = |(spans, items): &(Vec<Range<usize>>, ArrayRef)| {
            pick(items, rows.iter().zip(&positions).map(|(row, position)| spans[*row].clone().nth(*position)))
        };
        let mut parameters = arrays.iter().map(elements).collect::<Result<Vec<_>>>()?;
        parameters.push(Arc::new(positions.iter().map(|position| *position as i32).collect::<Int32Array>()));
        let offsets = OffsetBuffer::from_lengths((0..call.rows).map(length));
        list(call.result, offsets, self.apply(call, parameters, &rows)?, nulls)
    }

    /// From the second argument on, takes in each element of the first. The parameters are what it has so far, and the
    /// element. The outcome comes in an array of one, or as NULL for a NULL array.
    pub fn fold(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let (spans, items) = spans(&call.arguments[0])?;
        let (mut state, mut rows) = (call.arguments[1].clone(), Vec::from_iter(0..call.rows));
        // The states of the rows that are done, and for each row where its own is among them.
        let (mut done, mut places) = (Vec::new(), vec![(0, 0); call.rows]);
        for position in 0.. {
            let (going, ended): (Vec<_>, Vec<_>) = (0..rows.len()).partition(|at| spans[rows[*at]].len() > position);
            if !ended.is_empty() || going.is_empty() {
                ended.iter().enumerate().for_each(|(nth, at)| places[rows[*at]] = (done.len(), nth));
                done.push(pick(&state, ended.into_iter().map(Some))?);
            }
            if going.is_empty() {
                break;
            }
            rows = going.iter().map(|at| rows[*at]).collect();
            let elements = pick(&items, rows.iter().map(|row| Some(spans[*row].start + position)))?;
            state = self.apply(call, vec![pick(&state, going.into_iter().map(Some))?, elements], &rows)?;
        }
        let states = interleave(&done.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places).or_internal()?;
        list(call.result, OffsetBuffer::from_repeated_length(1, call.rows), states, call.arguments[0].nulls().cloned())
    }

    /// The array in the order of an INT that is below, at or above zero for two elements.
    ///
    /// It is a merge sort of all the arrays at once. Each element of a run's second half finds its place in the first by
    /// halving, and all of them take each step together.
    pub fn sort(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let (spans, mut items) = spans(&call.arguments[0])?;
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        for width in (0..).map(|power| 1 << power).take_while(|width| *width < longest) {
            let mut searches = Vec::new();
            for (row, span) in spans.iter().enumerate() {
                for at in span.clone().filter(|at| (at - span.start) / width % 2 == 1) {
                    let middle = at - (at - span.start) % width;
                    searches.push(Search { row, at, among: middle - width..middle });
                }
            }
            while self.narrow(call, &items, &mut searches)? {}
            // An element that moves goes before the one whose place it has found.
            let mut order: Vec<_> = (0..items.len()).map(|at| (at, true, at)).collect();
            searches.iter().for_each(|search| order[search.at] = (search.among.start, false, search.at));
            order.sort_unstable();
            items = pick(&items, order.into_iter().map(|(.., at)| Some(at)))?;
        }
        list(
            call.result,
            OffsetBuffer::from_lengths(spans.iter().map(Range::len)),
            items,
            call.arguments[0].nulls().cloned(),
        )
    }

    /// Halves each search that is still open, and says whether one was.
    fn narrow(&self, call: &Call<'_>, items: &ArrayRef, searches: &mut [Search]) -> Result<bool> {
        let mut open: Vec<_> = searches.iter_mut().filter(|search| !search.among.is_empty()).collect();
        let side = |place: fn(&Search) -> usize| pick(items, open.iter().map(|search| Some(place(search))));
        let (pairs, rows) =
            (vec![side(|search| search.at)?, side(Search::middle)?], open.iter().map(|search| search.row));
        let orders = self.apply(call, pairs, &rows.collect::<Vec<_>>())?;
        for (search, order) in open.iter_mut().zip(orders.as_primitive::<Int32Type>()) {
            match order {
                None => refuse!(InvalidValue, "The function that compares two elements gave NULL."),
                Some(..0) => search.among.end = search.middle(),
                Some(_) => search.among.start = search.middle() + 1,
            }
        }
        Ok(!open.is_empty())
    }
}

/// An element of a row's array, and the places among which it belongs.
struct Search {
    row: usize,
    at: usize,
    among: Range<usize>,
}

impl Search {
    fn middle(&self) -> usize {
        self.among.start.midpoint(self.among.end)
    }
}
