//! The functions of `json` and `jsonb`, which are held as text.

mod build;
mod change;
mod node;
mod order;
mod path;
mod read;
mod schema;

use arrow::array::{ArrayRef, StringArray};
use levee_error::Result;
use levee_values::{jsonb_key, jsonb_text, parse_json};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: [&[(&str, Body)]; 5] =
    [build::FUNCTIONS, change::FUNCTIONS, path::FUNCTIONS, read::FUNCTIONS, schema::FUNCTIONS];

pub(super) fn validate(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| parse_json(call.text(0, row)).map(|_| Some(call.text(0, row))))
}

pub(super) fn normalize(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| jsonb_text(call.text(0, row)).map(Some))
}

pub(super) fn key(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| jsonb_key(call.text(0, row)).map(Some))
}
