//! The least and the greatest value in each column of some keys, by which files that cannot hold them are skipped.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Scalar};
use arrow::compute::kernels::cmp::{gt, lt};
use arrow::compute::{SortOptions, sort_limit};
use levee_delta::DataFile;
use levee_schema::{DataType, Definition, Field};
use levee_values::Zone;

use super::fingerprint::comparable;
use crate::{Side, bounds, partition_values};

/// For each column of a key, its two ends if they are known.
#[derive(Clone, Debug, Default)]
pub(super) struct KeyRange(Vec<Option<[ArrayRef; 2]>>);

/// Nothing for a column whose values do not keep their order when they are made [`comparable`].
fn ordered(values: &ArrayRef, column: &Field) -> Option<ArrayRef> {
    let keeps_order = !column.data_type.is_float() && !matches!(column.data_type, DataType::Char(_));
    comparable(values, &column.data_type).ok().filter(|_| keeps_order)
}

/// Each file's least and greatest value, or NULL where that is not known.
fn ends_in(files: &[Arc<DataFile>], column: &Field, table: &Definition) -> Option<[ArrayRef; 2]> {
    let end = |side| match table.is_partition_column(&column.name) {
        true => ordered(&partition_values(files, column, &Zone::utc()).ok()?, column),
        false => ordered(&bounds(files, std::slice::from_ref(column), side, &Zone::utc())?, column),
    };
    Some([end(Side::Min)?, end(Side::Max)?])
}

fn outermost([lows, highs]: [ArrayRef; 2]) -> Option<[ArrayRef; 2]> {
    let first = |values: ArrayRef, descending| match values.len() {
        1 => Some(values),
        _ => sort_limit(&values, Some(SortOptions { descending, nulls_first: false }), Some(1)).ok(),
    };
    Some([first(lows, false)?, first(highs, true)?]).filter(|ends| ends.iter().all(|end| end.len() == 1))
}

impl KeyRange {
    pub(super) fn of_values(values: &[ArrayRef], columns: &[Field]) -> Self {
        let ends = |(values, column)| ordered(values, column).and_then(|values| outermost([values.clone(), values]));
        Self(values.iter().zip(columns).map(ends).collect())
    }

    pub(super) fn of_files(files: &[Arc<DataFile>], columns: &[Field], table: &Definition) -> Self {
        let are_known = |ends: &[ArrayRef; 2]| ends.iter().all(|end| end.null_count() == 0);
        Self(columns.iter().map(|column| outermost(ends_in(files, column, table).filter(are_known)?)).collect())
    }

    /// For each file, whether it may hold such a key in these columns.
    pub(super) fn admitted_by(&self, files: &[Arc<DataFile>], columns: &[Field], table: &Definition) -> Vec<bool> {
        let mut admitted = vec![true; files.len()];
        for (own, column) in self.0.iter().zip(columns) {
            let Some(([low, high], [lows, highs])) =
                own.as_ref().and_then(|own| Some((own, ends_in(files, column, table)?)))
            else {
                continue;
            };
            for outside in [lt(&highs, &Scalar::new(low)), gt(&lows, &Scalar::new(high))].into_iter().flatten() {
                admitted.iter_mut().zip(&outside).for_each(|(admitted, outside)| *admitted &= outside != Some(true));
            }
        }
        admitted
    }
}
