//! Column mapping: a column's name in SQL is apart from its name in files.
//!
//! ```text
//! SQL      amount  ──RENAME──▶  total  ──DROP──▶  (gone)  ──ADD total──▶  total
//! files    col-1f…              col-1f…                                   col-9c…
//! ```
//!
//! Files, statistics and partition values know only the physical name and the id. Two invariants make RENAME and
//! DROP safe without touching a file:
//! - a field keeps its physical name and id for life;
//! - neither is ever given out twice, so a name that returns is a new column and old rows read NULL for it.

use serde_json::Value;
use uuid::Uuid;

use crate::{Field, find_field, same_name};

const ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// The value of `delta.columnMapping.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// Columns are found in files by their names in SQL, so none can be renamed or dropped.
    None,
    /// Columns are found in files by physical name.
    Name,
    /// Columns are found in files by Parquet field id.
    Id,
}

/// Where the physical name of a field that has none comes from.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    /// Files already hold the field under its present name.
    Present,
    Fresh,
}

impl Field {
    /// The field's name in files, statistics and partition values. Without column mapping it is its name in SQL.
    pub fn physical_name(&self) -> &str {
        self.text(PHYSICAL_NAME).unwrap_or(&self.name)
    }

    /// The field's Parquet field id, which it has only under column mapping.
    pub fn id(&self) -> Option<i64> {
        self.metadata.get(ID).and_then(Value::as_i64)
    }

    /// Whether two versions of a schema mean the same stored column by these fields.
    pub fn is_same_column(&self, other: &Self) -> bool {
        same_name(self.physical_name(), other.physical_name())
    }
}

/// Gives an id and a physical name to each struct field, at any depth, that lacks them.
pub(crate) fn assign(fields: &mut [Field], naming: Naming, max_id: &mut i64) {
    each_struct_field(fields, &mut |field| {
        if field.id().is_none() {
            *max_id += 1;
            let name = match naming {
                Naming::Present => field.name.clone(),
                Naming::Fresh => format!("col-{}", Uuid::new_v4()),
            };
            field.metadata.insert(ID.to_owned(), (*max_id).into());
            field.set_text(PHYSICAL_NAME, Some(&name));
        }
    });
}

/// Removes ids and physical names, which mean nothing while mapping is off.
pub(crate) fn strip(fields: &mut [Field]) {
    each_struct_field(fields, &mut |field| {
        field.metadata.shift_remove(ID);
        field.metadata.shift_remove(PHYSICAL_NAME);
    });
}

/// Lets the fields of a replacing schema stand for the old ones of their names. Safe only if no old file stays.
pub(crate) fn inherit(old: &[Field], new: &mut [Field]) {
    for field in new {
        let Some(before) = find_field(old, &field.name).map(|index| &old[index]) else { continue };
        for key in [ID, PHYSICAL_NAME] {
            field.metadata.extend(before.metadata.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        if before.data_type.nests_like(&field.data_type) {
            inherit(before.data_type.parts(), field.data_type.parts_mut());
        }
    }
}

fn each_struct_field(fields: &mut [Field], visit: &mut impl FnMut(&mut Field)) {
    fn inside(field: &mut Field, visit: &mut impl FnMut(&mut Field)) {
        let named = field.data_type.is_struct();
        for part in field.data_type.parts_mut() {
            if named {
                visit(part);
            }
            inside(part, visit);
        }
    }
    for field in fields {
        visit(field);
        inside(field, visit);
    }
}
