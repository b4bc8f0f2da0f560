//! Comparing values as SQL does, and choosing among them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, make_comparator};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, is_not_null};
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
};
use levee_error::Result;
use levee_values::{Arrow, DAY_NANOS, entries};

use super::call::{Call, Comparison};
use super::json;
use crate::error::too_many_rows;

/// Arrow orders floats by their bits, which tells the two zeros apart, and NaNs by their sign. It ranks a day above any
/// number of hours; as in Postgres, an interval's key is its length, with months of 30 days.
pub(super) fn key(call: &Call<'_>) -> Result<ArrayRef> {
    let values = &call.arguments[0];
    Ok(match values.data_type() {
        ArrowType::Float32 => {
            let canonical = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(canonical))
        }
        ArrowType::Float64 => {
            let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
        }
        ArrowType::Interval(_) => {
            let lengths = values.as_primitive::<IntervalMonthDayNanoType>().unary::<_, Decimal128Type>(|span| {
                let days = i128::from(span.months) * 30 + i128::from(span.days);
                days * i128::from(DAY_NANOS) + i128::from(span.nanoseconds)
            });
            Arc::new(lengths.with_data_type(call.result.clone()))
        }
        ArrowType::List(_) => return keys_of_elements(call),
        _ => return json::key(call),
    })
}

fn keys_of_elements(call: &Call<'_>) -> Result<ArrayRef> {
    let (offsets, items) = entries(&call.arguments[0])?;
    let item = super::nested::item_of(call.result)?;
    let keys = key(&Call { rows: items.len(), arguments: &[items], result: item.data_type(), zone: call.zone })?;
    super::nested::list(call.result, offsets, keys, call.nulls())
}

/// True if it holds for some element, and otherwise NULL if a NULL was compared.
pub(super) fn any(call: &Call<'_>, comparison: Comparison) -> Result<ArrayRef> {
    let (operands, arrays) = (&call.arguments[0], &call.arguments[1]);
    let (offsets, items) = entries(arrays)?;
    let order = make_comparator(operands, &items, SortOptions::default()).or_internal()?;
    let (operand_nulls, item_nulls) = (operands.logical_nulls(), items.logical_nulls());
    let truth = |row: usize| {
        let mut unknown = false;
        for item in offsets[row] as usize..offsets[row + 1] as usize {
            let is_null = |nulls: &Option<arrow::buffer::NullBuffer>, at| nulls.as_ref().is_some_and(|n| n.is_null(at));
            if is_null(&operand_nulls, row) || is_null(&item_nulls, item) {
                unknown = true;
            } else if comparison.holds(order(row, item)) {
                return Some(true);
            }
        }
        (!unknown && arrays.is_valid(row)).then_some(false)
    };
    Ok(Arc::new((0..call.rows).map(|row| truth(row).filter(|_| arrays.is_valid(row))).collect::<BooleanArray>()))
}

pub(super) fn coalesce(call: &Call<'_>) -> Result<ArrayRef> {
    let mut found = call.arguments[0].clone();
    for next in &call.arguments[1..] {
        if found.logical_null_count() == 0 || *call.result == ArrowType::Null {
            break;
        }
        found = zip(&is_not_null(&found).or_internal()?, &found, next).or_internal()?;
    }
    Ok(found)
}

pub(super) fn only_row(call: &Call<'_>) -> Result<ArrayRef> {
    match call.arguments[0].as_primitive::<Int64Type>().iter().flatten().any(|count| count > 1) {
        true => Err(too_many_rows()),
        false => Ok(call.arguments[1].clone()),
    }
}
