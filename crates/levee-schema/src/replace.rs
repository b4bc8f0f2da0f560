//! REPLACE COLUMNS: deciding which entries of a whole new schema are old columns, renamed ones and new ones.
//!
//! An entry with an old column's name is that column. An entry with a new name renames the old column in its position,
//! if that has the same type and is not listed elsewhere. So replacing `(a int, b int)` with `(a int, c int)` renames
//! `b`, while `(a int, c string)` drops `b` and adds `c`.

use levee_error::{Class, Notice, Result, error, refuse};

use crate::alias::check_not_alias;
use crate::definition::enable_mapping;
use crate::types::repeated;
use crate::widen::check_type_change;
use crate::{ColumnPath, DataType, Definition, Field, Mapping, find_field};

/// The columns that `listed` stands for. Renames reach the partition columns of `definition`.
pub(crate) fn replace_columns(
    definition: &mut Definition,
    listed: &[Field],
    table: &str,
    notices: &mut Vec<Notice>,
) -> Result<Vec<Field>> {
    let old = definition.columns.clone();
    Replacer { definition, table, notices }.fields(&old, listed, &ColumnPath::default())
}

struct Replacer<'a> {
    definition: &'a mut Definition,
    table: &'a str,
    notices: &'a mut Vec<Notice>,
}

impl Replacer<'_> {
    fn fields(&mut self, old: &[Field], listed: &[Field], parent: &ColumnPath) -> Result<Vec<Field>> {
        if let Some(name) = repeated(Field::names(listed)) {
            refuse!(ColumnExists, "{} is listed twice.", parent.child(name));
        }
        Field::names(listed).try_for_each(|name| check_not_alias(old, name, parent, self.table))?;
        let origin = |(index, entry): (usize, &Field)| {
            let in_its_place = old.get(index).filter(|before| {
                find_field(listed, &before.name).is_none() && is_same_type(&before.data_type, &entry.data_type)
            });
            find_field(old, &entry.name).or(in_its_place.map(|_| index))
        };
        let origins: Vec<_> = listed.iter().enumerate().map(origin).collect();
        for (_, gone) in old.iter().enumerate().filter(|(index, _)| !origins.contains(&Some(*index))) {
            let path = parent.child(&gone.name);
            self.require_mapping("drop", &path)?;
            if parent.0.is_empty() && self.definition.is_partition_column(&gone.name) {
                refuse!(DropPartitionColumn, "{path} is a partition column, and cannot be dropped.");
            }
        }
        let field = |(entry, origin): (&Field, Option<usize>)| match origin {
            Some(origin) => self.field(&old[origin], entry, parent),
            None if entry.nullable => Ok(entry.clone()),
            None => refuse!(OperationNotAllowed, "{} cannot be added as NOT NULL.", parent.child(&entry.name)),
        };
        listed.iter().zip(origins).map(field).collect()
    }

    fn field(&mut self, before: &Field, entry: &Field, parent: &ColumnPath) -> Result<Field> {
        let path = parent.child(&before.name);
        if before.nullable && !entry.nullable {
            return Err(error!(UnsupportedReplace, "REPLACE COLUMNS cannot make {path} NOT NULL.")
                .with_hint(format!("ALTER TABLE {} ALTER COLUMN {path} SET NOT NULL", self.table)));
        }
        let data_type = self.data_type(&before.data_type, &entry.data_type, &path)?;
        let mut field = Field { data_type, nullable: entry.nullable, ..before.clone() };
        field.metadata.extend(entry.metadata.clone());
        if !crate::same_name(&before.name, &entry.name) {
            self.require_mapping("rename", &path)?;
            self.notices.push(Notice::new(format!("{path} is renamed to `{}`, and keeps its data.", entry.name)));
            if parent.0.is_empty() {
                self.definition.follow_rename(&before.name, &entry.name);
            }
            field.name.clone_from(&entry.name);
        }
        Ok(field)
    }

    fn data_type(&mut self, old: &DataType, new: &DataType, path: &ColumnPath) -> Result<DataType> {
        if !old.nests_like(new) {
            check_type_change(old, new, path, self.definition.properties.type_widening(), self.table)
                .map_err(|refusal| refusal.with_class(Class::UnsupportedReplace))?;
            return Ok(new.clone());
        }
        if old.is_struct() {
            return self.fields(old.parts(), new.parts(), path).map(DataType::Struct);
        }
        let mut replaced = new.clone();
        for (part, before) in replaced.parts_mut().iter_mut().zip(old.parts()) {
            part.data_type = self.data_type(&before.data_type, &part.data_type, &path.child(&part.name))?;
        }
        Ok(replaced)
    }

    fn require_mapping(&self, verb: &str, path: &ColumnPath) -> Result<()> {
        match self.definition.properties.mapping() {
            Mapping::None => Err(error!(UnsupportedReplace, "This would {verb} {path}, which needs column mapping.")
                .with_hint(enable_mapping(self.table))),
            _ => Ok(()),
        }
    }
}

fn is_same_type(a: &DataType, b: &DataType) -> bool {
    crate::same_name(&a.to_string(), &b.to_string())
}
