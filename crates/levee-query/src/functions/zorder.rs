//! Z-ordering: one sort key under which rows that are near in several columns lie near each other.
//!
//! Each value becomes its rank in a sample of its column, so that all types and distributions weigh the same.
//! The key is those ranks with their bits interleaved.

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
pub struct ZOrder {
    samples: Vec<Vec<Vec<u8>>>,
    seen: usize,
    /// One row in 2 to the power of this is kept.
    thinning: u32,
}

fn sortable(column: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())]).or_internal()?;
    converter.convert_columns(std::slice::from_ref(column)).or_internal()
}

impl ZOrder {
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
            Ok(Arc::new(BinaryArray::from_iter_values((0..call.rows).map(|row| self.interleave(&columns, row))))
                as ArrayRef)
        };
        closure("zorder", DataType::Binary, Volatility::Immutable, body).call(columns)
    }

    fn interleave(&self, columns: &[Rows], row: usize) -> Vec<u8> {
        let rank = |(sample, column): (&Vec<Vec<u8>>, &Rows)| {
            (sample.partition_point(|value| value.as_slice() < column.row(row).as_ref()) << RANK_BITS)
                / (sample.len() + 1)
        };
        let ranks: Vec<_> = self.samples.iter().zip(columns).map(rank).collect();
        let bits: Vec<_> =
            (0..RANK_BITS).rev().flat_map(|bit| ranks.iter().map(move |rank| rank >> bit & 1 == 1)).collect();
        bits.chunks(8).map(|byte| byte.iter().fold(0, |packed, bit| packed << 1 | u8::from(*bit))).collect()
    }
}
