//! Which types may be cast to which, judged before any row is read.

use crate::{DataType, same_name};

/// Whether an ANSI cast exists. Parts of nested types pair up by position.
pub fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    if from.nests_like(to) {
        let (from, to) = (from.parts(), to.parts());
        return from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(&a.data_type, &b.data_type));
    }
    match (from, to) {
        (Void, _) => true,
        (_, Void) => false,
        _ if from == to || to.is_text() => true,
        (Variant, _) => !to.contains(&DataType::is_stored_as_text),
        (_, Variant) => !from.contains(&|inner| inner.is_stored_as_text() || matches!(inner, Variant | Oid | Reg(_))),
        _ if from.is_text() => !to.is_nested(),
        (Json | Jsonb, _) => to.is_json() || to.is_number() || *to == Boolean,
        (Timestamp | TimestampNtz | Interval, Time) | (Time, Interval) => true,
        (Boolean | Timestamp, _) if to.is_number() => true,
        (_, Boolean | Timestamp) if from.is_number() => true,
        _ => (from.is_number() && to.is_number()) || (from.is_temporal() && to.is_temporal()),
    }
}

/// Whether Postgres would cast on assignment, and so change a column's type without being told how.
pub fn casts_on_assignment(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Array(from), DataType::Array(to)) => casts_on_assignment(&from.data_type, &to.data_type),
        (_, DataType::Time) | (DataType::Time, DataType::Interval) => !from.is_text() && can_cast(from, to),
        _ => {
            let kinds = [DataType::is_number, DataType::is_temporal, DataType::is_json];
            from == to || to.is_text() || kinds.iter().any(|is_of_kind| is_of_kind(from) && is_of_kind(to))
        }
    }
}

/// The narrowest type that holds values of both.
///
/// This one table serves comparisons, CASE, COALESCE, USING, UNION, VALUES and arrays. No value is changed on its way
/// there, except that a BIGINT or a decimal that meets a float is rounded to a DOUBLE.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        _ if a.is_text() && b.is_text() => String,
        (Json, Jsonb) | (Jsonb, Json) => Jsonb,
        (Uuid, other) | (other, Uuid) if other.is_text() => Uuid,
        (Reg(_), other) | (other, Reg(_)) => {
            common_type(&Oid, other).filter(|common| common.integer_digits().is_some())?
        }
        (Vector(element), other) | (other, Vector(element)) => {
            common_type(&DataType::array((**element).clone()), other)?
        }
        (Oid, other) | (other, Oid) => common_type(&Long, other)?,
        (Float | Double, other) | (other, Float | Double) if other.is_number() => Double,
        (Decimal(..), _) | (_, Decimal(..)) => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (a.digits()?, b.digits()?);
            let (whole, scale) = (whole_a.max(whole_b), scale_a.max(scale_b));
            (whole + scale <= DataType::MAX_PRECISION).then_some(Decimal(whole + scale, scale))?
        }
        (Timestamp, other) | (other, Timestamp) if other.is_temporal() => Timestamp,
        (Date, TimestampNtz) | (TimestampNtz, Date) => TimestampNtz,
        _ if a.nests_like(b) && a.parts().len() == b.parts().len() => {
            // The fields of a ROW(…) have no names to compare, and take the other's.
            let (mut common, other) = if a.is_record() { (b.clone(), a) } else { (a.clone(), b) };
            for (part, theirs) in common.parts_mut().iter_mut().zip(other.parts()) {
                let pairs_up = other.is_record() || same_name(&part.name, &theirs.name);
                part.data_type = common_type(&part.data_type, &theirs.data_type).filter(|_| pairs_up)?;
            }
            common
        }
        _ => (if a.integer_digits()? >= b.integer_digits()? { a } else { b }).clone(),
    })
}
