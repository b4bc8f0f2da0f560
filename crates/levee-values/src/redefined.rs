//! A table's rows under another of its schemas.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type, SchemaRef};
use levee_error::{Result, refuse};
use levee_schema::{Field, Source, pair_columns};
use serde::{Deserialize, Serialize};

use crate::{
    Arrow, Style, Zone, arrow_schema, batch_of, cast, entries, field_of, read_as, render, reshape, value_type,
};

/// Brings rows from one schema of a table to another, in which each type is as wide. A column that is new is NULL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Projection {
    sources: Vec<Source>,
    columns: Vec<Field>,
    zone: Zone,
    #[serde(skip)]
    schema: std::sync::OnceLock<SchemaRef>,
}

impl Projection {
    /// It gives timestamps in `zone`.
    pub fn new(from: &[Field], to: &[Field], zone: &Zone) -> Self {
        Self { sources: pair_columns(from, to), columns: to.to_vec(), zone: zone.clone(), schema: Default::default() }
    }

    /// The rows under the second schema.
    pub fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let schema = self.schema.get_or_init(|| arrow_schema(&self.columns, &self.zone));
        let column = |(source, field): (&Source, &FieldRef)| match source {
            Some((index, _)) if rows.column(*index).data_type().is_null() => {
                Ok(new_null_array(field.data_type(), rows.num_rows()))
            }
            Some((index, shape)) => reshape(rows.column(*index), shape, field.data_type(), read_as),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        };
        batch_of(
            schema.clone(),
            self.sources.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?,
            rows.num_rows(),
        )
    }
}

/// Takes back a widening. A value that would change is an error, except that a DOUBLE becomes the nearest FLOAT.
pub fn narrow(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let narrowed = cast(values, to)?;
    let changed = match (values.as_primitive_opt::<Float64Type>(), narrowed.as_primitive_opt::<Float32Type>()) {
        _ if values.data_type() == to || values.data_type().is_null() => None,
        (Some(wide), Some(floats)) => {
            wide.iter().zip(floats).position(|(wide, float)| wide.map(f64::is_finite) != float.map(f32::is_finite))
        }
        _ => distinct(values, &read_as(&narrowed, values.data_type())?).or_internal()?.values().set_indices().next(),
    };
    match changed {
        Some(row) => refuse!(CastOverflow, "{} does not fit {}.", render(values, row, Style::Cast)?, value_type(to)?),
        None => Ok(narrowed),
    }
}

/// Visits a field and each field inside it, if any of the values is not NULL there.
pub fn each_with_value<'f>(values: &ArrayRef, field: &'f Field, visit: &mut impl FnMut(&'f Field)) -> Result<()> {
    if values.logical_null_count() == values.len() {
        return Ok(());
    }
    visit(field);
    let holder = if field.data_type.is_collection() { entries(values)?.1 } else { values.clone() };
    for (index, part) in field.data_type.parts().iter().enumerate() {
        let inner = if field.data_type.element().is_some() { holder.clone() } else { field_of(&holder, index)? };
        each_with_value(&inner, part, visit)?;
    }
    Ok(())
}
