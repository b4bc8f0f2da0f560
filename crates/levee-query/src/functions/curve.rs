//! One sort key under which rows that are near in several columns lie near each other.
//!
//! Each value becomes its rank in a sample of its column, so that all types and distributions weigh the same.
//! The key is the place of those ranks on a Hilbert curve. Unlike a Z-order that never jumps, so any run of rows has
//! narrow bounds in every column.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::{Expr, Volatility};
use levee_error::Result;
use levee_values::Arrow;

use super::{Call, closure};

const RANK_BITS: u32 = 16;
const SAMPLE: usize = 1 << 15;

/// An even sample of each column, as bytes that sort like the values.
#[derive(Debug, Default)]
pub struct Curve {
    samples: Vec<Vec<Vec<u8>>>,
    seen: usize,
    /// One row in 2 to the power of this is kept.
    thinning: u32,
}

fn sortable(column: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())]).or_internal()?;
    converter.convert_columns(std::slice::from_ref(column)).or_internal()
}

impl Curve {
    /// Samples a batch of the key columns.
    pub fn observe(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.samples.resize(columns.len(), Vec::new());
        for (sample, column) in self.samples.iter_mut().zip(columns) {
            let rows = sortable(column)?;
            let kept = rows.iter().enumerate().filter(|(row, _)| (self.seen + row).is_multiple_of(1 << self.thinning));
            sample.extend(kept.map(|(_, value)| value.as_ref().to_vec()));
        }
        self.seen += columns.first().map_or(0, |column| column.len());
        while self.samples.iter().any(|sample| sample.len() > SAMPLE) {
            self.samples.iter_mut().for_each(|sample| *sample = sample.drain(..).step_by(2).collect());
            self.thinning += 1;
        }
        Ok(())
    }

    /// The sort key over the observed columns.
    pub fn key(mut self, columns: Vec<Expr>) -> Expr {
        self.samples.iter_mut().for_each(|sample| sample.sort());
        let body = move |call: &Call<'_>| {
            let columns = call.arguments.iter().map(sortable).collect::<Result<Vec<_>>>()?;
            Ok(Arc::new(BinaryArray::from_iter_values((0..call.rows).map(|row| self.place(&columns, row)))) as ArrayRef)
        };
        closure("curve", DataType::Binary, Volatility::Immutable, body).call(columns)
    }

    fn place(&self, columns: &[Rows], row: usize) -> Vec<u8> {
        let rank = |(sample, column): (&Vec<Vec<u8>>, &Rows)| {
            (sample.partition_point(|value| value.as_slice() < column.row(row).as_ref()) << RANK_BITS)
                / (sample.len() + 1)
        };
        let mut ranks: Vec<_> = self.samples.iter().zip(columns).map(rank).collect();
        onto_curve(&mut ranks, RANK_BITS);
        let bits: Vec<_> =
            (0..RANK_BITS).rev().flat_map(|bit| ranks.iter().map(move |rank| rank >> bit & 1 == 1)).collect();
        bits.chunks(8).map(|byte| byte.iter().fold(0, |packed, bit| packed << 1 | u8::from(*bit))).collect()
    }
}

/// Turns a point's coordinates into numbers whose bits, interleaved, are its place on the curve. The method is
/// Skilling's, from "Programming the Hilbert curve" (2004).
fn onto_curve(point: &mut [usize], bits: u32) {
    let levels = || (1..bits).rev().map(|bit| 1_usize << bit);
    for level in levels() {
        for axis in 0..point.len() {
            let is_upper = point[axis] & level != 0;
            let change = (level - 1) & if is_upper { usize::MAX } else { point[0] ^ point[axis] };
            point[0] ^= change;
            point[axis] ^= if is_upper { 0 } else { change };
        }
    }
    (1..point.len()).for_each(|axis| point[axis] ^= point[axis - 1]);
    let last = point.last().copied().unwrap_or(0);
    let flips = levels().filter(|level| last & level != 0).fold(0, |flips, level| flips ^ (level - 1));
    point.iter_mut().for_each(|coordinate| *coordinate ^= flips);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_curve_visits_each_cell_in_steps_of_one() {
        let place = |cell: &[usize; 3]| {
            let mut point = *cell;
            onto_curve(&mut point, 3);
            (0..3).rev().flat_map(|bit| point.map(|coordinate| coordinate >> bit & 1)).collect::<Vec<_>>()
        };
        let mut cells: Vec<_> = (0..512).map(|cell| [cell / 64, cell / 8 % 8, cell % 8]).collect();
        cells.sort_by_key(place);
        for pair in cells.windows(2) {
            assert_eq!(pair[0].iter().zip(pair[1]).map(|(a, b)| a.abs_diff(b)).sum::<usize>(), 1, "{pair:?}");
        }
    }
}
