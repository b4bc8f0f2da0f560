//! Tests that drop rows before their other columns are decoded.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate};
use levee_error::Result;

use crate::packed::Packed;

/// With fewer than one in so many rows left, a test sees only those.
const SPARSE: usize = 4;

/// A condition that cannot fail. A reader may leave out the rows that do not pass it, and need not.
pub trait Test: Debug + Send + Sync {
    /// The columns that it looks at, as positions among the reader's.
    fn columns(&self) -> &[usize];

    /// Which rows pass, given those columns. They may be deleted rows, or only stand for rows with the same values.
    fn passes(&self, columns: Vec<ArrayRef>) -> Result<BooleanBuffer>;

    /// False once it has proved to drop too few rows for its cost.
    fn is_worthwhile(&self) -> bool {
        true
    }
}

/// Is told of the rows that were read and failed a test, since its scan never sees them.
pub trait Witness: Debug + Send + Sync {
    /// Notes so many more.
    fn count_dropped(&self, rows: usize);
}

/// Turns a column as a file stores it into the column of the table.
pub(crate) type Reshape = Box<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// A test as it applies to one file.
pub(crate) struct StoredTest {
    pub test: Arc<dyn Test>,
    /// For each of its columns, the position among those that are decoded.
    pub inputs: Vec<(usize, Reshape)>,
}

pub(crate) fn selecting(rows: &BooleanBuffer) -> FilterPredicate {
    FilterBuilder::new(&BooleanArray::new(rows.clone(), None)).optimize().build()
}

impl StoredTest {
    /// Those of the `kept` rows that pass. `inputs` are its columns.
    pub(crate) fn narrow(&self, kept: &BooleanBuffer, inputs: &[&Packed]) -> Result<BooleanBuffer> {
        if let [only] = inputs
            && let Some(passing) = only.test_distinct(|values| self.passes(vec![values]))?
        {
            return Ok(kept & &passing);
        }
        let few = (kept.count_set_bits() * SPARSE < kept.len()).then(|| selecting(kept));
        let passing = self.passes(inputs.iter().map(|input| input.values(few.as_ref())).collect::<Result<_>>()?)?;
        if few.is_none() {
            return Ok(kept & &passing);
        }
        let mut left = BooleanBufferBuilder::new(kept.len());
        left.append_n(kept.len(), false);
        kept.set_indices().zip(&passing).filter(|(_, passes)| *passes).for_each(|(row, _)| left.set_bit(row, true));
        Ok(left.finish())
    }

    fn passes(&self, stored: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        let reshaped = self.inputs.iter().zip(&stored).map(|((_, reshape), values)| reshape(values));
        self.test.passes(reshaped.collect::<Result<_>>()?)
    }
}
