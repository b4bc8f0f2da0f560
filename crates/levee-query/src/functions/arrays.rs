//! Postgres's ways with arrays: their literals, their bounds and their subscripts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType as ArrowType, Field, Int32Type, Int64Type};
use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_error::{Result, refuse};
use levee_schema::DataType;
use levee_values::{Arrow, Zone, arrow_type, cast, entries, from_text};

use super::kernel::kernel;

/// The name of a list's items if it is one of Postgres's `int2vector`s or `oidvector`s, whose subscripts start at 0.
pub const ZERO_BASED: &str = "zero_based";
pub(crate) const ARRAY_OF_ROWS: &str = "array_of_rows";

pub fn is_zero_based(array: &ArrowType) -> bool {
    matches!(array, ArrowType::List(item) if item.name() == ZERO_BASED)
}

fn lower_bound(array: &ArrayRef) -> i32 {
    (!is_zero_based(array.data_type())).into()
}

pub(super) fn functions() -> [ScalarUDF; 5] {
    [
        bound("array_lower", |first, _| first),
        bound("array_upper", |first, length| first + length - 1),
        subscripts(),
        positions(),
        expand(),
    ]
}

/// `'{1,2}'` as an array.
pub fn from_literal(text: Expr, to: &DataType, zone: &Zone) -> Expr {
    let (to, arrow, zone) = (to.clone(), arrow_type(to, zone), zone.clone());
    let (name, recipe) = (format!("read_{to}"), super::Recipe::FromLiteral(to.clone(), zone.clone()));
    let body =
        move |texts: &[ArrayRef], _: &ArrowType| from_text(cast(&texts[0], &ArrowType::Utf8)?.as_string(), &to, &zone);
    recipe.making(kernel(name, move |_| Ok(arrow.clone()), body)).call(vec![text])
}

/// Marks a scalar subquery as that of `ARRAY(subquery)`. The call is replaced before the plan runs.
pub fn array_of_rows(subquery: Expr) -> Expr {
    let typing = |arguments: &[ArrowType]| Ok(ArrowType::new_list(arguments[0].clone(), true));
    kernel(ARRAY_OF_ROWS, typing, |_, _| refuse!(Unsupported, "ARRAY(subquery) cannot stand here."))
        .call(vec![subquery])
}

/// The element type of a function's first argument, if it has so many.
fn element(arguments: &[ArrowType], count: usize) -> Result<ArrowType> {
    match arguments.first().filter(|_| arguments.len() == count) {
        Some(ArrowType::List(item)) => Ok(item.data_type().clone()),
        _ => refuse!(TypeMismatch, "The function takes an array{}.", if count > 1 { " and a dimension" } else { "" }),
    }
}

/// Each array's length in the dimension that is asked for. Only the first has one.
fn lengths(arguments: &[ArrayRef]) -> Result<Vec<i32>> {
    let (offsets, dimensions) = (entries(&arguments[0])?.0, cast(&arguments[1], &ArrowType::Int32)?);
    let spans = offsets.windows(2).zip(dimensions.as_primitive::<Int32Type>());
    Ok(spans.map(|(ends, dimension)| if dimension == Some(1) { ends[1] - ends[0] } else { 0 }).collect())
}

fn bound(name: &str, of: fn(i32, i32) -> i32) -> ScalarUDF {
    kernel(
        name,
        |arguments| element(arguments, 2).map(|_| ArrowType::Int32),
        move |arguments, _| {
            let bound = |length| (length > 0).then(|| of(lower_bound(&arguments[0]), length));
            Ok(Arc::new(lengths(arguments)?.into_iter().map(bound).collect::<Int32Array>()))
        },
    )
}

/// What `generate_subscripts` returns, as one array.
fn subscripts() -> ScalarUDF {
    let typing = |arguments: &[ArrowType]| element(arguments, 2).map(|_| ArrowType::new_list(ArrowType::Int32, true));
    kernel("array_subscripts", typing, |arguments, _| {
        let first = lower_bound(&arguments[0]);
        let lists = lengths(arguments)?.into_iter().map(|length| Some((first..first + length).map(Some)));
        Ok(Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)))
    })
}

/// What WITH ORDINALITY adds, as one array.
fn positions() -> ScalarUDF {
    let typing = |arguments: &[ArrowType]| element(arguments, 1).map(|_| ArrowType::new_list(ArrowType::Int64, true));
    kernel("array_positions_from_one", typing, |arguments, _| {
        let offsets = entries(&arguments[0])?.0;
        let lists = offsets.windows(2).map(|ends| Some((1..=i64::from(ends[1] - ends[0])).map(Some)));
        Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)))
    })
}

/// Each element `x` with its position `n` from 1.
fn expand() -> ScalarUDF {
    let fields = |element| vec![Field::new("x", element, true), Field::new("n", ArrowType::Int32, true)];
    let typing = move |arguments: &[ArrowType]| {
        Ok(ArrowType::new_list(ArrowType::Struct(fields(element(arguments, 1)?).into()), true))
    };
    kernel("array_with_positions", typing, move |arguments, _| {
        let (offsets, items): (OffsetBuffer<i32>, _) = entries(&arguments[0])?;
        let positions = Int32Array::from_iter_values(offsets.windows(2).flat_map(|ends| 1..=ends[1] - ends[0]));
        let pairs =
            StructArray::try_new(fields(items.data_type().clone()).into(), vec![items, Arc::new(positions)], None);
        let pairs = Arc::new(pairs.or_internal()?);
        let item = Arc::new(Field::new_list_field(pairs.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(item, offsets, pairs, arguments[0].nulls().cloned()).or_internal()?))
    })
}
