//! A type can be named in Databricks's spelling or in Postgres's, so `STRING` and `text` are the same type. This file
//! maps both to Levee's types.
//!
//! Where the dialect has no column of a type such as `uuid`, another stands in, with a notice. Types that Levee lacks are
//! refused with a hint.

use std::ops::ControlFlow;

use levee_error::{Error, Notice, Result, error, refuse};
use levee_schema::{DataType, Field, Object};
use sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, Expr, TimezoneInfo, TypedString,
    visit_expressions_mut,
};

use crate::dialect::Dialect;

/// Postgres's own limit, which keeps CHAR's padding within reason.
const MAX_LENGTH: u64 = 10 << 20;

/// The type that a cast names. Unlike a column's, it may be one that only a query can hold, such as `regclass`.
///
/// It fails if Levee has no such type, or if a length or precision is out of range.
pub fn cast_type(sql: &Sql, dialect: &Dialect) -> Result<DataType> {
    let custom =
        if let Sql::Custom(name, modifiers) = sql { name.0.last().filter(|_| modifiers.is_empty()) } else { None };
    let custom = custom.and_then(|name| name.as_ident()).map(|name| name.value.to_lowercase());
    Ok(match (sql, custom.as_deref()) {
        (Sql::JSON, _) | (_, Some("json")) => DataType::Json,
        (Sql::JSONB, _) | (_, Some("jsonb")) => DataType::Jsonb,
        (Sql::Regclass, _) => DataType::Reg(Object::Class),
        (_, Some("record")) => DataType::Void,
        (_, Some(name)) if let Some(element) = name.strip_prefix('_').and_then(by_name) => DataType::array(element),
        (_, Some("oid")) => DataType::Oid,
        (_, Some(name)) if let Some(object) = Object::of_type(name) => DataType::Reg(object),
        (Sql::Array(ArrayElemTypeDef::SquareBracket(element, _)), _) => DataType::array(cast_type(element, dialect)?),
        _ => resolve(sql, dialect, &mut Vec::new())?,
    })
}

/// What a client is told of a type that has fewer digits in its dialect than in Postgres.
pub fn fewer_digits(sql: &Sql, dialect: &Dialect) -> Option<Notice> {
    let (written, meaning, exact) = match sql {
        _ if !dialect.warns_of_digits => return None,
        Sql::Float(ExactNumberInfo::None) => ("FLOAT", "has 4 bytes", "DOUBLE"),
        Sql::Decimal(ExactNumberInfo::None) | Sql::Dec(ExactNumberInfo::None) => {
            ("DECIMAL", "is DECIMAL(10,0)", "its digits")
        }
        _ => return None,
    };
    let message = format!("{written} alone {meaning}, as on Databricks. For Postgres's, SET levee.dialect = postgres.");
    Some(Notice { hint: Some(format!("Or write {exact}.")), ..Notice::new(message) })
}

/// An expression of one dialect, with each type spelled so that it means the same in another.
pub(crate) fn pinned_types(mut expression: Expr, from: &Dialect, to: &Dialect) -> Expr {
    fn pin(sql: &mut Sql, from: &Dialect, to: &Dialect) {
        if let Sql::Array(ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element)) = sql {
            return pin(element, from, to);
        }
        *sql = match cast_type(sql, from) {
            meant if meant == cast_type(sql, to) => return,
            Ok(DataType::Float) => Sql::Real,
            Ok(DataType::Double) => Sql::Double(ExactNumberInfo::None),
            Ok(DataType::Timestamp) => Sql::Timestamp(None, TimezoneInfo::WithTimeZone),
            Ok(DataType::TimestampNtz) => Sql::TimestampNtz(None),
            Ok(DataType::Decimal(digits, scale)) => {
                Sql::Decimal(ExactNumberInfo::PrecisionAndScale(digits.into(), scale.into()))
            }
            _ => return,
        };
    }
    let _ = visit_expressions_mut(&mut expression, |part| {
        if let Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) = part {
            pin(data_type, from, to);
        }
        ControlFlow::<()>::Continue(())
    });
    expression
}

pub(crate) fn resolve(sql: &Sql, dialect: &Dialect, notices: &mut Vec<Notice>) -> Result<DataType> {
    notices.extend(fewer_digits(sql, dialect).filter(|notice| !notices.contains(notice)));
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
        Sql::Float(ExactNumberInfo::None) if dialect.float_is_double => DataType::Double,
        Sql::Real | Sql::Float4 | Sql::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(1..=24)) => {
            DataType::Float
        }
        Sql::Double(ExactNumberInfo::None) | Sql::DoublePrecision | Sql::Float8 => DataType::Double,
        Sql::Float(ExactNumberInfo::Precision(25..=53)) => DataType::Double,
        Sql::Numeric(ExactNumberInfo::None) => stand_in(DataType::Decimal(dialect.numeric.0, dialect.numeric.1)),
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => decimal(digits, dialect)?,
        Sql::String(None) | Sql::Text => DataType::String,
        Sql::Varchar(length) | Sql::CharacterVarying(length) | Sql::CharVarying(length) => {
            characters(length.as_ref())?.map_or(DataType::String, DataType::Varchar)
        }
        Sql::Char(length) | Sql::Character(length) => DataType::Char(characters(length.as_ref())?.unwrap_or(1)),
        Sql::Uuid | Sql::JSON | Sql::JSONB if !dialect.has_postgres_types => stand_in(DataType::String),
        Sql::Uuid => DataType::Uuid,
        Sql::JSON => DataType::Json,
        Sql::JSONB => DataType::Jsonb,
        Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => DataType::Time,
        Sql::Interval { fields: None, precision: None | Some(6) } => DataType::Interval,
        Sql::Binary(None) | Sql::Bytea => DataType::Binary,
        Sql::Date => DataType::Date,
        Sql::Timestamp(None | Some(6), TimezoneInfo::WithoutTimeZone) | Sql::TimestampNtz(None | Some(6)) => {
            DataType::TimestampNtz
        }
        Sql::Timestamp(None | Some(6), TimezoneInfo::None) if dialect.timestamp_is_wall_clock => DataType::TimestampNtz,
        Sql::Timestamp(None | Some(6), _) => DataType::Timestamp,
        Sql::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, _)
            | ArrayElemTypeDef::Parenthesis(element),
        ) => DataType::array(resolve(element, dialect, notices)?),
        Sql::Map(key, value) => DataType::map(resolve(key, dialect, notices)?, resolve(value, dialect, notices)?),
        Sql::Struct(fields, _) => {
            let field = |field: &sqlparser::ast::StructField| match &field.field_name {
                Some(name) => Ok(Field::new(&name.value, resolve(&field.field_type, dialect, notices)?)),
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
        "variant" => DataType::Variant,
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
        "time" => DataType::Time,
        "interval" => DataType::Interval,
        "timestamp_ltz" | "timestamptz" => DataType::Timestamp,
        _ => return None,
    })
}

fn decimal(digits: &ExactNumberInfo, dialect: &Dialect) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (dialect.decimal.0.into(), dialect.decimal.1.into()),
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
        Sql::Time(..) => "Use TIME alone, which holds microseconds and no zone.",
        Sql::Interval { .. } => "Use INTERVAL alone.",
        Sql::Timestamp(..) | Sql::TimestampNtz(_) => "Leave the precision out: timestamps hold microseconds.",
        _ if name.contains("serial") => "Only a new column can be serial. Use ADD GENERATED BY DEFAULT AS IDENTITY.",
        _ => {
            "Use BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL, STRING, BINARY, DATE, TIMESTAMP, STRUCT, ARRAY, MAP or VARIANT."
        }
    };
    error!(UnsupportedType, "Levee has no type {name}.").with_hint(hint)
}
