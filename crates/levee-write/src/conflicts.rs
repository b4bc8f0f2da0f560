//! Taking the rows that a key would refuse out of a load.
//!
//! Under ON CONFLICT such a row is dropped, or is kept for DO UPDATE with its position in the load. Under a quarantine it
//! is a bad row like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::Int64Type;
use levee_error::{Error, Result, error};
use levee_txn::Screen;
use levee_values::Arrow;

use crate::returned::Returned;

pub(crate) struct Conflicts {
    screen: Screen,
    /// So many of the screen's first keys are those of an ON CONFLICT.
    arbiters: usize,
    /// Takes the rows for a DO UPDATE.
    excluded: Option<Returned>,
    /// How many rows were inserted or kept so far.
    position: i64,
}

pub(crate) fn affected_twice() -> Error {
    error!(RowAffectedTwice, "ON CONFLICT DO UPDATE would change one row twice, since two new rows have the same key.")
        .with_hint("Reduce the rows to one for each key, for example with DISTINCT ON.")
}

/// Some rows with one more column.
pub(crate) fn with_positions(rows: &RecordBatch, positions: ArrayRef) -> Result<RecordBatch> {
    RecordBatch::try_from_iter(rows.columns().iter().cloned().chain([positions]).map(|column| ("", column)))
        .or_internal()
}

impl Conflicts {
    pub(crate) fn new(screen: Screen, arbiters: usize, excluded: Option<Returned>) -> Self {
        Self { screen, arbiters, excluded, position: 0 }
    }

    /// Returns the rows that ON CONFLICT takes, and adds those that another key refuses to `refusals`.
    pub(crate) async fn take_out(
        &mut self,
        rows: &RecordBatch,
        is_bad: impl Fn(usize) -> bool,
        refusals: &mut BTreeMap<usize, Error>,
    ) -> Result<BTreeSet<usize>> {
        let mut taken = BTreeSet::new();
        for (row, clash) in self.screen.clashes(rows, |row| is_bad(row) || refusals.contains_key(&row)).await? {
            if clash.key >= self.arbiters {
                refusals.insert(row, self.screen.refusal(clash, rows, row)?);
            } else if clash.is_within_load && self.excluded.is_some() {
                return Err(affected_twice());
            } else {
                taken.insert(row);
            }
        }
        if let Some(excluded) = &self.excluded {
            let good = (0..rows.num_rows()).filter(|row| !is_bad(*row) && !refusals.contains_key(row));
            let placed: Vec<_> = good.zip(self.position..).collect();
            self.position += placed.len() as i64;
            let (kept, positions): (Vec<_>, Vec<_>) = placed
                .into_iter()
                .filter(|(row, _)| taken.contains(row))
                .map(|(row, position)| (row as u64, position))
                .unzip();
            if !kept.is_empty() {
                let kept = take_record_batch(rows, &UInt64Array::from(kept)).or_internal()?;
                excluded.keep(&with_positions(&kept, Arc::new(Int64Array::from(positions)))?)?;
            }
        }
        Ok(taken)
    }
}

fn positions_of(batches: &[RecordBatch]) -> impl Iterator<Item = i64> {
    batches
        .iter()
        .filter_map(|rows| rows.columns().last())
        .flat_map(|positions| positions.as_primitive::<Int64Type>().values().iter().copied())
}

/// The rows for RETURNING in the order of the load, on which programs rely. `excluded` and `updated` have positions.
pub(crate) fn in_order(
    inserted: Vec<RecordBatch>,
    excluded: &[RecordBatch],
    updated: &[RecordBatch],
) -> Result<Vec<RecordBatch>> {
    let Some(first) = updated.first() else { return Ok(inserted) };
    let (own, taken): (Vec<_>, BTreeSet<_>) =
        ((0..first.num_columns() - 1).collect(), positions_of(excluded).collect());
    let count = inserted.iter().map(RecordBatch::num_rows).sum();
    let positions = (0..).filter(|position| !taken.contains(position)).take(count).chain(positions_of(updated));
    let mut order: Vec<_> = positions.zip(0_u64..).collect();
    order.sort_unstable();

    let all =
        inserted.iter().chain(updated).map(|rows| rows.project(&own)).collect::<Result<Vec<_>, _>>().or_internal()?;
    let all = concat_batches(&all[0].schema(), &all).or_internal()?;
    Ok(vec![take_record_batch(&all, &order.into_iter().map(|(_, row)| row).collect::<UInt64Array>()).or_internal()?])
}
