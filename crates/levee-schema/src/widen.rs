//! Type changes that old files can be read under.
//!
//! There are three kinds:
//!
//! | Example | Allowed |
//! |---|---|
//! | `varchar(5)` to `string` | By ALTER TABLE on any table, since the files do not differ |
//! | `int` to `bigint` | With type widening on, by ALTER TABLE or by a write that evolves the schema |
//! | `int` to `double` | With type widening on, by ALTER TABLE alone |

use levee_error::{Result, error, refuse};
use serde_json::{Value, json};

use crate::json::{type_from_json, type_to_json};
use crate::{ColumnPath, DataType, Field};

const TYPE_CHANGES: &str = "delta.typeChanges";

/// The widenings that a write may make. They stay within a family, so that no column changes its nature by accident.
pub fn widens_by_evolution(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Float, Double) | (Date, TimestampNtz) => true,
        (Decimal(p, s), Decimal(wider_p, wider_s)) => from != to && wider_s >= s && wider_p - wider_s >= p - s,
        _ => matches!((from.integer_digits(), to.integer_digits()), (Some(from), Some(to)) if from < to),
    }
}

/// The widenings that ALTER TABLE may make.
fn widens(from: &DataType, to: &DataType) -> bool {
    match (from.integer_digits(), to) {
        (Some(digits), DataType::Double) => digits <= 10,
        (Some(digits), DataType::Decimal(precision, scale)) => precision - scale >= digits.max(10),
        _ => widens_by_evolution(from, to),
    }
}

/// The changes that no reader of the files can tell, and so need no table feature.
fn changes_freely(from: &DataType, to: &DataType) -> bool {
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

/// Refuses a schema that records a change of type which its older files cannot be read under.
pub fn check_recorded_changes(columns: &[Field]) -> Result<()> {
    for (path, field) in Field::walk(columns) {
        for change in field.metadata.get(TYPE_CHANGES).and_then(Value::as_array).into_iter().flatten() {
            let [from, to] = ["fromType", "toType"].map(|key| &change[key]);
            if !matches!((type_from_json(from), type_from_json(to)), (Ok(from), Ok(to)) if from.is_readable_as(&to)) {
                refuse!(UnreadableFeature, "The type of {path} was changed from {from} to {to}, which is no widening.");
            }
        }
    }
    Ok(())
}

impl DataType {
    /// Whether files written with this type can be read as `newer`.
    pub fn is_readable_as(&self, newer: &Self) -> bool {
        changes_freely(self, newer) || widens(self, newer)
    }
}

/// Refuses a type change that old files cannot be read under, or that needs type widening while that is off.
pub(crate) fn check_type_change(
    old: &DataType,
    new: &DataType,
    path: &ColumnPath,
    widening: bool,
    table: &str,
) -> Result<()> {
    match widens(old, new) {
        _ if changes_freely(old, new) => Ok(()),
        true if widening => Ok(()),
        true => Err(error!(WideningOff, "Changing {path} from {old} to {new} needs type widening.")
            .with_hint(format!("ALTER TABLE {table} SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')"))),
        false => {
            Err(error!(UnsupportedTypeChange, "{path} cannot change from {old} to {new} without rewriting its rows.")
                .with_hint(conversion(path, new, table)))
        }
    }
}

/// The statement that rewrites the rows.
pub(crate) fn conversion(path: &ColumnPath, new: &DataType, table: &str) -> String {
    format!("ALTER TABLE {table} ALTER COLUMN {path} TYPE {new:#} USING CAST({path} AS {new:#})")
}

/// Removes every record of a widened type, and says whether there was one.
pub(crate) fn forget_widenings(fields: &mut [Field]) -> bool {
    let had_one = |field: &mut Field| {
        field.metadata.shift_remove(TYPE_CHANGES).is_some() | forget_widenings(field.data_type.parts_mut())
    };
    fields.iter_mut().map(had_one).filter(|had_one| *had_one).count() > 0
}

impl Field {
    /// Removes the record of its earlier types, once no file has any of them.
    pub(crate) fn forget_widenings(&mut self) {
        self.metadata.shift_remove(TYPE_CHANGES);
    }
}
