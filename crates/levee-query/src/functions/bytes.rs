//! Binary values, and their spellings as text.

use arrow::array::{ArrayRef, BinaryArray, Int32Array, StringArray};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use levee_error::{Result, error, refuse};
use levee_values::parse_bytea;

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("encode", encode),
    ("decode", decode),
    ("base64", |call| call.map::<StringArray, _>(|row| Ok(Some(BASE64_STANDARD.encode(call.bytes(0, row)))))),
    ("unbase64", |call| call.map::<BinaryArray, _>(|row| from_base64(call.text(0, row)).map(Some))),
    ("as_characters", |call| {
        call.map::<StringArray, String>(|row| Ok(Some(call.bytes(0, row).iter().copied().map(char::from).collect())))
    }),
    ("as_bytes", |call| {
        call.map::<BinaryArray, Vec<u8>>(|row| Ok(Some(call.text(0, row).chars().map(|sign| sign as u8).collect())))
    }),
    ("set_byte", set_byte),
    ("convert_to", |call| call.map::<BinaryArray, _>(|row| encoded(call.text(0, row), call.text(1, row)).map(Some))),
    ("convert_from", |call| call.map::<StringArray, _>(|row| decoded(call.bytes(0, row), call.text(1, row)).map(Some))),
    ("get_byte", |call| call.map::<Int32Array, _>(|row| Ok(Some(call.bytes(0, row)[byte_place(call, row)?].into())))),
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

fn byte_place(call: &Call<'_>, row: usize) -> Result<usize> {
    let (length, wanted) = (call.bytes(0, row).len(), call.long(1, row));
    let place = usize::try_from(wanted).ok().filter(|place| *place < length);
    place.ok_or_else(|| error!(InvalidArrayIndex, "There is no byte {wanted} among {length}, counted from 0."))
}

fn set_byte(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<BinaryArray, _>(|row| {
        let mut bytes = call.bytes(0, row).to_vec();
        bytes[byte_place(call, row)?] = call.int(2, row) as u8;
        Ok(Some(bytes))
    })
}

/// The encodings of text that the library reads as others, or does not write, are told apart here.
enum Charset {
    /// Each character below this is one byte.
    Direct(u32),
    Utf16 {
        is_little: bool,
        has_mark: bool,
    },
    Other(&'static Encoding),
}

fn charset(name: &str) -> Result<Charset> {
    Ok(match &name.to_lowercase().replace(['-', '_'], "")[..] {
        "usascii" | "ascii" => Charset::Direct(0x80),
        "iso88591" | "latin1" => Charset::Direct(0x100),
        form @ ("utf16" | "utf16be" | "utf16le") => {
            Charset::Utf16 { is_little: form == "utf16le", has_mark: form == "utf16" }
        }
        _ => Charset::Other(
            Encoding::for_label_no_replacement(name.to_lowercase().replace("win1", "windows-1").as_bytes())
                .filter(|encoding| encoding.output_encoding() == *encoding)
                .ok_or_else(|| error!(InvalidValue, "Levee knows no encoding '{name}'."))?,
        ),
    })
}

fn encoded(text: &str, name: &str) -> Result<Vec<u8>> {
    let bytes = match charset(name)? {
        Charset::Direct(limit) => text.chars().map(|sign| (u32::from(sign) < limit).then_some(sign as u8)).collect(),
        Charset::Utf16 { is_little, has_mark } => {
            let units = (has_mark && !text.is_empty()).then_some(0xfeff).into_iter().chain(text.encode_utf16());
            Some(units.flat_map(if is_little { u16::to_le_bytes } else { u16::to_be_bytes }).collect())
        }
        Charset::Other(encoding) => {
            Some(encoding.encode(text)).filter(|(.., lost)| !lost).map(|(bytes, ..)| bytes.into())
        }
    };
    bytes.ok_or_else(|| error!(InvalidEncoding, "The text has a character that {name} lacks."))
}

fn decoded(bytes: &[u8], name: &str) -> Result<String> {
    let strictly = |encoding: &'static Encoding, bytes| {
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(String::from)
    };
    let text = match charset(name)? {
        Charset::Direct(limit) => {
            bytes.iter().map(|byte| (u32::from(*byte) < limit).then_some(char::from(*byte))).collect()
        }
        Charset::Utf16 { is_little, has_mark } => {
            let marked = Encoding::for_bom(bytes).filter(|_| has_mark);
            let (encoding, mark) = marked.unwrap_or((if is_little { UTF_16LE } else { UTF_16BE }, 0));
            strictly(encoding, &bytes[mark..])
        }
        Charset::Other(encoding) => strictly(encoding, bytes),
    };
    text.ok_or_else(|| error!(InvalidEncoding, "The bytes are not text in {name}."))
}
