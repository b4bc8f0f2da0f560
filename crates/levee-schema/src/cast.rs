//! Which types may be cast to which, judged before any row is read.

use crate::{DataType, Field, same_name};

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
        _ if from.is_text() => !to.is_nested(),
        (Boolean | Timestamp, _) if to.is_number() => true,
        (_, Boolean | Timestamp) if from.is_number() => true,
        _ => (from.is_number() && to.is_number()) || (from.is_temporal() && to.is_temporal()),
    }
}

/// The narrowest type that holds values of both, as VALUES and `array(…)` need it.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        _ if a.is_text() && b.is_text() => String,
        (Oid, other) | (other, Oid) => common_type(&Long, other)?,
        (Float | Double, other) | (other, Float | Double) if other.is_number() => Double,
        (Decimal(..), _) | (_, Decimal(..)) => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
            let (whole, scale) = (whole_a.max(whole_b), scale_a.max(scale_b));
            (whole + scale <= DataType::MAX_PRECISION).then_some(Decimal(whole + scale, scale))?
        }
        (Timestamp, other) | (other, Timestamp) if other.is_temporal() => Timestamp,
        (Date, TimestampNtz) | (TimestampNtz, Date) => TimestampNtz,
        _ if a.nests_like(b) && a.parts().len() == b.parts().len() => {
            let mut common = a.clone();
            for (part, other) in common.parts_mut().iter_mut().zip(b.parts()) {
                part.data_type = common_part(part, other)?;
            }
            common
        }
        _ => (if a.integer_digits()? >= b.integer_digits()? { a } else { b }).clone(),
    })
}

fn common_part(a: &Field, b: &Field) -> Option<DataType> {
    common_type(&a.data_type, &b.data_type).filter(|_| same_name(&a.name, &b.name))
}

/// The digits before and after the point.
fn digits(number: &DataType) -> Option<(u8, u8)> {
    match number {
        DataType::Decimal(precision, scale) => Some((precision - scale, *scale)),
        other => Some((other.integer_digits()?, 0)),
    }
}
