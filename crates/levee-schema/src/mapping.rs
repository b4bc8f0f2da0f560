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

use std::collections::BTreeSet;

use serde_json::Value;
use uuid::Uuid;

use crate::{ColumnPath, Field, find_field, same_name};

const ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// The physical name of a field that no file holds. No client can send it.
const GONE: &str = "\0";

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

    /// The ids of these fields, and of all inside them.
    pub fn ids(fields: &[Self]) -> BTreeSet<i64> {
        fields.iter().flat_map(|field| field.id().into_iter().chain(Self::ids(field.data_type.parts()))).collect()
    }

    /// Whether it stands for no stored column, and so is NULL in every row.
    pub fn is_gone(&self) -> bool {
        self.physical_name() == GONE
    }

    /// A field of the same names and type that is [gone](Self::is_gone).
    pub fn gone(&self) -> Self {
        let mut gone = Self::new(&self.name, self.data_type.clone());
        gone.set_comment(self.comment());
        gone.set_aliases(self.aliases().map(str::to_owned).collect());
        gone.set_text(PHYSICAL_NAME, Some(GONE));
        gone
    }

    /// Only what it takes to find its values in a file and write them to another.
    pub(crate) fn as_stored(&self) -> Self {
        let mut stored = self.plain();
        stored.data_type = stored.data_type.with_parts(self.data_type.parts().iter().map(Self::as_stored).collect());
        stored.metadata = self.metadata.clone();
        stored.metadata.retain(|key, _| [ID, PHYSICAL_NAME].contains(&key.as_str()));
        stored
    }

    /// Makes it [the same column](Self::is_same_column) as another.
    pub(crate) fn store_as(&mut self, other: &Self) {
        self.set_text(PHYSICAL_NAME, Some(other.physical_name()));
    }
}

/// Makes each struct field that none of these paths touches [gone](Field::is_gone), so that it is not read.
pub fn hide_unused(columns: &mut [Field], used: &[ColumnPath]) {
    fn inside(holder: &mut Field, path: &ColumnPath, used: &[ColumnPath]) {
        let is_struct = holder.data_type.is_struct();
        for part in holder.data_type.parts_mut().iter_mut().filter(|_| is_struct) {
            let path = path.child(&part.name);
            if used.iter().any(|used| used.overlaps(&path)) { inside(part, &path, used) } else { *part = part.gone() }
        }
    }
    for column in columns {
        inside(column, &ColumnPath::of(&column.name), used);
    }
}

/// Gives a new id to each field whose own is above `last_known`, unless it is among `others` too.
pub(crate) fn renumber(fields: &mut [Field], last_known: i64, others: &[Field], max_id: &mut i64) {
    let others = Field::walk(others);
    each_struct_field(fields, &mut |field| {
        if field.id() > Some(last_known) && others.iter().all(|(_, other)| !other.is_same_column(field)) {
            *max_id += 1;
            field.metadata.insert(ID.to_owned(), (*max_id).into());
        }
    });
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
