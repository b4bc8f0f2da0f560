//! Levee's types as Postgres's.

use levee_schema::{DataType, Result, refuse};

pub(crate) const UNKNOWN: u32 = 705;
pub(super) const JSON: u32 = 114;
pub(super) const JSONB: u32 = 3802;
pub(super) const UUID: u32 = 2950;

/// Postgres counts dates and times from 2000-01-01.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// Each scalar's OID, its array's, and the type that a parameter declared so has.
const SCALARS: [(u32, u32, DataType); 16] = [
    (16, 1000, DataType::Boolean),
    (17, 1001, DataType::Binary),
    (19, 1003, DataType::String),
    (20, 1016, DataType::Long),
    (21, 1005, DataType::Short),
    (23, 1007, DataType::Int),
    (25, 1009, DataType::String),
    (700, 1021, DataType::Float),
    (701, 1022, DataType::Double),
    (1042, 1014, DataType::String),
    (1043, 1015, DataType::String),
    (1082, 1182, DataType::Date),
    (1114, 1115, DataType::TimestampNtz),
    (1184, 1185, DataType::Timestamp),
    (1700, 1231, DataType::Decimal(38, 18)),
    (UUID, 2951, DataType::String),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Binary,
}

impl Format {
    /// The formats of `count` values, from no code, one for all, or one for each.
    pub(crate) fn each(codes: &[i16], count: usize) -> Result<Vec<Self>> {
        if (codes.len() > 1 && codes.len() != count) || codes.iter().any(|code| !(0..=1).contains(code)) {
            refuse!(InvalidValue, "The format codes {codes:?} do not suit {count} values.");
        }
        Ok((0..count)
            .map(|index| if codes.get(index).or(codes.first()) == Some(&1) { Self::Binary } else { Self::Text })
            .collect())
    }
}

pub(crate) fn oid(data_type: &DataType) -> u32 {
    match data_type {
        DataType::Boolean => 16,
        DataType::Binary => 17,
        DataType::Long => 20,
        DataType::Byte | DataType::Short => 21,
        DataType::Int => 23,
        DataType::String | DataType::Void => 25,
        DataType::Float => 700,
        DataType::Double => 701,
        DataType::Char(_) => 1042,
        DataType::Varchar(_) => 1043,
        DataType::Date => 1082,
        DataType::TimestampNtz => 1114,
        DataType::Timestamp => 1184,
        DataType::Decimal(..) => 1700,
        DataType::Array(element) => {
            SCALARS.iter().find(|(scalar, ..)| *scalar == oid(&element.data_type)).map_or(JSON, |(_, array, _)| *array)
        }
        DataType::Struct(_) | DataType::Map(_) => JSON,
    }
}

pub(crate) fn type_size(data_type: &DataType) -> i16 {
    match data_type {
        DataType::Boolean => 1,
        DataType::Byte | DataType::Short => 2,
        DataType::Int | DataType::Float | DataType::Date => 4,
        DataType::Long | DataType::Double | DataType::Timestamp | DataType::TimestampNtz => 8,
        _ => -1,
    }
}

pub(crate) fn type_modifier(data_type: &DataType) -> i32 {
    const HEADER: i32 = 4;
    match data_type {
        DataType::Varchar(length) | DataType::Char(length) => length.cast_signed().saturating_add(HEADER),
        DataType::Decimal(precision, scale) => (i32::from(*precision) << 16 | i32::from(*scale)) + HEADER,
        _ => -1,
    }
}

/// The type of a parameter that a client declares. JSON may be text, a struct or a map, so its place decides.
pub(crate) fn declared_type(oid: u32) -> Result<Option<DataType>> {
    match SCALARS.iter().find(|(scalar, array, _)| oid == *scalar || oid == *array) {
        Some((scalar, _, data_type)) if oid == *scalar => Ok(Some(data_type.clone())),
        Some((_, _, element)) => Ok(Some(DataType::array(element.clone()))),
        None if [0, UNKNOWN, JSON, JSONB].contains(&oid) => Ok(None),
        None => refuse!(UnsupportedType, "Levee has no type for a parameter of OID {oid}; send it as text."),
    }
}
