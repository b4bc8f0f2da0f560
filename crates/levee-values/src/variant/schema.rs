//! The shape of a variant, as `schema_of_variant` spells it: `OBJECT<id: BIGINT, tags: ARRAY<STRING>>`.

use std::collections::BTreeMap;

use levee_schema::{DataType, Field, common_type};
use parquet_variant::Variant;

use super::cast::{as_decimal, kind_of};
use crate::value_type;

/// The shape as text.
pub fn variant_schema(value: &Variant<'_, '_>) -> String {
    spelled(&type_of(value))
}

fn type_of(value: &Variant<'_, '_>) -> DataType {
    match value {
        Variant::Object(object) => {
            DataType::Struct(object.iter().map(|(key, member)| Field::new(key, type_of(&member))).collect())
        }
        Variant::List(list) => DataType::array(list.iter().map(|item| type_of(&item)).fold(DataType::Void, merged)),
        _ if let Some((mut unscaled, mut scale)) = as_decimal(value) => {
            while scale > 0 && unscaled % 10 == 0 {
                (unscaled, scale) = (unscaled / 10, scale - 1);
            }
            let digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            DataType::Decimal(digits.max(scale), scale)
        }
        scalar => value_type(&kind_of(scalar)).unwrap_or(DataType::Variant),
    }
}

/// The type that holds both, which may be VARIANT.
fn merged(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (DataType::Void, other) | (other, DataType::Void) => other,
        (DataType::Array(a), DataType::Array(b)) => DataType::array(merged(a.data_type, b.data_type)),
        (DataType::Struct(a), DataType::Struct(b)) => {
            let mut members = BTreeMap::new();
            for Field { name, data_type, .. } in a.into_iter().chain(b) {
                let known = members.remove(&name).unwrap_or(DataType::Void);
                members.insert(name, merged(known, data_type));
            }
            DataType::Struct(members.into_iter().map(|(name, data_type)| Field::new(name, data_type)).collect())
        }
        (a, b) => common_type(&a, &b).unwrap_or(DataType::Variant),
    }
}

fn spelled(data_type: &DataType) -> String {
    let member = |Field { name, data_type, .. }: &Field| {
        let is_plain = levee_schema::quote_name(name) == *name;
        let name = if is_plain { name.clone() } else { format!("`{}`", name.replace('`', "``")) };
        format!("{name}: {}", spelled(data_type))
    };
    match data_type {
        DataType::Struct(members) => format!("OBJECT<{}>", members.iter().map(member).collect::<Vec<_>>().join(", ")),
        DataType::Array(item) => format!("ARRAY<{}>", spelled(&item.data_type)),
        scalar => scalar.to_string().to_uppercase(),
    }
}
