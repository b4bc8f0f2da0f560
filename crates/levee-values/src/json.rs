//! The texts that are values of `json` and `jsonb`.
//!
//! A `json` value is any text that parses. A `jsonb` value is respelled as Postgres prints it: members in order, the
//! last of two with one name, numbers without an exponent. No number passes through a float, so none loses a digit.

use std::collections::HashMap;

use levee_error::{Error, Result, error, refuse};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// Numbers with a larger exponent are refused, since their digits are written out.
const MAX_EXPONENT: usize = 1000;
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Zeros {
    Kept,
    /// So that 1.0 equals 1.
    Dropped,
}

fn invalid(cause: serde_json::Error) -> Error {
    error!(CastInvalidInput, "The text is not JSON: {cause}.")
}

/// The JSON value in a text. Fails with `CastInvalidInput` if there is none.
pub fn parse_json(text: &str) -> Result<&RawValue> {
    serde_json::from_str(text).map_err(invalid)
}

/// An object's members as they are written, with any that has another's name.
pub fn json_members(object: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| members.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(object).deserialize_map(Members)
}

/// A JSON text as a `jsonb` value.
pub fn jsonb_text(text: &str) -> Result<String> {
    respelled(parse_json(text)?, Zeros::Kept, 0)
}

/// A text that is the same for all `jsonb` values which are equal.
pub fn jsonb_key(text: &str) -> Result<String> {
    respelled(parse_json(text)?, Zeros::Dropped, 0)
}

fn respelled(value: &RawValue, zeros: Zeros, depth: usize) -> Result<String> {
    let (text, inner) = (value.get(), |value| respelled(value, zeros, depth + 1));
    Ok(match text.as_bytes().first() {
        _ if depth > MAX_DEPTH => refuse!(LimitExceeded, "A jsonb value nests at most {MAX_DEPTH} deep."),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            format!("[{}]", items.into_iter().map(inner).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Some(b'{') => {
            let members: HashMap<String, &RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let mut members = Vec::from_iter(members);
            members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
            let member = |(name, value)| Ok(format!("{}: {}", Value::String(name), inner(value)?));
            format!("{{{}}}", members.into_iter().map(member).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Some(b'-' | b'0'..=b'9') => number(text, 0, zeros)?,
        _ => serde_json::from_str::<Value>(text).map_err(invalid)?.to_string(),
    })
}

/// A number times a power of ten, written out without an exponent.
pub(crate) fn number_text(text: &str, power: isize) -> Result<String> {
    number(text, power, Zeros::Kept)
}

fn number(text: &str, power: isize, zeros: Zeros) -> Result<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let Some(exponent) = exponent.parse::<isize>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)
    else {
        refuse!(CastOverflow, "The number {text} is out of range for jsonb.")
    };
    let (exponent, unsigned) = (exponent + power, mantissa.trim_start_matches('-'));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padding = |count: isize| "0".repeat(count.max(0).unsigned_abs());
    let digits = format!("{}{whole}{fraction}{}", padding(-exponent), padding(exponent - fraction.len().cast_signed()));
    let (whole, fraction) = digits.split_at(whole.len() + exponent.max(0).unsigned_abs());
    let fraction = if zeros == Zeros::Dropped { fraction.trim_end_matches('0') } else { fraction };
    let sign = if mantissa.starts_with('-') && digits.bytes().any(|digit| digit != b'0') { "-" } else { "" };
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Ok(format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_as_postgres_spells_them() {
        let cases = [("1e2", "100"), ("1.50", "1.50"), ("-1.3e-2", "-0.013"), ("1.25e1", "12.5"), ("-0.0", "0.0")];
        for (written, spelled) in cases {
            assert_eq!(number(written, 0, Zeros::Kept).unwrap(), spelled);
        }
        assert_eq!(number("10.00", 0, Zeros::Dropped).unwrap(), "10");
    }
}
