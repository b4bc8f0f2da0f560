//! Building maps, and reaching into structs, arrays and maps.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Int64Type};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use levee_error::{Result, refuse, suggestion};
use levee_schema::same_name;
use levee_values::{Arrow, cast, check_distinct_keys, column_type, entries, field_of};

use super::kernel::{kernel, on_arrays};
use crate::external;

/// The name under which `map(…)` is registered.
pub const MAP: &str = "map_of_pairs";

/// `s.a`, whatever the case of `a`. Of an array of structs, the array of that field.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct StructField {
    /// The field's name after a dot.
    label: String,
    signature: Signature,
}

impl StructField {
    pub fn call(parent: Expr, name: &str) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Self { label: format!(".{name}"), signature }).call(vec![parent])
    }

    /// The parent and the field's name, if the expression is such a call.
    pub(crate) fn of(expression: &Expr) -> Option<(&Expr, &str)> {
        let Expr::ScalarFunction(call) = expression else { return None };
        let function: &dyn Any = call.func.inner().as_ref();
        Some((call.args.first()?, function.downcast_ref::<Self>()?.field_name()))
    }

    pub(super) fn field_name(&self) -> &str {
        &self.label[1..]
    }

    fn locate(&self, parent: &ArrowType) -> Result<(usize, ArrowType)> {
        let name = self.field_name();
        match parent {
            ArrowType::Struct(fields) => match fields.iter().position(|field| same_name(field.name(), name)) {
                Some(index) => Ok((index, fields[index].data_type().clone())),
                None => {
                    let nearest = suggestion(name, fields.iter().map(|field| field.name()));
                    refuse!(FieldNotFound, "There is no field `{name}` in {}.{nearest}", column_type(parent)?)
                }
            },
            ArrowType::List(item) => {
                self.locate(item.data_type()).map(|(at, field)| (at, ArrowType::new_list(field, true)))
            }
            other => refuse!(FieldNotFound, "A value of type {} has no field `{name}`.", column_type(other)?),
        }
    }

    fn extract(&self, parent: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
        let (ArrowType::List(_), ArrowType::List(item)) = (parent.data_type(), to) else {
            return field_of(parent, self.locate(parent.data_type())?.0);
        };
        let (offsets, items) = entries(parent)?;
        let fields = self.extract(&items, item.data_type())?;
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, fields, parent.nulls().cloned()).or_internal()?))
    }
}

impl ScalarUDFImpl for StructField {
    fn name(&self) -> &str {
        &self.label
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[ArrowType]) -> datafusion::common::Result<ArrowType> {
        self.locate(&arguments[0]).map(|(_, field)| field).map_err(external)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        on_arrays(call, |arguments, to| self.extract(&arguments[0], to))
    }
}

/// `map(k1, v1, k2, v2, …)`. The planner has given the keys one type, and the values one.
pub(super) fn map() -> ScalarUDF {
    let typing = |arguments: &[ArrowType]| {
        if !arguments.len().is_multiple_of(2) || arguments.chunks(2).any(|pair| *pair != arguments[..2]) {
            refuse!(TypeMismatch, "map(…) takes keys of one type, each followed by a value, and values of one type.");
        }
        let entry = vec![
            ArrowField::new("key", arguments[0].clone(), false),
            ArrowField::new("value", arguments[1].clone(), true),
        ];
        Ok(ArrowType::Map(Arc::new(ArrowField::new_struct("entries", entry, false)), false))
    };
    kernel(MAP, typing, build_map)
}

fn build_map(arguments: &[ArrayRef], to: &ArrowType) -> Result<ArrayRef> {
    let (ArrowType::Map(entry, _), rows, pairs) = (to, arguments[0].len(), arguments.len() / 2) else {
        refuse!(Internal, "map(…) was typed as {to}.")
    };
    let ArrowType::Struct(fields) = entry.data_type() else { refuse!(Internal, "A map has no entries.") };
    let order: Vec<_> = (0..rows).flat_map(|row| (0..pairs).map(move |pair| (pair, row))).collect();
    let side =
        |first| interleave(&arguments.iter().skip(first).step_by(2).map(AsRef::as_ref).collect::<Vec<_>>(), &order);
    let (keys, values) = (side(0).or_internal()?, side(1).or_internal()?);
    if keys.logical_null_count() > 0 {
        refuse!(NullMapKey, "A map's key cannot be NULL.");
    }
    let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(pairs, rows));
    check_distinct_keys(&keys, &offsets)?;
    let pairs = StructArray::try_new(fields.clone(), vec![keys, values], None).or_internal()?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, None, false).or_internal()?))
}

/// `element_at(map, key)`, or `element_at(array, n)` from 1 and backwards from -1. What is not there is NULL.
pub(super) fn element_function() -> ScalarUDF {
    let typing = |arguments: &[ArrowType]| match arguments {
        [ArrowType::List(item), index] if index.is_integer() || index.is_null() => Ok(item.data_type().clone()),
        [ArrowType::Map(entry, _), _] if let ArrowType::Struct(pair) = entry.data_type() => {
            Ok(pair[1].data_type().clone())
        }
        _ => refuse!(TypeMismatch, "element_at takes an array and a position, or a map and a key."),
    };
    let body = |arguments: &[ArrayRef], _: &ArrowType| {
        let (offsets, items) = entries(&arguments[0])?;
        let spans = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).enumerate();
        let (values, found): (_, Vec<_>) = if matches!(arguments[0].data_type(), ArrowType::Map(..)) {
            let keys = items.as_struct().column(0);
            let compare =
                make_comparator(keys, &cast(&arguments[1], keys.data_type())?, SortOptions::default()).or_internal()?;
            (
                items.as_struct().column(1),
                spans.map(|(row, mut span)| span.find(|&key| compare(key, row).is_eq())).collect(),
            )
        } else {
            let positions = cast(&arguments[1], &ArrowType::Int64)?;
            let nth = |((_, mut span), n): ((usize, std::ops::Range<usize>), Option<i64>)| {
                let skipped = usize::try_from(n?.unsigned_abs()).ok()?.checked_sub(1)?;
                if n? > 0 { span.nth(skipped) } else { span.nth_back(skipped) }
            };
            (&items, spans.zip(positions.as_primitive::<Int64Type>()).map(nth).collect())
        };
        take(values, &found.into_iter().map(|index| Some(index? as u64)).collect::<UInt64Array>(), None).or_internal()
    };
    kernel("element_at", typing, body)
}

pub fn element_at(collection: Expr, key: Expr) -> Expr {
    element_function().call(vec![collection, key])
}

/// The one element of an array that gathers a scalar subquery's rows.
pub(crate) fn only_element(rows: Expr) -> Expr {
    let typing = |arguments: &[ArrowType]| match &arguments[0] {
        ArrowType::List(item) => Ok(item.data_type().clone()),
        other => Ok(other.clone()),
    };
    let body = |arguments: &[ArrayRef], _: &ArrowType| {
        let (offsets, items) = entries(&arguments[0])?;
        let only = |ends: &[i32]| match ends[1] - ends[0] {
            0 => Ok(None),
            1 => Ok(Some(u64::from(ends[0].unsigned_abs()))),
            _ => Err(crate::failure::too_many_rows()),
        };
        take(&items, &offsets.windows(2).map(only).collect::<Result<UInt64Array>>()?, None).or_internal()
    };
    super::Recipe::OnlyElement.making(kernel("only_element", typing, body)).call(vec![rows])
}
