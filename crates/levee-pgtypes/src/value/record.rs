//! The text of a `ROW(…)`, which Postgres spells `(1,"a b",)`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, StringArray};
use arrow::datatypes::{DataType as ArrowType, Field};
use levee_error::Result;
use levee_schema::DataType;
use levee_values::{Arrow, Style, entries, field_of, render};

/// The values, with each record as its text. An array of records becomes an array of texts.
pub fn record_texts(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let Some(element) = data_type.element().filter(|element| element.is_record()) {
        let ((offsets, items), item) = (entries(values)?, Field::new_list_field(ArrowType::Utf8, true));
        let texts = ListArray::try_new(item.into(), offsets, record_texts(&items, element)?, values.nulls().cloned());
        return Ok(Arc::new(texts.or_internal()?));
    } else if !data_type.is_record() {
        return Ok(values.clone());
    }
    let fields = data_type.parts().iter().enumerate();
    let fields =
        fields.map(|(at, field)| record_texts(&field_of(values, at)?, &field.data_type)).collect::<Result<Vec<_>>>()?;
    let text =
        |row| Ok(format!("({})", fields.iter().map(|field| cell(field, row)).collect::<Result<Vec<_>>>()?.join(",")));
    let texts = (0..values.len()).map(|row| values.is_valid(row).then(|| text(row)).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

fn cell(field: &ArrayRef, row: usize) -> Result<String> {
    if field.is_null(row) || field.data_type().is_null() {
        return Ok(String::new());
    }
    let text = render(field, row, Style::Postgres)?;
    let is_bare = !text.is_empty() && !text.contains(|c: char| c.is_ascii_whitespace() || "(),\"\\".contains(c));
    Ok(if is_bare { text } else { format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\"")) })
}
