//! Binary values, and their spellings as text.

use arrow::array::{ArrayRef, BinaryArray, Int32Array, StringArray};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use levee_error::{Result, error, refuse};
use levee_values::parse_bytea;

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("encode", encode),
    ("decode", decode),
    ("base64", |call| call.map::<StringArray, _>(|row| Ok(Some(BASE64_STANDARD.encode(call.bytes(0, row)))))),
    ("unbase64", |call| call.map::<BinaryArray, _>(|row| from_base64(call.text(0, row)).map(Some))),
    ("byte_length", |call| call.map::<Int32Array, _>(|row| Ok(i32::try_from(call.bytes(0, row).len()).ok()))),
];

/// Postgres ends a line of base64 after this many bytes, which are 76 characters.
const BYTES_IN_A_LINE: usize = 57;

fn encode(call: &Call<'_>) -> Result<ArrayRef> {
    let line = |bytes: &[u8]| BASE64_STANDARD.encode(bytes) + if bytes.len() == BYTES_IN_A_LINE { "\n" } else { "" };
    let escaped = |byte: &u8| match byte {
        0 | 128.. => format!("\\{byte:03o}"),
        b'\\' => "\\\\".to_owned(),
        _ => char::from(*byte).to_string(),
    };
    call.map::<StringArray, String>(|row| {
        let bytes = call.bytes(0, row);
        Ok(Some(match call.text(1, row).to_lowercase().as_str() {
            "hex" => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            "base64" => bytes.chunks(BYTES_IN_A_LINE).map(line).collect(),
            "base64pad" => BASE64_STANDARD.encode(bytes),
            "escape" => bytes.iter().map(escaped).collect(),
            other => refuse!(InvalidValue, "encode takes 'hex', 'base64' or 'escape', not '{other}'."),
        }))
    })
}

fn decode(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<BinaryArray, _>(|row| {
        let text = call.text(0, row);
        Ok(Some(match call.text(1, row).to_lowercase().as_str() {
            "hex" => parse_bytea(&format!("\\x{text}"))?,
            "base64" | "base64pad" => from_base64(text)?,
            "escape" => parse_bytea(text)?,
            other => refuse!(InvalidValue, "decode takes 'hex', 'base64' or 'escape', not '{other}'."),
        }))
    })
}

fn from_base64(text: &str) -> Result<Vec<u8>> {
    let digits: String = text.split_ascii_whitespace().collect();
    let decoded = BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('='));
    decoded.map_err(|cause| error!(InvalidValue, "The text is not base64: {cause}"))
}
