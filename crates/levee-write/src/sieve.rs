//! Telling which rows of a batch have failed a step of the pipeline.
//!
//! A step works on a whole column, which is fast but names no row. Only after a failure is the column halved, again and
//! again, until each bad row stands alone. A batch without one costs nothing, and one with a few only that step's time
//! over again some times.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, new_null_array};
use arrow::compute::concat;
use levee_error::{Error, Result};
use levee_values::Arrow;

/// Runs the steps for one batch.
pub(crate) enum Sieve {
    /// The first bad row fails the batch.
    Strict,
    /// Each bad row is noted with its first fault, and goes on as NULL.
    Noting(BTreeMap<usize, Error>),
}

impl Sieve {
    /// The bad rows so far.
    pub(crate) fn into_refusals(self) -> BTreeMap<usize, Error> {
        if let Self::Noting(refusals) = self { refusals } else { BTreeMap::new() }
    }

    /// Notes that a row is bad.
    pub(crate) fn refuse(&mut self, row: usize, cause: impl FnOnce() -> Result<Error>) -> Result<()> {
        match self {
            Self::Noting(refusals) if refusals.contains_key(&row) => {}
            _ => match (cause()?, self) {
                (cause, Self::Noting(refusals)) if cause.class.concerns_row() => drop(refusals.insert(row, cause)),
                (cause, _) => return Err(cause),
            },
        }
        Ok(())
    }

    /// A value for each of so many rows, by a step that judges each row on its own.
    pub(crate) fn column(&mut self, rows: usize, step: impl Fn(Range<usize>) -> Result<ArrayRef>) -> Result<ArrayRef> {
        let cause = match step(0..rows) {
            Err(cause) if matches!(self, Self::Noting(_)) && cause.class.concerns_row() => cause,
            outcome => return outcome,
        };
        let null = new_null_array(step(0..0)?.data_type(), 1);
        let (mut parts, mut unsettled) = (Vec::new(), vec![(0..rows, Err(cause))]);
        while let Some((span, outcome)) = unsettled.pop() {
            match outcome {
                Ok(values) => parts.push(values),
                Err(cause) if span.len() == 1 => {
                    self.refuse(span.start, || Ok(cause))?;
                    parts.push(null.clone());
                }
                Err(_) => {
                    let middle = span.start.midpoint(span.end);
                    unsettled.extend([middle..span.end, span.start..middle].map(|half| (half.clone(), step(half))));
                }
            }
        }
        concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).or_internal()
    }
}
