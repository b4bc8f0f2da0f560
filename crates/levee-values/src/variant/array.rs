//! Arrays of variants, and their form in a file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, NullBufferBuilder, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use levee_error::{Error, Result, error};
use parquet_variant::{Variant, VariantBuilder};
use parquet_variant_compute::{VariantArray, unshred_variant};

use crate::Arrow;

const PARTS: [&str; 2] = ["\0metadata", "\0value"];

fn parts(names: [&str; 2], is_nullable: bool) -> Fields {
    names.into_iter().map(|name| Field::new(name, DataType::Binary, is_nullable)).collect()
}

/// How variants are held in memory.
pub(crate) fn variant_type() -> DataType {
    DataType::Struct(parts(PARTS, true))
}

/// How a file holds them.
pub fn stored_variant_type() -> DataType {
    DataType::Struct(parts(["metadata", "value"], false))
}

/// Whether this is how variants are held in memory.
pub fn is_variant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields.first().is_some_and(|first| first.name() == PARTS[0]))
}

fn damaged(cause: arrow::error::ArrowError) -> Error {
    error!(Corrupt, "A variant is damaged: {cause}.")
}

/// Each value of an array. Fails with `Corrupt` if one does not decode.
pub fn each_variant(array: &ArrayRef) -> Result<Vec<Option<Variant<'_, '_>>>> {
    let [metadata, values] = [0, 1].map(|part| array.as_struct().column(part).as_binary::<i32>());
    let decode = |row| Variant::try_new(metadata.value(row), values.value(row)).map_err(damaged);
    (0..array.len()).map(|row| array.is_valid(row).then(|| decode(row)).transpose()).collect()
}

/// An array of some values, each with only the names that it needs.
pub fn variant_array<'m, 'v>(values: impl IntoIterator<Item = Option<Variant<'m, 'v>>>) -> Result<ArrayRef> {
    built(values.into_iter().map(|value| Ok(value.map(|value| VariantBuilder::new().with_value(value)))))
}

pub(super) fn built(values: impl Iterator<Item = Result<Option<VariantBuilder>>>) -> Result<ArrayRef> {
    let (mut names, mut contents, mut nulls) = (BinaryBuilder::new(), BinaryBuilder::new(), NullBufferBuilder::new(0));
    for value in values {
        let value = value?.map(VariantBuilder::finish);
        nulls.append(value.is_some());
        let (metadata, value) = value.unwrap_or_default();
        names.append_value(metadata);
        contents.append_value(value);
    }
    let columns: Vec<ArrayRef> = vec![Arc::new(names.finish()), Arc::new(contents.finish())];
    Ok(Arc::new(StructArray::try_new(parts(PARTS, true), columns, nulls.finish()).or_internal()?))
}

/// From the library's own array, which may be shredded.
pub(super) fn from_library(array: &VariantArray) -> Result<ArrayRef> {
    let whole = unshred_variant(array).map_err(damaged)?;
    let bytes = |part: &ArrayRef| arrow::compute::cast(part, &DataType::Binary).map_err(damaged);
    let columns = vec![bytes(whole.metadata_column())?, bytes(whole.value_column())?];
    Ok(Arc::new(StructArray::try_new(parts(PARTS, true), columns, whole.nulls().cloned()).or_internal()?))
}

/// From a file's struct, shredded or not.
pub(crate) fn read_variants(stored: &ArrayRef) -> Result<ArrayRef> {
    from_library(&VariantArray::try_new(stored).map_err(damaged)?)
}

/// To [`stored_variant_type`].
pub(crate) fn store_variants(array: &ArrayRef) -> Result<ArrayRef> {
    let (_, columns, nulls) = array.as_struct().clone().into_parts();
    Ok(Arc::new(StructArray::try_new(parts(["metadata", "value"], false), columns, nulls).or_internal()?))
}
