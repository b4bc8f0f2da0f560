//! What a column's own declaration demands of its values: NOT NULL, the lengths of VARCHAR and CHAR, and the form of a
//! `json`, a `jsonb` or a `uuid`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StringArray, StructArray};
use arrow::compute::nullif;
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Result, error, refuse};
use levee_schema::{ColumnPath, DataType, Field};

use crate::{Arrow, entries, field_of, jsonb_text, parse_json, uuid_text};

/// Checks values that already have the field's type, and returns them as they are stored: a CHAR is padded.
pub fn enforce_limits(array: &ArrayRef, field: &Field, path: &ColumnPath) -> Result<ArrayRef> {
    if !field.nullable && array.logical_null_count() > 0 {
        refuse!(NotNullViolated, "{path} is NOT NULL, and a row has NULL there.");
    }
    let limited = |inner: &DataType| {
        matches!(inner, DataType::Varchar(_) | DataType::Char(_))
            || inner.is_formatted_text()
            || inner.parts().iter().any(|part| !part.nullable)
    };
    if !field.data_type.contains(&limited) {
        return Ok(array.clone());
    }
    let parts = field.data_type.parts();
    let check = |values: &ArrayRef, part: &Field| enforce_limits(values, part, &path.child(&part.name));
    let check_fields = |parent: &ArrayRef| {
        let columns = parts.iter().enumerate().map(|(index, part)| check(&field_of(parent, index)?, part));
        let fields = parent.as_struct().fields().clone();
        StructArray::try_new(fields, columns.collect::<Result<_>>()?, parent.nulls().cloned()).or_internal()
    };
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        ArrowType::Struct(_) => Arc::new(check_fields(array)?),
        ArrowType::List(item) => {
            let (offsets, items) = entries(array)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, check(&items, &parts[0])?, nulls).or_internal()?)
        }
        ArrowType::Map(entry, _) => {
            let (offsets, pairs) = entries(array)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, check_fields(&pairs)?, nulls, false).or_internal()?)
        }
        _ if field.data_type.is_formatted_text() => {
            Arc::new(formatted(array.as_string(), &field.data_type).map_err(|bad| bad.in_column(path.name()))?)
        }
        _ => Arc::new(fit_length(array.as_string(), &field.data_type, path)?),
    })
}

fn formatted(strings: &StringArray, data_type: &DataType) -> Result<StringArray> {
    let format = |text: &str| match data_type {
        DataType::Jsonb => jsonb_text(text),
        DataType::Uuid => uuid_text(text),
        _ => parse_json(text).map(|_| text.to_owned()),
    };
    strings.iter().map(|text| text.map(format).transpose()).collect()
}

/// As SQL has it, spaces past the limit are cut and are no error.
fn fit_length(strings: &StringArray, data_type: &DataType, path: &ColumnPath) -> Result<StringArray> {
    let (DataType::Varchar(limit) | DataType::Char(limit)) = data_type else { return Ok(strings.clone()) };
    let (limit, padded) = (*limit as usize, matches!(data_type, DataType::Char(_)));
    let fit = |text: &str| {
        let (kept, excess) = text.split_at(text.char_indices().nth(limit).map_or(text.len(), |(at, _)| at));
        if excess.bytes().any(|byte| byte != b' ') {
            return Err(error!(TooLong, "{path} is {data_type}, and a value has {} characters.", text.chars().count()));
        }
        Ok(kept.to_owned() + &" ".repeat(if padded { limit - kept.chars().count() } else { 0 }))
    };
    strings.iter().map(|text| text.map(fit).transpose()).collect()
}

/// A partition column's values as Delta reads them back, which is with NULL for an empty one.
pub fn empty_as_null(values: ArrayRef, column: &Field) -> Result<ArrayRef> {
    let empty = match values.data_type() {
        _ if matches!(column.data_type, DataType::Char(_)) => return Ok(values),
        ArrowType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), str::is_empty),
        ArrowType::Binary => BooleanArray::from_unary(values.as_binary::<i32>(), <[u8]>::is_empty),
        _ => return Ok(values),
    };
    nullif(&values, &empty).or_internal()
}
