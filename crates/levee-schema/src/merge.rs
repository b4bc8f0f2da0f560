//! The schema that a MERGE evolves to.
//!
//! It follows from the statement and the two schemas, never from the rows:
//!
//! ```text
//! source schema ──prune to the assigned paths──▶ what the MERGE brings ──merge into the target──▶ new schema
//! ```
//!
//! Nothing is dropped, renamed or moved. What is new goes last, in the source's order and with the source's type.

use levee_error::{Result, refuse};

use crate::types::repeated;
use crate::widen::widens_by_evolution;
use crate::{ColumnPath, DataType, Definition, Field, find_by_any_name, same_name};

/// The target's columns once they can take the `assigned` paths of the source.
///
/// Fails if the source repeats a name, or if a path has types in the two that cannot be merged.
pub fn evolve_for_merge(target: &Definition, source: &[Field], assigned: &[ColumnPath]) -> Result<Vec<Field>> {
    let paths: Vec<_> = assigned.iter().map(|path| path.0.as_slice()).collect();
    let mut columns = target.columns.clone();
    merge_fields(&mut columns, &prune(source, &paths), &ColumnPath::default(), target.properties.type_widening())?;
    Ok(columns)
}

/// Keeps each path, with everything below it and the structs above it.
fn prune(fields: &[Field], paths: &[&[String]]) -> Vec<Field> {
    let keep = |field: &Field| {
        let below = paths.iter().filter_map(|path| path.split_first());
        let below: Vec<_> = below.filter(|(name, _)| same_name(name, &field.name)).map(|(_, rest)| rest).collect();
        if below.iter().any(|rest| rest.is_empty()) {
            return Some(field.clone());
        }
        let DataType::Struct(inner) = &field.data_type else { return None };
        let kept = prune(inner, &below);
        (!kept.is_empty()).then(|| Field::new(&field.name, DataType::Struct(kept)))
    };
    fields.iter().filter_map(keep).collect()
}

fn merge_fields(target: &mut Vec<Field>, source: &[Field], parent: &ColumnPath, widen: bool) -> Result<()> {
    if let Some(name) = repeated(Field::names(source)) {
        refuse!(DuplicateColumns, "The source has {} twice; names do not differ by case alone.", parent.child(name));
    }
    for field in source {
        match find_by_any_name(target, &field.name) {
            Some(index) => merge(&mut target[index].data_type, &field.data_type, &parent.child(&field.name), widen)?,
            None => target.push(field.plain()),
        }
    }
    Ok(())
}

fn merge(target: &mut DataType, source: &DataType, path: &ColumnPath, widen: bool) -> Result<()> {
    if let (DataType::Struct(fields), DataType::Struct(given)) = (&mut *target, source) {
        merge_fields(fields, given, path, widen)?;
    } else if target.nests_like(source) {
        for (part, given) in target.parts_mut().iter_mut().zip(source.parts()) {
            merge(&mut part.data_type, &given.data_type, &path.child(&part.name), widen)?;
        }
    } else if *target == DataType::Void || (widen && widens_by_evolution(target, source)) {
        *target = source.plain();
    } else if !is_assignable(source, target) {
        refuse!(FailedToMergeFields, "{path} is {target} in the target and {source} in the source.");
    }
    Ok(())
}

/// Narrower than a cast: a pair such as boolean and int more likely means that the source has changed its meaning.
fn is_assignable(source: &DataType, target: &DataType) -> bool {
    source == target
        || *source == DataType::Void
        || (source.is_number() && target.is_number())
        || (source.is_temporal() && target.is_temporal())
        || (source.is_text() && (target.is_number() || target.is_temporal() || *target == DataType::Binary))
        || (target.is_text() && !source.is_nested())
}
