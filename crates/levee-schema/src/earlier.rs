//! A table's earlier definitions put to use today: as a shape for today's rows, and as what an undo goes back to.
//!
//! ```text
//! then           id int      name     mail
//! today          id bigint   title            note
//! in_shape_of    id int      name     mail (always NULL)       SCHEMA AS OF
//! restored_to    id bigint   name     mail (its old values)    RESTORE … SCHEMA TO
//! ```
//!
//! Both go by physical names, and so hold only if nothing between the two has replaced the columns. Only the log can
//! tell that.

use levee_error::{Class, Notice, Result, refuse};

use crate::alias::{drop_shadowed, keep_old_names};
use crate::alter::require_mapping;
use crate::pairing::counterpart;
use crate::{ChangeKind, ColumnPath, DataType, Definition, Dropped, Field, diff};

impl Definition {
    /// The table with the columns, names, order and types of `then`, and today's constraints and defaults.
    ///
    /// A column that was dropped since is [gone](Field::is_gone).
    pub fn in_shape_of(&self, then: &Self) -> Result<Self> {
        let columns = shaped(&then.columns, &self.columns, &ColumnPath::default())?;
        let mut shaped = Self { columns, ..self.clone() };
        shaped.follow_names_of(self);
        Ok(shaped)
    }

    /// The definition that has the columns, names, order, comments, defaults and constraints of `then`, and reads
    /// today's files. `dropped` has each column or field that went since, as it last was.
    ///
    /// Fails as RENAME or DROP would, if it has to do either without column mapping.
    pub fn restored_to(
        &self,
        then: &Self,
        dropped: Vec<Dropped>,
        table: &str,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        let mut all = self.columns.clone();
        Dropped::put_back(dropped, &mut all);
        let columns = restored(&then.columns, &all, &ColumnPath::default(), notices)?;
        let mut new = Self { columns, comment: then.comment.clone(), ..self.clone() };
        for change in diff(&self.columns, &new.columns) {
            match change.kind {
                ChangeKind::Drop => require_mapping(self, Class::DropNeedsMapping, "Dropping", table)?,
                ChangeKind::Rename => require_mapping(self, Class::RenameNeedsMapping, "Renaming", table)?,
                _ => {}
            }
        }
        new.follow_names_of(self);
        new.properties.take_constraints_of(&then.properties);
        keep_old_names(&self.columns, &mut new.columns, self.properties.is_online());
        drop_shadowed(&mut new.columns);
        new.loaded().validated_after(self, &[], table)
    }
}

/// Whether a column has one of two types in old files, and the other in new ones.
fn check_related(then: &DataType, today: &DataType, path: &ColumnPath) -> Result<()> {
    if !then.is_readable_as(today) && !today.is_readable_as(then) {
        refuse!(ShapeReplaced, "{path} was {then} then, and the column of that name is now {today}.");
    }
    Ok(())
}

fn shaped(then: &[Field], today: &[Field], parent: &ColumnPath) -> Result<Vec<Field>> {
    let shape = |old: &Field| {
        let Some(now) = counterpart(today, old) else { return Ok(old.gone()) };
        let path = parent.child(&old.name);
        let data_type = match &old.data_type {
            DataType::Void => now.data_type.clone(),
            nested if nested.nests_like(&now.data_type) => {
                nested.with_parts(shaped(nested.parts(), now.data_type.parts(), &path)?)
            }
            scalar => check_related(scalar, &now.data_type, &path).map(|()| scalar.clone())?,
        };
        let mut field = Field { name: old.name.clone(), data_type, ..now.clone() };
        field.set_comment(old.comment());
        field.set_aliases(old.aliases().map(str::to_owned).collect());
        Ok(field)
    };
    then.iter().map(shape).collect()
}

fn restored(then: &[Field], all: &[Field], parent: &ColumnPath, notices: &mut Vec<Notice>) -> Result<Vec<Field>> {
    let restore = |old: &Field| {
        let (last, path) = (counterpart(all, old).unwrap_or(old), parent.child(&old.name));
        let data_type = if old.data_type.nests_like(&last.data_type) {
            last.data_type.with_parts(restored(old.data_type.parts(), last.data_type.parts(), &path, notices)?)
        } else {
            check_related(&old.data_type, &last.data_type, &path)?;
            if old.data_type != last.data_type {
                notices.push(Notice::new(format!("{path} stays {}; it was {} then.", last.data_type, old.data_type)));
            }
            last.data_type.clone()
        };
        let mut field = Field { name: old.name.clone(), data_type, nullable: old.nullable, ..last.clone() };
        field.set_comment(old.comment());
        field.set_default(old.default());
        field.set_numbering(old.numbering());
        Ok(field)
    };
    then.iter().map(restore).collect()
}
