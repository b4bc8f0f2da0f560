//! Variants from JSON text, and as that.
//!
//! A number without an exponent becomes an integer or a decimal if it has up to 38 digits, as in Spark. The library's
//! own parser would make a double of each fraction, and so change its value.

use std::collections::HashSet;
use std::fmt::Write;

use arrow::array::{ArrayRef, StringArray};
use levee_error::{Error, Result, error, refuse};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use parquet_variant_json::VariantToJson;
use serde_json::value::RawValue;

use super::array::{built, each_variant};
use crate::Arrow;
use crate::style::json_float;

const MAX_DEPTH: usize = 128;
/// Spark's own limit.
const MAX_BYTES: usize = 16 << 20;

/// JSON texts as variants. If it `tries`, a text that is none gives NULL, and else it fails with `MalformedJson`.
pub fn parse_variants(texts: &StringArray, tries: bool) -> Result<ArrayRef> {
    built(texts.iter().map(|text| match text.map(parsed).transpose() {
        Err(_) if tries => Ok(None),
        outcome => outcome,
    }))
}

fn malformed(cause: serde_json::Error) -> Error {
    error!(MalformedJson, "The text is not JSON: {cause}.")
}

fn parsed(text: &str) -> Result<VariantBuilder> {
    if text.len() > MAX_BYTES {
        refuse!(LimitExceeded, "A variant is made of at most 16 MB of JSON.");
    }
    let mut builder = VariantBuilder::new();
    append(serde_json::from_str(text).map_err(malformed)?, &mut builder, 0).map(|()| builder)
}

fn append(value: &RawValue, builder: &mut impl VariantBuilderExt, depth: usize) -> Result<()> {
    let text = value.get();
    match text.as_bytes().first() {
        _ if depth > MAX_DEPTH => refuse!(LimitExceeded, "A variant nests at most {MAX_DEPTH} deep."),
        Some(b'[') => {
            let (items, mut list): (Vec<&RawValue>, _) =
                (serde_json::from_str(text).map_err(malformed)?, builder.try_new_list().or_internal()?);
            items.into_iter().try_for_each(|item| append(item, &mut list, depth + 1))?;
            list.finish();
        }
        Some(b'{') => {
            let members = crate::json_members(text).map_err(malformed)?;
            let (mut object, mut keys) = (builder.try_new_object().or_internal()?, HashSet::new());
            for (key, member) in &members {
                if !keys.insert(key) {
                    refuse!(MalformedJson, "An object has the key `{key}` twice, and a variant would lose one value.");
                }
                append(member, &mut ObjectFieldBuilder::new(key, &mut object), depth + 1)?;
            }
            object.finish();
        }
        Some(b'"') => builder.append_value(serde_json::from_str::<String>(text).map_err(malformed)?.as_str()),
        Some(b'n') => builder.append_value(Variant::Null),
        Some(first @ (b't' | b'f')) => builder.append_value(*first == b't'),
        _ => builder.append_value(number(text)?),
    }
    Ok(())
}

fn number(text: &str) -> Result<Variant<'static, 'static>> {
    let integer = (text.parse::<i8>().map(Variant::from))
        .or_else(|_| text.parse::<i16>().map(Variant::from))
        .or_else(|_| text.parse::<i32>().map(Variant::from))
        .or_else(|_| text.parse::<i64>().map(Variant::from));
    let double = || text.parse::<f64>().ok().filter(|value| value.is_finite()).map(Variant::from);
    let number = integer.ok().or_else(|| decimal(text)).or_else(double);
    number.ok_or_else(|| error!(MalformedJson, "The number {text:.50} is out of range for a variant."))
}

fn decimal(text: &str) -> Option<Variant<'static, 'static>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (unscaled, scale) = (format!("{whole}{fraction}").parse::<i128>().ok()?, u8::try_from(fraction.len()).ok()?);
    let small = || VariantDecimal4::try_new(unscaled.try_into().ok()?, scale).ok().map(Variant::from);
    let medium = || VariantDecimal8::try_new(unscaled.try_into().ok()?, scale).ok().map(Variant::from);
    small().or_else(medium).or_else(|| VariantDecimal16::try_new(unscaled, scale).ok().map(Variant::from))
}

/// Each variant as JSON, with the keys of an object in order.
pub(crate) fn variant_texts(array: &ArrayRef) -> Result<StringArray> {
    each_variant(array)?.iter().map(|value| value.as_ref().map(json_text).transpose()).collect()
}

pub(super) fn json_text(value: &Variant<'_, '_>) -> Result<String> {
    let mut text = String::new();
    write_json(value, &mut text).map(|()| text)
}

fn write_json(value: &Variant<'_, '_>, out: &mut String) -> Result<()> {
    match value {
        Variant::Object(object) => {
            out.push('{');
            for (position, (key, member)) in object.iter().enumerate() {
                write!(out, "{}{}:", if position > 0 { "," } else { "" }, serde_json::Value::from(key)).ok();
                write_json(&member, out)?;
            }
            out.push('}');
        }
        Variant::List(list) => {
            out.push('[');
            for (position, item) in list.iter().enumerate() {
                out.extend((position > 0).then_some(','));
                write_json(&item, out)?;
            }
            out.push(']');
        }
        Variant::Float(value) => json_float(*value, out),
        Variant::Double(value) => json_float(*value, out),
        scalar => out.push_str(&scalar.to_json_string().or_internal()?),
    }
    Ok(())
}
