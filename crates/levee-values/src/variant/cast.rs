//! Casts from and to variants. A scalar inside one is cast as it would be outside, and its `null` is NULL.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Date32Type, TimeUnit};
use levee_error::{Error, Result, error, refuse};
use levee_schema::can_cast;
use parquet_variant::Variant;

use super::array::{from_library, is_variant, variant_array};
use super::json::json_text;
use crate::{Arrow, Leaf, Zone, value_type};

type Values<'m, 'v> = [Option<Variant<'m, 'v>>];

/// Values of any type that holds no variant.
pub(crate) fn to_variants(array: &ArrayRef) -> Result<ArrayRef> {
    let variants = parquet_variant_compute::cast_to_variant(array);
    from_library(&variants.map_err(|cause| error!(InvalidVariantCast, "No variant holds the value: {cause}."))?)
}

fn unfit(value: &Variant<'_, '_>, to: &DataType) -> Error {
    let (text, to) = (json_text(value).unwrap_or_default(), value_type(to).map(|to| to.to_string()));
    error!(InvalidVariantCast, "The variant {text:.100} is not a value of type {}.", to.unwrap_or_default())
        .with_hint("try_variant_get gives NULL instead.")
}

/// Variants as values of a type. Scalars are brought to it by `cast`.
pub(crate) fn from_variants(values: &Values<'_, '_>, to: &DataType, cast: Leaf) -> Result<ArrayRef> {
    if is_variant(to) {
        return variant_array(values.iter().cloned());
    }
    let values: Vec<_> = values.iter().map(|value| value.clone().filter(|value| *value != Variant::Null)).collect();
    let nulls = Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    let is_of_kind = |value: &Variant<'_, '_>| match to {
        DataType::List(_) => value.as_list().is_some(),
        DataType::Struct(_) | DataType::Map(..) => value.as_object().is_some(),
        _ => true,
    };
    if let Some(other) = values.iter().flatten().find(|value| !is_of_kind(value)) {
        return Err(unfit(other, to));
    }
    match to {
        DataType::Struct(fields) => {
            let member = |field: &Arc<arrow::datatypes::Field>| {
                let members: Vec<_> =
                    values.iter().map(|value| value.as_ref()?.as_object()?.get(field.name())).collect();
                from_variants(&members, field.data_type(), cast)
            };
            let members = fields.iter().map(member).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), members, nulls).or_internal()?))
        }
        DataType::List(item) => {
            let lists = || values.iter().map(|value| value.as_ref().and_then(Variant::as_list));
            let offsets = OffsetBuffer::from_lengths(lists().map(|list| list.map_or(0, |list| list.len())));
            let items: Vec<_> = lists().flatten().flat_map(|list| list.iter()).map(Some).collect();
            let items = from_variants(&items, item.data_type(), cast)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls).or_internal()?))
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { refuse!(Internal, "A map has no entries.") };
            let objects = || values.iter().map(|value| value.as_ref().and_then(Variant::as_object));
            let offsets = OffsetBuffer::from_lengths(objects().map(|object| object.map_or(0, |object| object.len())));
            let (keys, members): (Vec<_>, Vec<_>) =
                objects().flatten().flat_map(|object| object.iter()).map(|(key, member)| (key, Some(member))).unzip();
            let keys = cast(&(Arc::new(StringArray::from(keys)) as ArrayRef), pair[0].data_type())?;
            crate::check_distinct_keys(&keys, &offsets)?;
            let members = from_variants(&members, pair[1].data_type(), cast)?;
            let pairs = StructArray::try_new(pair.clone(), vec![keys, members], None).or_internal()?;
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, nulls, false).or_internal()?))
        }
        _ => scalars(&values, to, cast),
    }
}

/// The values of each kind are cast together.
fn scalars(values: &Values<'_, '_>, to: &DataType, cast: Leaf) -> Result<ArrayRef> {
    let mut kinds: BTreeMap<DataType, Vec<(usize, &Variant<'_, '_>)>> = BTreeMap::new();
    for (row, value) in values.iter().enumerate().filter_map(|(row, value)| Some((row, value.as_ref()?))) {
        kinds.entry(kind_of(value)).or_default().push((row, value));
    }
    let (mut arrays, mut places) = (vec![new_null_array(to, 1)], vec![(0, 0); values.len()]);
    for (kind, members) in kinds {
        let (rows, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let is_castable =
            if kind.is_null() { *to == DataType::Utf8 } else { can_cast(&value_type(&kind)?, &value_type(to)?) };
        if !is_castable {
            return Err(unfit(members[0], to));
        }
        let own = array_of(&members, &kind)?;
        let first_unfit = |_| {
            let position = (0..own.len()).find(|at| cast(&own.slice(*at, 1), to).is_err());
            unfit(members[position.unwrap_or(0)], to)
        };
        rows.into_iter().enumerate().for_each(|(position, row)| places[row] = (arrays.len(), position));
        arrays.push(cast(&own, to).map_err(first_unfit)?);
    }
    interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places).or_internal()
}

/// The unscaled value and the scale.
pub(super) fn as_decimal(value: &Variant<'_, '_>) -> Option<(i128, u8)> {
    match value {
        Variant::Decimal4(small) => Some((small.integer().into(), small.scale())),
        Variant::Decimal8(medium) => Some((medium.integer().into(), medium.scale())),
        Variant::Decimal16(large) => Some((large.integer(), large.scale())),
        _ => None,
    }
}

/// The type that holds a scalar. An object or an array has `Null`.
pub(super) fn kind_of(value: &Variant<'_, '_>) -> DataType {
    use Variant::*;
    match value {
        _ if let Some((_, scale)) = as_decimal(value) => DataType::Decimal128(38, scale.cast_signed()),
        BooleanTrue | BooleanFalse => DataType::Boolean,
        Int8(_) | Int16(_) | Int32(_) | Int64(_) => DataType::Int64,
        Float(_) => DataType::Float32,
        Double(_) => DataType::Float64,
        Date(_) => DataType::Date32,
        TimestampMicros(_) | TimestampNanos(_) => DataType::Timestamp(TimeUnit::Microsecond, Some(Zone::utc().label())),
        TimestampNtzMicros(_) | TimestampNtzNanos(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
        Binary(_) => DataType::Binary,
        String(_) | ShortString(_) | Time(_) | Uuid(_) => DataType::Utf8,
        _ => DataType::Null,
    }
}

/// Values of one kind. Objects and arrays become their JSON.
fn array_of(values: &[&Variant<'_, '_>], kind: &DataType) -> Result<ArrayRef> {
    let each = values.iter();
    let micros = |value: &&Variant<'_, '_>| match value {
        Variant::TimestampMicros(instant) | Variant::TimestampNanos(instant) => Some(instant.timestamp_micros()),
        Variant::TimestampNtzMicros(local) | Variant::TimestampNtzNanos(local) => {
            Some(local.and_utc().timestamp_micros())
        }
        _ => None,
    };
    let text = |value: &&Variant<'_, '_>| match value {
        Variant::Time(time) => Ok(Some(time.to_string())),
        Variant::Uuid(id) => Ok(Some(id.to_string())),
        _ => value.as_string().map_or_else(|| json_text(value), |text| Ok(text.to_owned())).map(Some),
    };
    Ok(match kind {
        DataType::Boolean => Arc::new(each.map(|value| value.as_boolean()).collect::<BooleanArray>()),
        DataType::Int64 => Arc::new(each.map(|value| value.as_int64()).collect::<Int64Array>()),
        DataType::Float32 => Arc::new(each.map(|value| value.as_f32()).collect::<Float32Array>()),
        DataType::Float64 => Arc::new(each.map(|value| value.as_f64()).collect::<Float64Array>()),
        DataType::Decimal128(..) => {
            let unscaled: Decimal128Array = each.map(|value| Some(as_decimal(value)?.0)).collect();
            Arc::new(unscaled.with_data_type(kind.clone()))
        }
        DataType::Date32 => {
            Arc::new(each.map(|value| value.as_naive_date().map(Date32Type::from_naive_date)).collect::<Date32Array>())
        }
        DataType::Timestamp(..) => {
            Arc::new(each.map(micros).collect::<TimestampMicrosecondArray>().with_data_type(kind.clone()))
        }
        DataType::Binary => Arc::new(each.map(|value| value.as_u8_slice()).collect::<BinaryArray>()),
        _ => Arc::new(each.map(text).collect::<Result<StringArray>>()?),
    })
}
