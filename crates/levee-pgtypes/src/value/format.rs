//! The two formats of a value, and the types that a client may declare.

use levee_error::{Result, error, refuse};
use levee_schema::DataType;

use crate::types::{JSON, JSONB};

/// The OID by which a client leaves a parameter's type to the server.
pub const UNKNOWN: u32 = 705;

/// Postgres counts dates and times from 2000-01-01.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// How a value is spelled on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As psql shows it.
    Text,
    /// As the type's `send` function gives it.
    Binary,
}

impl Format {
    /// The formats of `count` values, from no code, one for all, or one for each.
    pub fn each(codes: &[i16], count: usize) -> Result<Vec<Self>> {
        if (codes.len() > 1 && codes.len() != count) || codes.iter().any(|code| !(0..=1).contains(code)) {
            refuse!(InvalidValue, "The format codes {codes:?} do not suit {count} values.");
        }
        Ok((0..count)
            .map(|index| if codes.get(index).or(codes.first()) == Some(&1) { Self::Binary } else { Self::Text })
            .collect())
    }
}

/// The type of a parameter that a client declares. JSON may be text, a struct or a map, so its place decides.
pub fn declared_type(oid: u32) -> Result<Option<DataType>> {
    if [0, UNKNOWN, JSON, JSONB].contains(&oid) {
        return Ok(None);
    }
    let unknown = || error!(UnsupportedType, "Levee has no type for a parameter of OID {oid}; send it as text.");
    crate::types::declared_type(oid).map(Some).ok_or_else(unknown)
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| {
        error!(InvalidEncoding, "A value is not UTF-8 text, or holds a NUL byte.")
            .with_hint("Save or convert the data as UTF-8.")
    })
}
