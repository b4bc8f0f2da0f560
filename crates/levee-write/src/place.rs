//! Putting an assigned value in its place in a stored row.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef};
use levee_error::{Result, error};
use levee_plan::{Assignment, Placement, Supply, Unsupplied};
use levee_schema::{ColumnPath, Field, Shape, Source};
use levee_values::{
    cast, each_with_value, enforce_limits, field_of, keep_hidden, keep_unsupplied, replace_field, reshape, set_field,
};

/// A value of the type that the statement sees, under the type that is stored.
pub(crate) fn as_stored(assignment: &Assignment, mut value: ArrayRef) -> Result<ArrayRef> {
    let Some(Placement { seen, shape, to }) = &assignment.placement else { return Ok(value) };
    let mut gone = None;
    each_with_value(&value, seen, &mut |field| gone = gone.or(field.is_gone().then_some(&field.name)))?;
    if let Some(name) = gone {
        return Err(error!(ColumnDropped, "`{name}` has been dropped since, and so takes only NULL."));
    }
    // What this shape could not read back is refused.
    if seen.data_type.is_text() {
        value = enforce_limits(&value, seen, &ColumnPath::of(&seen.name))?;
    }
    reshape(&value, shape, to, cast).map_err(|bad| bad.in_column(&seen.name))
}

/// A column's old values, with a stored value in the place that is assigned.
pub(crate) fn put(assignment: &Assignment, column: &ArrayRef, mut value: ArrayRef) -> Result<ArrayRef> {
    let Assignment { path, supply, shape, unsupplied, placement, to: _ } = assignment;
    let inside = &path[1..];
    if matches!(supply, Supply::Conversion(_)) {
        return replace_field(column, inside, value);
    }
    let old = || inside.iter().try_fold(column.clone(), |parent, position| field_of(&parent, *position));
    if *unsupplied == Unsupplied::Kept {
        let supplied = placement.as_ref().map(|placement| supplied_of_stored(&placement.shape, shape));
        value = keep_unsupplied(&old()?, value, supplied.as_ref().unwrap_or(shape))?;
    }
    if let Some(placement) = placement {
        value = keep_hidden(&old()?, value, &placement.shape)?;
    }
    set_field(column, inside, value)
}

/// Which stored parts a value supplies, given which of those that are seen it does. A hidden part counts as supplied,
/// since it must not keep a struct from becoming NULL.
fn supplied_of_stored(stored: &Shape, supplied: &Shape) -> Shape {
    let (Shape::Parts(stored), Shape::Parts(supplied)) = (stored, supplied) else { return Shape::Cast };
    let part = |source: &Source| match source {
        Some((seen, inner)) => supplied[*seen].as_ref().map(|(from, shape)| (*from, supplied_of_stored(inner, shape))),
        None => Some((0, Shape::Cast)),
    };
    Shape::Parts(stored.iter().map(part).collect())
}

/// Notes the id of the place at a path, and of all around it and inside it, where these values are not all NULL.
pub(crate) fn note_filled(
    mut fields: &[Field],
    path: &[usize],
    values: &ArrayRef,
    filled: &mut BTreeSet<i64>,
) -> Result<()> {
    let Some((last, around)) = path.split_last().filter(|_| values.logical_null_count() < values.len()) else {
        return Ok(());
    };
    for position in around {
        filled.extend(fields[*position].id());
        fields = fields[*position].data_type.parts();
    }
    each_with_value(values, &fields[*last], &mut |field| filled.extend(field.id()))
}
