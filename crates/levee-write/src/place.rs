//! Putting an assigned value in its place in a stored row.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{filter, is_not_null};
use levee_error::{Result, error};
use levee_plan::{Assignment, Change, Effect, Placement, Supply, Unsupplied};
use levee_schema::{ColumnPath, Field, Shape, Source};
use levee_sql::When;
use levee_values::{
    Arrow, cast, each_with_value, enforce_limits, field_of, keep_hidden, keep_unsupplied, replace_field, reshape,
    set_field,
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

/// A column's old values, with a stored value in the place that is assigned. `columns` are those that are stored.
pub(crate) fn put(
    assignment: &Assignment,
    columns: &[Field],
    column: &ArrayRef,
    mut value: ArrayRef,
) -> Result<ArrayRef> {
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
        check_nothing_hidden_is_lost(place_at(columns, path), placement, &old()?, &value)?;
        value = keep_hidden(&old()?, value, &placement.shape)?;
    }
    set_field(column, inside, value)
}

fn place_at<'a>(columns: &'a [Field], path: &[usize]) -> &'a Field {
    path[1..].iter().fold(&columns[path[0]], |parent, position| &parent.data_type.parts()[*position])
}

/// The hidden fields of a place that lie inside an array or a map. Nothing tells which new element is which old one, so
/// an assignment cannot keep their values.
fn unkept<'a>(place: &'a Field, shape: &Shape, is_in_collection: bool) -> Vec<&'a Field> {
    let Shape::Parts(sources) = shape else { return Vec::new() };
    let is_in_collection = is_in_collection || place.data_type.is_collection();
    let inside = |(part, source): (&'a Field, &Source)| match source {
        Some((_, shape)) => unkept(part, shape, is_in_collection),
        None => Vec::from_iter(is_in_collection.then_some(part)),
    };
    place.data_type.parts().iter().zip(sources).flat_map(inside).collect()
}

fn check_nothing_hidden_is_lost(place: &Field, placement: &Placement, old: &ArrayRef, new: &ArrayRef) -> Result<()> {
    let mut hidden = unkept(place, &placement.shape, false);
    hidden.retain(|field| !field.is_hidden());
    if hidden.is_empty() {
        return Ok(());
    }
    let (replaced, mut lost) = (filter(old, &is_not_null(new).or_internal()?).or_internal()?, None);
    each_with_value(&replaced, place, &mut |field| lost = lost.or(hidden.contains(&field).then_some(&field.name)))?;
    lost.map_or(Ok(()), |name| {
        let assigned = &placement.seen.name;
        Err(error!(
            OldShape,
            "Assigning `{assigned}` in this shape would lose the values of `{name}`, which was added since."
        )
        .with_detail("That field lies inside an array or a map, which is assigned whole."))
    })
}

/// The ids of the columns and fields whose values the rows that a change rewrites still have.
pub(crate) fn kept_columns(Change { rules, row_rules, .. }: &Change) -> BTreeSet<i64> {
    let columns = &row_rules.definition.columns;
    let mut kept = Field::ids(columns);
    for rule in rules.iter().filter(|rule| rule.when != When::NotMatched) {
        let Effect::Write(assignments) = &rule.effect else { continue };
        for Assignment { path, placement, .. } in assignments.iter().filter(|assignment| !assignment.path.is_empty()) {
            let lost = placement.iter().flat_map(|placement| unkept(place_at(columns, path), &placement.shape, false));
            kept = &kept - &Field::ids(&lost.filter(|field| field.is_hidden()).cloned().collect::<Vec<_>>());
        }
    }
    kept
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
