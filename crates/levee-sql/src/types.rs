//! A type can be named in Databricks's spelling or in Postgres's, so `STRING` and `text` are the same type. This file
//! maps both to Levee's types.
//!
//! A few of Postgres's types that Delta lacks, such as `uuid`, are stored as another type, with a notice. The rest are
//! refused with a hint.

use levee_error::{Error, Notice, Result, error, refuse};
use levee_schema::{DataType, Field, Object};
use sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, TimezoneInfo};

/// Postgres's own limit, which keeps CHAR's padding within reason.
const MAX_LENGTH: u64 = 10 << 20;

/// The type that a cast names. Unlike a column's, it may be one that only a query can hold, such as `interval`.
///
/// It fails if Levee has no such type, or if a length or precision is out of range.
pub fn cast_type(sql: &Sql) -> Result<DataType> {
    let custom =
        if let Sql::Custom(name, modifiers) = sql { name.0.last().filter(|_| modifiers.is_empty()) } else { None };
    let custom = custom.and_then(|name| name.as_ident()).map(|name| name.value.to_lowercase());
    Ok(match (sql, custom.as_deref()) {
        (Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone), _) | (_, Some("time")) => {
            DataType::Time
        }
        (Sql::Interval { fields: None, precision: None | Some(6) }, _) | (_, Some("interval")) => DataType::Interval,
        (Sql::Time(..) | Sql::Interval { .. }, _) => {
            refuse!(UnsupportedType, "Levee has no type {}.", sql.to_string().to_lowercase())
        }
        (Sql::JSON, _) | (_, Some("json")) => DataType::Json,
        (Sql::JSONB, _) | (_, Some("jsonb")) => DataType::Jsonb,
        (Sql::Regclass, _) => DataType::Reg(Object::Class),
        (_, Some("oid")) => DataType::Oid,
        (_, Some(name)) if let Some(object) = Object::of_type(name) => DataType::Reg(object),
        (Sql::Array(ArrayElemTypeDef::SquareBracket(element, _)), _) => DataType::array(cast_type(element)?),
        _ => resolve(sql, &mut Vec::new())?,
    })
}

pub(crate) fn resolve(sql: &Sql, notices: &mut Vec<Notice>) -> Result<DataType> {
    let mut stand_in = |data_type: DataType| {
        notices.push(Notice::new(format!("The type {} is stored as {data_type}.", sql.to_string().to_lowercase())));
        data_type
    };
    Ok(match sql {
        Sql::Boolean | Sql::Bool => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Byte,
        Sql::SmallInt(_) | Sql::Int2(_) => DataType::Short,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) => DataType::Int,
        Sql::BigInt(_) | Sql::Int8(_) => DataType::Long,
        Sql::Real | Sql::Float4 | Sql::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(1..=24)) => {
            DataType::Float
        }
        Sql::Double(ExactNumberInfo::None) | Sql::DoublePrecision | Sql::Float8 => DataType::Double,
        Sql::Float(ExactNumberInfo::Precision(25..=53)) => DataType::Double,
        Sql::Numeric(ExactNumberInfo::None) => stand_in(DataType::Decimal(DataType::MAX_PRECISION, 18)),
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => decimal(digits)?,
        Sql::String(None) | Sql::Text => DataType::String,
        Sql::Varchar(length) | Sql::CharacterVarying(length) | Sql::CharVarying(length) => {
            characters(length.as_ref())?.map_or(DataType::String, DataType::Varchar)
        }
        Sql::Char(length) | Sql::Character(length) => DataType::Char(characters(length.as_ref())?.unwrap_or(1)),
        Sql::Uuid | Sql::JSON | Sql::JSONB => stand_in(DataType::String),
        Sql::Binary(None) | Sql::Bytea => DataType::Binary,
        Sql::Date => DataType::Date,
        Sql::Timestamp(None | Some(6), TimezoneInfo::WithoutTimeZone) | Sql::TimestampNtz(None | Some(6)) => {
            DataType::TimestampNtz
        }
        Sql::Timestamp(None | Some(6), _) => DataType::Timestamp,
        Sql::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, _)
            | ArrayElemTypeDef::Parenthesis(element),
        ) => DataType::array(resolve(element, notices)?),
        Sql::Map(key, value) => DataType::map(resolve(key, notices)?, resolve(value, notices)?),
        Sql::Struct(fields, _) => {
            let field = |field: &sqlparser::ast::StructField| match &field.field_name {
                Some(name) => Ok(Field::new(&name.value, resolve(&field.field_type, notices)?)),
                None => refuse!(Syntax, "Each field of {sql} needs a name."),
            };
            DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => {
            let name = name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
            name.as_deref().and_then(by_name).ok_or_else(|| unsupported(sql))?
        }
        _ => return Err(unsupported(sql)),
    })
}

/// The names that are no keywords to sqlparser, or that come quoted or after `pg_catalog.`.
fn by_name(name: &str) -> Option<DataType> {
    Some(match name {
        "void" => DataType::Void,
        "bool" => DataType::Boolean,
        "byte" => DataType::Byte,
        "short" | "int2" => DataType::Short,
        "int4" | "cardinal_number" => DataType::Int,
        "long" | "int8" => DataType::Long,
        "float4" => DataType::Float,
        "float8" => DataType::Double,
        "text" | "varchar" | "bpchar" | "name" | "char" | "sql_identifier" | "character_data" => DataType::String,
        "bytea" => DataType::Binary,
        "date" => DataType::Date,
        "timestamp_ltz" | "timestamptz" => DataType::Timestamp,
        _ => return None,
    })
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (10, 0),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=DataType::MAX_PRECISION), Ok(scale)) if scale <= precision => {
            Ok(DataType::Decimal(precision, scale))
        }
        _ => refuse!(
            UnsupportedType,
            "DECIMAL({precision},{scale}) needs a precision of 1 to 38, and a scale within it."
        ),
    }
}

fn characters(length: Option<&CharacterLength>) -> Result<Option<u32>> {
    match length {
        None | Some(CharacterLength::Max) => Ok(None),
        Some(CharacterLength::IntegerLength { length: length @ 1..=MAX_LENGTH, unit: None }) => {
            Ok(u32::try_from(*length).ok())
        }
        Some(other) => refuse!(UnsupportedType, "A length must be 1 to {MAX_LENGTH} characters, not {other}."),
    }
}

fn unsupported(sql: &Sql) -> Error {
    let name = sql.to_string().to_lowercase();
    let hint = match sql {
        Sql::Time(..) => "Use STRING, or TIMESTAMP_NTZ.",
        Sql::Interval { .. } => "Use BIGINT, for a number of seconds.",
        Sql::Timestamp(..) | Sql::TimestampNtz(_) => "Leave the precision out: timestamps hold microseconds.",
        _ if name.contains("serial") => "Use BIGINT and supply the numbers, or STRING with uuid().",
        _ => "Use BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL, STRING, BINARY, DATE, TIMESTAMP, STRUCT, ARRAY or MAP.",
    };
    error!(UnsupportedType, "Delta tables have no type {name}.").with_hint(hint)
}
