//! The functions of VARIANT.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use levee_error::{Result, refuse};
use levee_values::{Arrow, Variant, VariantPath, each_variant, parse_variants, variant_array, variant_schema};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("parse_json", |call| parse_variants(call.arguments[0].as_string(), false)),
    ("try_parse_json", |call| parse_variants(call.arguments[0].as_string(), true)),
    ("variant_part", part),
    ("is_variant_null", is_null),
    ("schema_of_variant", schema),
    ("variant_explode", members),
];

/// What a path leads to. It is parsed again only where it differs from the last row's.
fn part(call: &Call<'_>) -> Result<ArrayRef> {
    let (mut parts, mut last) = (Vec::with_capacity(call.rows), ("$", VariantPath::default()));
    for (whole, text) in each_variant(&call.arguments[0])?.into_iter().zip(call.arguments[1].as_string::<i32>()) {
        if let Some(text) = text.filter(|text| *text != last.0) {
            last = (text, VariantPath::parse(text)?);
        }
        parts.push(text.and(whole).and_then(|whole| last.1.follow(whole)));
    }
    variant_array(parts)
}

/// False, and not NULL, for SQL's NULL.
fn is_null(call: &Call<'_>) -> Result<ArrayRef> {
    let values = each_variant(&call.arguments[0])?;
    Ok(Arc::new(values.iter().map(|value| Some(*value == Some(Variant::Null))).collect::<BooleanArray>()))
}

fn schema(call: &Call<'_>) -> Result<ArrayRef> {
    let values = each_variant(&call.arguments[0])?;
    Ok(Arc::new(values.iter().map(|value| value.as_ref().map(variant_schema)).collect::<StringArray>()))
}

/// The position, the key and the value of each member of an object or an array. Any other value has none.
fn members(call: &Call<'_>) -> Result<ArrayRef> {
    let DataType::List(item) = call.result else { refuse!(Internal, "The members are no array.") };
    let DataType::Struct(fields) = item.data_type() else { refuse!(Internal, "A member is no struct.") };
    let (mut keys, mut values, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for whole in each_variant(&call.arguments[0])? {
        let members: Vec<_> = match &whole {
            Some(Variant::Object(object)) => object.iter().map(|(key, value)| (Some(key), value)).collect(),
            Some(Variant::List(list)) => list.iter().map(|value| (None, value)).collect(),
            _ => Vec::new(),
        };
        counts.push(members.len());
        for (key, value) in members {
            keys.push(key);
            values.push(Some(value));
        }
    }
    let positions = Int32Array::from_iter_values(counts.iter().flat_map(|count| (0..).take(*count)));
    let columns: Vec<ArrayRef> = vec![Arc::new(positions), Arc::new(StringArray::from(keys)), variant_array(values)?];
    let members = Arc::new(StructArray::try_new(fields.clone(), columns, None).or_internal()?);
    let nulls = call.arguments[0].nulls().cloned();
    Ok(Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::from_lengths(counts), members, nulls).or_internal()?))
}
