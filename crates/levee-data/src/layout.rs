//! How a table's columns lie in a Parquet file: under physical names and field ids, without void columns.
//!
//! A file keeps the schema under which it was written. So each of the table's fields is looked for in the file, at
//! every depth, by its physical name or its id and never by its position in a struct:
//!
//! ```text
//! table    total (col-1f)    note (col-9c)
//! file     col-77            col-1f           total is column 1, note is NULL, and the dropped col-77 is not read
//! ```
//!
//! Only the parts of arrays and maps, which have no names of their own, go by position.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Fields};
use levee_schema::{DataType, Field, Mapping, Shape, Source, same_name};
use levee_values::{Zone, arrow_type, stored_variant_type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// Parquet cannot hold a group with nothing in it. So one whose fields are all void gets this one, which is all NULL.
const FILLER: &str = "_levee_filler";

/// The stored form of these fields, each with its position among them and the shape that leads there.
pub(crate) fn stored_fields<'a>(fields: impl Iterator<Item = (usize, &'a Field)>) -> (Fields, Vec<Source>) {
    let (mut fields, mut sources): (Vec<_>, Vec<_>) = fields
        .filter(|(_, field)| field.data_type != DataType::Void)
        .map(|(index, field)| {
            let (data_type, shape) = stored_type(&field.data_type);
            let id = field.id().map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
            let stored = ArrowField::new(field.physical_name(), data_type, true).with_metadata(HashMap::from_iter(id));
            (stored, Some((index, shape)))
        })
        .unzip();
    if fields.is_empty() {
        fields.push(ArrowField::new(FILLER, ArrowType::Boolean, true));
        sources.push(None);
    }
    (fields.into(), sources)
}

fn stored_type(data_type: &DataType) -> (ArrowType, Shape) {
    if *data_type == DataType::Variant {
        return (stored_variant_type(), Shape::Cast);
    } else if !data_type.is_nested() {
        return (arrow_type(&data_type.nearest_in_delta(), &Zone::utc()), Shape::Cast);
    }
    let (parts, sources) = stored_fields(data_type.parts().iter().enumerate());
    let stored = match (data_type, &parts[..]) {
        (DataType::Array(_), [element]) => ArrowType::List(element.clone()),
        (DataType::Map(_), [key, value]) => {
            let entry = vec![Arc::new((**key).clone().with_nullable(false)), value.clone()];
            ArrowType::Map(Arc::new(ArrowField::new_struct("key_value", entry, false)), false)
        }
        _ => ArrowType::Struct(parts),
    };
    (stored, Shape::Parts(sources))
}

fn stores_field(stored: &ArrowField, field: &Field, mapping: Mapping) -> bool {
    let id = stored.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse::<i64>().ok());
    match (mapping, id, field.id()) {
        (Mapping::Id, Some(stored), Some(wanted)) => stored == wanted,
        _ => same_name(stored.name(), field.physical_name()),
    }
}

fn stored_parts(stored: &ArrowType) -> Fields {
    match stored {
        ArrowType::Struct(fields) => fields.clone(),
        ArrowType::List(item) | ArrowType::LargeList(item) => Fields::from([item.clone()]),
        ArrowType::Map(entry, _) => stored_parts(entry.data_type()),
        _ => Fields::empty(),
    }
}

/// Where a file holds a field, if it does.
pub(crate) fn find_stored(stored: &Fields, field: &Field, mapping: Mapping) -> Source {
    let index = stored.iter().position(|candidate| stores_field(candidate, field, mapping))?;
    source(stored, index, field, mapping)
}

fn source(stored: &Fields, index: usize, field: &Field, mapping: Mapping) -> Source {
    let held = stored.get(index)?.data_type();
    if held.is_null() || field.data_type == DataType::Void {
        return None;
    }
    let inside = stored_parts(held);
    let parts = field.data_type.parts().iter();
    let shape = match &field.data_type {
        DataType::Struct(_) => Shape::Parts(parts.map(|part| find_stored(&inside, part, mapping)).collect()),
        DataType::Array(_) | DataType::Map(_) => {
            Shape::Parts(parts.enumerate().map(|(index, part)| source(&inside, index, part, mapping)).collect())
        }
        _ => Shape::Cast,
    };
    Some((index, shape))
}

/// Whether a file holds a column or field that is not among `fields`.
pub(crate) fn has_extra_fields(stored: &Fields, fields: &[Field], mapping: Mapping) -> bool {
    fn inside(stored: &ArrowField, field: &Field, mapping: Mapping) -> bool {
        let stored = stored_parts(stored.data_type());
        let parts = field.data_type.parts();
        match field.data_type.is_struct() {
            true => has_extra_fields(&stored, parts, mapping),
            false => stored.iter().zip(parts).any(|(stored, part)| inside(stored, part, mapping)),
        }
    }
    let surplus = |stored: &Arc<ArrowField>| {
        fields
            .iter()
            .find(|field| stores_field(stored, field, mapping))
            .is_none_or(|field| inside(stored, field, mapping))
    };
    stored.iter().filter(|stored| stored.name() != FILLER).any(surplus)
}
