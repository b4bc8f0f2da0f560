//! Type changes that old files can be read under.

use serde_json::{Value, json};

use crate::json::type_to_json;
use crate::{DataType, Field};

const TYPE_CHANGES: &str = "delta.typeChanges";

/// The widenings that a write may make. They stay within a family, so that no column changes its nature by accident.
pub(crate) fn widens_by_evolution(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Float, Double) | (Date, TimestampNtz) => true,
        (Decimal(p, s), Decimal(wider_p, wider_s)) => from != to && wider_s >= s && wider_p - wider_s >= p - s,
        _ => matches!((from.integer_digits(), to.integer_digits()), (Some(from), Some(to)) if from < to),
    }
}

/// The widenings that ALTER TABLE may make.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    match (from.integer_digits(), to) {
        (Some(digits), DataType::Double) => digits <= 10,
        (Some(digits), DataType::Decimal(precision, scale)) => precision - scale >= digits.max(10),
        _ => widens_by_evolution(from, to),
    }
}

/// The changes that no reader of the files can tell, and so need no table feature.
pub(crate) fn changes_freely(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Void, _) | (Varchar(_) | Char(_), String) => true,
        (Varchar(old) | Char(old), Varchar(new)) => new >= old,
        _ => from == to,
    }
}

/// Appends each widening from `old` to `new` to the metadata of the nearest struct field, as the protocol demands.
pub(crate) fn record_widenings(old: &[Field], new: &mut [Field]) {
    for field in new {
        let Some(before) = old.iter().find(|before| before.is_same_column(field)) else { continue };
        let mut changes = Vec::new();
        collect(&before.data_type, &mut field.data_type, &[], &mut changes);
        if !changes.is_empty()
            && let Value::Array(history) = field.metadata.entry(TYPE_CHANGES).or_insert(json!([]))
        {
            history.extend(changes);
        }
    }
}

fn collect(old: &DataType, new: &mut DataType, inside: &[&str], changes: &mut Vec<Value>) {
    if old.is_struct() && new.is_struct() {
        record_widenings(old.parts(), new.parts_mut());
    } else if old.nests_like(new) {
        for (old, new) in old.parts().iter().zip(new.parts_mut()) {
            collect(&old.data_type, &mut new.data_type, &[inside, &[old.name.as_str()]].concat(), changes);
        }
    } else if widens(old, new) {
        let mut change = json!({"fromType": type_to_json(old), "toType": type_to_json(new)});
        if !inside.is_empty() {
            change["fieldPath"] = inside.join(".").into();
        }
        changes.push(change);
    }
}

impl DataType {
    /// Whether files written with this type can be read as `newer`.
    pub fn is_readable_as(&self, newer: &Self) -> bool {
        changes_freely(self, newer) || widens(self, newer)
    }
}
