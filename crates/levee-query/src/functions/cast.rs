//! Casts.

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::compute::concat;
use levee_error::{Result, refuse};
use levee_schema::Shape;
use levee_values::{Arrow, from_text, reshape, value_type};

use super::call::Call;

pub(super) fn cast(call: &Call<'_>) -> Result<ArrayRef> {
    levee_values::cast(&call.arguments[0], call.result)
}

pub(super) fn try_cast(call: &Call<'_>) -> Result<ArrayRef> {
    let (values, to) = (&call.arguments[0], call.result);
    levee_values::cast(values, to).or_else(|_| {
        let one = |row| levee_values::cast(&values.slice(row, 1), to).unwrap_or_else(|_| new_null_array(to, 1));
        let singles: Vec<_> = (0..values.len()).map(one).chain([new_empty_array(to)]).collect();
        concat(&singles.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()
    })
}

pub(super) fn narrow(call: &Call<'_>, shape: &Shape, length: Option<u32>) -> Result<ArrayRef> {
    let narrowed = reshape(&call.arguments[0], shape, call.result, levee_values::narrow)?;
    if let Some(length) = length
        && let Some(long) =
            narrowed.as_string::<i32>().iter().flatten().find(|text| text.chars().count() > length as usize)
    {
        refuse!(CastOverflow, "A text of {} characters does not fit varchar({length}).", long.chars().count());
    }
    Ok(narrowed)
}

pub(super) fn parse(call: &Call<'_>) -> Result<ArrayRef> {
    from_text(call.arguments[0].as_string(), &value_type(call.result)?, call.zone)
}
