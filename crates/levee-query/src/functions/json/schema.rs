//! Databricks's `schema_of_json`: the type that `from_json` would need for a text.

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::StringArray;
use levee_error::error;
use serde_json::Value;

use crate::functions::call::Body;

pub(super) const FUNCTIONS: &[(&str, Body)] = &[("schema_of_json", |call| {
    call.map::<StringArray, _>(|row| {
        let value = serde_json::from_str(call.text(0, row));
        let value = value.map_err(|cause| error!(CastInvalidInput, "The text is not JSON: {cause}."))?;
        Ok(Some(Shape::of(&value).to_string()))
    })
})];

#[derive(Default, PartialEq)]
enum Shape {
    #[default]
    Unknown,
    Scalar(&'static str),
    Array(Box<Shape>),
    Struct(BTreeMap<String, Shape>),
}

impl Shape {
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Scalar("BOOLEAN"),
            Value::Number(number) => Self::Scalar(if number.is_i64() { "BIGINT" } else { "DOUBLE" }),
            Value::String(_) => Self::Scalar("STRING"),
            Value::Array(items) => Self::Array(items.iter().map(Self::of).fold(Self::Unknown, Self::merged).into()),
            Value::Object(members) => {
                Self::Struct(members.iter().map(|(name, value)| (name.clone(), Self::of(value))).collect())
            }
        }
    }

    fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known,
            (one, other) if one == other => one,
            (Self::Scalar("BIGINT" | "DOUBLE"), Self::Scalar("BIGINT" | "DOUBLE")) => Self::Scalar("DOUBLE"),
            (Self::Array(one), Self::Array(other)) => Self::Array(one.merged(*other).into()),
            (Self::Struct(mut fields), Self::Struct(others)) => {
                for (name, other) in others {
                    let field = fields.entry(name).or_default();
                    *field = std::mem::take(field).merged(other);
                }
                Self::Struct(fields)
            }
            _ => Self::Scalar("STRING"),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |(name, shape): (&String, &Self)| {
            let is_plain = name.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
            match is_plain && name.starts_with(|first: char| !first.is_ascii_digit()) {
                true => format!("{name}: {shape}"),
                false => format!("`{}`: {shape}", name.replace('`', "``")),
            }
        };
        match self {
            Self::Unknown => f.write_str("STRING"),
            Self::Scalar(name) => f.write_str(name),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Struct(fields) => write!(f, "STRUCT<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
        }
    }
}
