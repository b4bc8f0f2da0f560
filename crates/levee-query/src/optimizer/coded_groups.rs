//! An aggregate's groups and their partial results, where a row finds its group by the codes of its keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type, UInt16Type, UInt64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use levee_values::Coder;

use crate::external;

/// The codes of so many keys fit in 64 bits.
pub(super) const MAX_KEYS: usize = 4;

pub(super) struct Groups<'a> {
    step: &'a AggregateExec,
    keys: Vec<Coder>,
    /// Of the keys' codes, with the first key's in the highest bits.
    groups: Coder,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(step: &'a AggregateExec) -> Result<Self> {
        let keys = step.schema().fields()[..step.group_expr().expr().len()].to_vec();
        Ok(Self {
            step,
            keys: keys.iter().map(|key| Coder::new(key.data_type())).collect(),
            groups: Coder::new(&DataType::UInt64),
            accumulators: step
                .aggr_expr()
                .iter()
                .map(|call| call.create_groups_accumulator())
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.size()).sum()
    }

    /// Takes in all the rows, or none of them if they make too many groups.
    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let keys = evaluate_expressions_to_arrays(&self.step.group_expr().input_exprs(), batch)?;
        let Some(groups) = self.group_of_each(&keys, batch.num_rows()).map_err(external)? else { return Ok(false) };
        let calls = self.step.aggr_expr().iter().zip(self.step.filter_expr());
        for ((call, filter), accumulator) in calls.zip(&mut self.accumulators) {
            let arguments = evaluate_expressions_to_arrays(&call.expressions(), batch)?;
            let filter = evaluate_expressions_to_arrays(filter, batch)?;
            let filter = filter.first().map(AsArray::as_boolean);
            accumulator.update_batch(&arguments, &groups, filter, self.groups.values().len())?;
        }
        Ok(true)
    }

    fn group_of_each(&mut self, keys: &[ArrayRef], rows: usize) -> levee_error::Result<Option<Vec<usize>>> {
        let mut joint = vec![0_u64; rows];
        for (coder, key) in self.keys.iter_mut().zip(keys) {
            let Some(codes) = codes_of(key, coder)? else { return Ok(None) };
            joint.iter_mut().zip(codes).for_each(|(joint, code)| *joint = *joint << u16::BITS | u64::from(code));
        }
        let groups = self.groups.code(&(Arc::new(UInt64Array::from(joint)) as ArrayRef))?;
        Ok(groups.map(|groups| groups.into_iter().map(usize::from).collect()))
    }

    /// Nothing if there is no group.
    pub(super) fn into_results(mut self) -> Result<Option<RecordBatch>> {
        let joint = self.groups.values().as_primitive::<UInt64Type>();
        if joint.is_empty() {
            return Ok(None);
        }
        let mut columns = Vec::new();
        for (place, coder) in (0..self.keys.len() as u32).rev().zip(&self.keys) {
            let codes = joint.unary::<_, UInt16Type>(|joint| (joint >> (place * u16::BITS)) as u16);
            columns.push(take(coder.values(), &codes, None)?);
        }
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(self.step.schema(), columns)?))
    }
}

fn codes_of(key: &ArrayRef, coder: &mut Coder) -> levee_error::Result<Option<Vec<u16>>> {
    let Some(coded) = key.as_dictionary_opt::<Int32Type>() else { return coder.code(key) };
    let Some(of_entries) = coder.code(coded.values())? else { return Ok(None) };
    if coded.null_count() == 0 {
        return Ok(Some(coded.keys().values().iter().map(|entry| of_entries[*entry as usize]).collect()));
    }
    let of_null = coder.code(&new_null_array(&DataType::Utf8, 1))?;
    Ok(of_null.map(|null| coded.keys_iter().map(|entry| entry.map_or(null[0], |entry| of_entries[entry])).collect()))
}
