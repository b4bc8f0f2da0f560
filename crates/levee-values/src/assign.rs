//! Changing part of a struct, as UPDATE and MERGE do.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use levee_error::Result;
use levee_schema::{Shape, Source};

use crate::{Arrow, field_of};

/// Replaces the field at a path of positions. A NULL struct on the way becomes one whose other fields are NULL.
pub fn set_field(old: &ArrayRef, path: &[usize], value: ArrayRef) -> Result<ArrayRef> {
    let Some((&target, rest)) = path.split_first() else { return Ok(value) };
    let fields = old.as_struct().fields();
    let mut columns = (0..fields.len()).map(|index| field_of(old, index)).collect::<Result<Vec<_>>>()?;
    columns[target] = set_field(&columns[target], rest, value)?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None).or_internal()?))
}

/// The same, but a NULL struct on the way stays NULL.
pub fn replace_field(old: &ArrayRef, path: &[usize], value: ArrayRef) -> Result<ArrayRef> {
    let Some((&target, rest)) = path.split_first() else { return Ok(value) };
    let (fields, mut columns, nulls) = old.as_struct().clone().into_parts();
    columns[target] = replace_field(&columns[target], rest, value)?;
    Ok(Arc::new(StructArray::try_new(fields, columns, nulls).or_internal()?))
}

/// `new`, with the old values of the struct fields that `shape` did not supply. A struct that keeps a field is NULL
/// only where both are.
pub fn keep_unsupplied(old: &ArrayRef, new: ArrayRef, shape: &Shape) -> Result<ArrayRef> {
    let (Shape::Parts(sources), Some(supplied)) = (shape, new.as_struct_opt()) else { return Ok(new) };
    let mut columns = Vec::new();
    let mut keeps = false;
    for (index, source) in sources.iter().enumerate() {
        let before = field_of(old, index)?;
        columns.push(match source {
            None => before,
            Some((_, shape)) => keep_unsupplied(&before, field_of(&new, index)?, shape)?,
        });
        keeps |= leaves_out(source.as_ref().map(|(_, shape)| shape), supplied.column(index));
    }
    let nulls = match (new.nulls(), old.nulls()) {
        (nulls, _) if !keeps => nulls.cloned(),
        (Some(new), Some(old)) => Some(NullBuffer::new(new.inner() | old.inner())),
        _ => None,
    };
    Ok(Arc::new(StructArray::try_new(supplied.fields().clone(), columns, nulls).or_internal()?))
}

/// `new`, with the old values of the struct fields that its writer cannot see, and that `shape` therefore lacks. They
/// go with a struct that becomes NULL.
pub fn keep_hidden(old: &ArrayRef, new: ArrayRef, shape: &Shape) -> Result<ArrayRef> {
    let (Shape::Parts(sources), Some(seen)) = (shape, new.as_struct_opt()) else { return Ok(new) };
    let field = |(index, source): (usize, &Source)| match source {
        None => field_of(old, index),
        Some((_, shape)) => keep_hidden(&field_of(old, index)?, seen.column(index).clone(), shape),
    };
    let columns = sources.iter().enumerate().map(field).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(seen.fields().clone(), columns, new.nulls().cloned()).or_internal()?))
}

/// Whether this field, or one reached through structs alone, is not supplied.
fn leaves_out(shape: Option<&Shape>, field: &ArrayRef) -> bool {
    match (shape, field.as_struct_opt()) {
        (None, _) => true,
        (Some(Shape::Parts(sources)), Some(inner)) => {
            sources.iter().zip(inner.columns()).any(|(source, field)| leaves_out(source.as_ref().map(|s| &s.1), field))
        }
        _ => false,
    }
}
