//! ALTER TABLE, as a function from one definition to the next.
//!
//! No alteration touches a data file, so each is allowed only if the old files can still be read afterwards. A new
//! column must be nullable, since old rows have no value for it. A rename or a drop needs column mapping, and a type
//! can only be widened. The one exception is [`Alteration::Convert`], whose caller writes every row again.
//!
//! The binder takes `ADD COLUMN … DEFAULT … NOT NULL` apart into several of these, and fills the column.

use levee_error::{Class, Error, Notice, Result, error, refuse};

use crate::alias::{check_not_alias, keep_old_names};
use crate::constraints::unenforced;
use crate::definition::enable_mapping;
use crate::replace::replace_columns;
use crate::widen::{check_type_change, conversion};
use crate::{
    ColumnPath, DataType, Definition, Dependency, Field, Key, Mapping, Numbering, find_by_any_name, find_field,
    no_column, same_name,
};

/// Where a field goes among its siblings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// Before all the others.
    First,
    /// Directly after the sibling of this name.
    After(String),
    /// After all the others.
    Last,
}

/// A column or struct field that ADD COLUMN adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewColumn {
    /// The struct that takes the field; empty for the table itself.
    pub parent: ColumnPath,
    /// The new field, which must be nullable and have no default.
    pub field: Field,
    /// Where in the parent it goes.
    pub position: Position,
}

/// One action of an ALTER TABLE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// ADD COLUMNS.
    Add {
        /// They are added in this order.
        columns: Vec<NewColumn>,
        /// Whether one that exists is skipped with a notice.
        if_not_exists: bool,
    },
    /// DROP COLUMNS, which needs column mapping.
    Drop {
        /// The columns or fields to drop.
        paths: Vec<ColumnPath>,
        /// Whether one that does not exist is skipped with a notice.
        if_exists: bool,
    },
    /// RENAME COLUMN to this name, which needs column mapping.
    Rename(ColumnPath, String),
    /// ALTER COLUMN … FIRST or AFTER.
    Move(ColumnPath, Position),
    /// ALTER COLUMN … TYPE.
    Retype(ColumnPath, DataType),
    /// ALTER COLUMN … TYPE … USING, to any type. The caller has to rewrite the rows.
    Convert(ColumnPath, DataType),
    /// ADD ALIAS name FOR path.
    AddAlias(ColumnPath, String),
    /// DROP ALIAS.
    DropAlias {
        /// The path whose last name is the alias.
        path: ColumnPath,
        /// Whether one that does not exist is skipped with a notice.
        if_exists: bool,
    },
    /// Sets or removes the comment of a column or field.
    Comment(ColumnPath, Option<String>),
    /// ALTER COLUMN … SET NOT NULL.
    SetNotNull(ColumnPath),
    /// ALTER COLUMN … DROP NOT NULL.
    DropNotNull(ColumnPath),
    /// Sets a column's default to this SQL expression, or removes it.
    Default(ColumnPath, Option<String>),
    /// REPLACE COLUMNS, with the whole new schema.
    Replace(Vec<Field>),
    /// Sets or removes the table's comment.
    TableComment(Option<String>),
    /// CLUSTER BY these paths, or NONE.
    ClusterBy(Vec<ColumnPath>),
    /// SET TBLPROPERTIES.
    SetProperties(Vec<(String, String)>),
    /// UNSET TBLPROPERTIES.
    UnsetProperties(Vec<String>),
    /// ADD CONSTRAINT … CHECK.
    AddCheck {
        /// A name that no constraint of the table has.
        name: String,
        /// The condition, as SQL.
        expression: String,
    },
    /// Adds a key or an index.
    AddKey(Key),
    /// Gives the constraint or index of the first name the second.
    RenameConstraint(String, String),
    /// VALIDATE CONSTRAINT.
    ValidateConstraint(String),
    /// Has a sequence fill a column, in place of any default, or no longer.
    Number(ColumnPath, Option<Numbering>),
    /// Removes a CHECK constraint, a key or an index.
    DropConstraint {
        /// The constraint's name, in any case.
        name: String,
        /// Whether one that does not exist is skipped with a notice.
        if_exists: bool,
    },
}

impl Definition {
    /// The definition after one alteration. Whether the rows satisfy a new constraint is for the caller to check.
    ///
    /// Fails if the alteration names something that is not there, if old files could not be read after it, or if it
    /// breaks one of the CHECK constraints' `dependencies`. `table` is the name for messages.
    pub fn altered(
        &self,
        alteration: &Alteration,
        dependencies: &[Dependency],
        table: &str,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        let mut editor = Editor { root: DataType::Struct(self.columns.clone()), new: self.clone(), table, notices };
        editor.apply(alteration)?;
        let mut new = Self { columns: editor.root.parts().to_vec(), ..editor.new };
        keep_old_names(&self.columns, &mut new.columns, self.properties.is_online());
        match alteration {
            Alteration::AddKey(key) => new.add_key(key, table)?,
            Alteration::ClusterBy(paths) => new.cluster_by(paths, true, table)?,
            _ => {}
        }
        match (self.properties.mapping(), new.properties.mapping()) {
            (Mapping::None, Mapping::Name) => {}
            (old, new) if old == new => {}
            (old, new) => {
                let change = format!("from {old:?} to {new:?}").to_lowercase();
                return Err(error!(
                    MappingModeChange,
                    "Column mapping cannot change {change}; only from none to name."
                )
                .with_hint("ALTER TABLE … DROP FEATURE columnMapping takes it away, and rewrites the table."));
            }
        }
        // The caller checks the constraints again after these.
        let generated: Vec<_> = dependencies.iter().filter(|needed| needed.is_of_column()).cloned().collect();
        match alteration {
            Alteration::Convert(path, _) => {
                let path = Field::real_path(&self.columns, path).0;
                match generated.iter().find(|needed| needed.path.overlaps(&path)) {
                    Some(needed) => Err(needed.blocks(&format!("convert {path}"), table)),
                    None => new.clone().validated_after(&new, &[], table),
                }
            }
            Alteration::Retype(..) if self.properties.is_online() => new.validated_after(self, &generated, table),
            _ => new.validated_after(self, dependencies, table),
        }
    }
}

pub(crate) fn require_mapping(definition: &Definition, class: Class, action: &str, table: &str) -> Result<()> {
    match definition.properties.mapping() {
        Mapping::None => Err(Error::new(class, format!("{action} a column of {table} needs column mapping."))
            .with_hint(enable_mapping(table))),
        _ => Ok(()),
    }
}

struct Editor<'a> {
    /// The columns as one struct, so that the table is edited like any other.
    root: DataType,
    new: Definition,
    table: &'a str,
    notices: &'a mut Vec<Notice>,
}

impl Editor<'_> {
    fn apply(&mut self, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::Add { columns, if_not_exists } => self.add_all(columns, *if_not_exists)?,
            Alteration::Drop { paths, if_exists } => paths.iter().try_for_each(|path| self.drop(path, *if_exists))?,
            Alteration::Rename(path, name) => self.rename(path, name)?,
            Alteration::Move(path, position) => self.relocate(path, position)?,
            Alteration::Retype(path, data_type) => self.retype(path, data_type)?,
            Alteration::Convert(path, data_type) => self.convert(path, data_type)?,
            Alteration::AddAlias(path, alias) => self.add_alias(path, alias)?,
            Alteration::DropAlias { path, if_exists } => self.drop_alias(path, *if_exists)?,
            Alteration::Comment(path, comment) => {
                self.field(path, Class::CommentOnCollectionPart, "have a comment")?.set_comment(comment.as_deref());
            }
            Alteration::SetNotNull(path) => self.field(path, Class::NestedNotNull, "be NOT NULL")?.nullable = false,
            Alteration::DropNotNull(path) => self.allow_null(path)?,
            Alteration::Default(path, expression) => {
                let column = self.column(path, "a default")?;
                if column.identity().is_some() {
                    return Err(error!(Syntax, "{path} is an identity column.").with_hint("Use DROP IDENTITY first."));
                } else if column.generation().is_some() {
                    refuse!(InvalidDefault, "{path} is a generated column, and so has no default.");
                }
                column.set_default(expression.as_deref());
                column.set_numbering(None);
            }
            Alteration::Number(path, numbering) => {
                let column = self.column(path, "a sequence")?;
                column.set_default(None);
                column.set_numbering(*numbering);
            }
            Alteration::Replace(columns) => {
                self.root = DataType::Struct(replace_columns(&mut self.new, columns, self.table, self.notices)?);
            }
            Alteration::TableComment(comment) => self.new.comment.clone_from(comment),
            Alteration::ClusterBy(_) => {}
            Alteration::SetProperties(pairs) => pairs.iter().try_for_each(|(k, v)| self.new.properties.set(k, v))?,
            Alteration::UnsetProperties(keys) => keys.iter().try_for_each(|key| self.new.properties.unset(key))?,
            Alteration::AddCheck { name, expression } => self.new.add_check(name, expression, self.table)?,
            Alteration::AddKey(key) => {
                self.new.check_unused(&key.name, self.table)?;
                self.notices.extend(unenforced(key));
            }
            Alteration::RenameConstraint(old, new) => self.new.rename_constraint(old, new, self.table)?,
            Alteration::ValidateConstraint(name) => self.new.mark_valid(name, self.table)?,
            Alteration::DropConstraint { name, if_exists } => {
                if let Err(missing) = self.new.drop_constraint(name, self.table) {
                    self.skip_if(*if_exists, missing)?;
                }
            }
        }
        Ok(())
    }

    /// A column, which is to have something that a field cannot.
    fn column(&mut self, path: &ColumnPath, what: &str) -> Result<&mut Field> {
        let field = self.field(path, Class::InvalidDefault, &format!("have {what}"))?;
        if path.0.len() > 1 {
            refuse!(InvalidDefault, "Only a column can have {what}, and {path} is a field.");
        }
        Ok(field)
    }

    fn allow_null(&mut self, path: &ColumnPath) -> Result<()> {
        let primary = self.new.properties.primary_key().filter(|key| key.enforced && path.0.len() == 1);
        let field = self.field(path, Class::InvalidFieldName, "change")?;
        if let Some(key) = primary.filter(|key| key.columns.contains(&field.name)) {
            refuse!(
                ConstraintDependsOnColumn,
                "{path} cannot hold NULL, since it is in the primary key `{}`.",
                key.name
            );
        }
        field.nullable = true;
        Ok(())
    }

    fn skip_if(&mut self, allowed: bool, refusal: Error) -> Result<()> {
        if !allowed {
            return Err(refusal);
        }
        self.notices.push(Notice::new(format!("{} Skipped.", refusal.message)));
        Ok(())
    }

    fn type_at(&mut self, path: &ColumnPath) -> Result<&mut DataType> {
        let mut current = &mut self.root;
        let mut owner = self.table.to_owned();
        for name in &path.0 {
            let parts = current.parts_mut();
            let index = find_by_any_name(parts, name).ok_or_else(|| no_column(name, parts, &owner))?;
            owner = format!("{owner}.{}", parts[index].name);
            current = &mut parts[index].data_type;
        }
        Ok(current)
    }

    /// The struct that holds a path, and the position in it. An array's or map's part is refused with `class`.
    fn locate(&mut self, path: &ColumnPath, class: Class, verb: &str) -> Result<(&mut Vec<Field>, usize)> {
        self.type_at(path)?;
        if let DataType::Struct(fields) = self.type_at(&path.parent())?
            && let Some(index) = find_by_any_name(fields, path.name())
        {
            return Ok((fields, index));
        }
        Err(Error::new(class, format!("{path} is a part of an array or map, and cannot {verb}.")))
    }

    fn field(&mut self, path: &ColumnPath, class: Class, verb: &str) -> Result<&mut Field> {
        self.locate(path, class, verb).map(|(fields, index)| &mut fields[index])
    }

    fn add_all(&mut self, columns: &[NewColumn], if_not_exists: bool) -> Result<()> {
        let mut added: Vec<ColumnPath> = Vec::new();
        for column in columns {
            let path = column.parent.child(&column.field.name);
            if added.iter().any(|other| other.0.len() == path.0.len() && other.overlaps(&path)) {
                refuse!(ColumnExists, "{path} is added twice.");
            }
            match self.add(column, &path) {
                Err(taken) if matches!(taken.class, Class::FieldExists | Class::AliasConflict) => {
                    self.skip_if(if_not_exists, taken)?
                }
                outcome => outcome?,
            }
            added.push(path);
        }
        Ok(())
    }

    fn add(&mut self, NewColumn { parent, field, position }: &NewColumn, path: &ColumnPath) -> Result<()> {
        let table = self.table;
        let fields = match self.type_at(parent)? {
            DataType::Struct(fields) => fields,
            other => refuse!(InvalidFieldName, "{path} cannot be added, since {parent} is {other} and not a struct."),
        };
        if find_field(fields, &field.name).is_some() {
            refuse!(FieldExists, "{table} already has {path}.");
        }
        check_not_alias(fields, &field.name, parent, table)?;
        if !field.nullable {
            return Err(error!(
                OperationNotAllowed,
                "{path} cannot be added as NOT NULL: older rows read NULL for it."
            )
            .with_hint("Give it a DEFAULT. Or add it without NOT NULL, fill it with UPDATE, then SET NOT NULL."));
        }
        if field.default().is_some() || (field.generation().is_some() && path.0.len() > 1) {
            refuse!(InvalidDefault, "Only a column can have a default or be generated, and {path} is a field.");
        }
        let index =
            insertion_index(fields, position, table).map_err(|unknown| unknown.with_class(Class::FieldNotFound))?;
        fields.insert(index, field.clone());
        Ok(())
    }

    fn drop(&mut self, path: &ColumnPath, if_exists: bool) -> Result<()> {
        if let Err(unknown) = self.type_at(path) {
            return self.skip_if(if_exists, unknown);
        }
        // Whoever drops an old name does not mean to drop the column that has replaced it.
        let siblings = self.type_at(&path.parent())?.parts();
        if let Some(owner) = siblings.iter().find(|sibling| sibling.has_alias(path.name())) {
            let real = path.parent().child(&owner.name);
            let refusal = error!(UnresolvedColumn, "{path} is only an alias of {real}.")
                .with_hint(format!("DROP COLUMN {real} drops the column, and DROP ALIAS {path} the alias."));
            return self.skip_if(if_exists, refusal);
        }
        require_mapping(&self.new, Class::DropNeedsMapping, "Dropping", self.table)?;
        if path.0.len() == 1 && self.new.is_partition_column(path.name()) {
            refuse!(DropPartitionColumn, "{path} is a partition column, and cannot be dropped.");
        }
        let (fields, index) = self.locate(path, Class::DropCollectionPart, "be dropped")?;
        if fields.len() == 1 {
            refuse!(DropLastField, "{path} cannot be dropped, since nothing would be left beside it.");
        }
        fields.remove(index);
        Ok(())
    }

    fn rename(&mut self, path: &ColumnPath, name: &str) -> Result<()> {
        let (fields, index) = self.locate(path, Class::InvalidFieldName, "be renamed")?;
        if find_field(fields, name).is_some() {
            refuse!(FieldExists, "{path} cannot be renamed, since {} exists.", path.parent().child(name));
        }
        let old = std::mem::replace(&mut fields[index].name, name.to_owned());
        if path.0.len() == 1 {
            self.new.follow_rename(&old, name);
        }
        require_mapping(&self.new, Class::RenameNeedsMapping, "Renaming", self.table)
    }

    fn relocate(&mut self, path: &ColumnPath, position: &Position) -> Result<()> {
        let table = self.table;
        let (fields, index) = self.locate(path, Class::InvalidFieldName, "be moved")?;
        let insertion_index = insertion_index(fields, position, table)?;
        let field = fields.remove(index);
        fields.insert(if insertion_index > index { insertion_index - 1 } else { insertion_index }, field);
        Ok(())
    }

    fn retype(&mut self, path: &ColumnPath, new: &DataType) -> Result<()> {
        let table = self.table;
        let widening = self.new.properties.type_widening();
        let old = self.type_at(path)?;
        let whole = match new {
            _ if *old == DataType::Void => None,
            DataType::Struct(_) => Some(Class::RetypeToStruct),
            DataType::Array(_) => Some(Class::RetypeToArray),
            DataType::Map(_) => Some(Class::RetypeToMap),
            _ => None,
        };
        if let Some(class) = whole {
            return Err(Error::new(class, format!("{path} cannot be given the type {new} as a whole.")).with_hint(
                format!(
                    "Name the part that changes, as in s.a, items.element or prices.value. Or rewrite the rows: {}",
                    self.conversion_for(path, new)?
                ),
            ));
        }
        match check_type_change(&std::mem::replace(old, new.clone()), new, path, widening, table) {
            Err(refusal) if refusal.class == Class::UnsupportedTypeChange => {
                Err(refusal.with_hint(self.conversion_for(path, new)?))
            }
            outcome => outcome,
        }
    }

    /// The outermost array or map that a path leads into.
    fn collection_around(&mut self, path: &ColumnPath) -> Option<ColumnPath> {
        let mut outer = (1..path.0.len()).map(|depth| ColumnPath(path.0[..depth].to_vec()));
        outer.find(|outer| self.type_at(outer).is_ok_and(|found| found.is_collection()))
    }

    /// The statement with USING that gives a path a type. It spoils the editor.
    fn conversion_for(&mut self, path: &ColumnPath, new: &DataType) -> Result<String> {
        *self.type_at(path)? = new.clone();
        let (whole, table) = (self.collection_around(path).unwrap_or(path.clone()), self.table);
        Ok(conversion(&whole, self.type_at(&whole)?, table))
    }

    fn convert(&mut self, path: &ColumnPath, new: &DataType) -> Result<()> {
        if let Some(whole) = self.collection_around(path) {
            refuse!(
                AssignmentInCollection,
                "{path} lies inside the array or map {whole}, which USING converts only whole."
            );
        }
        let field = self.field(path, Class::InvalidFieldName, "be converted")?;
        if field.generation().is_some() || field.delta_identity().is_some() {
            refuse!(InvalidGeneration, "{path} is generated, and so USING cannot give it other values.");
        }
        field.data_type = new.clone();
        field.forget_widenings();
        Ok(())
    }

    fn add_alias(&mut self, path: &ColumnPath, alias: &str) -> Result<()> {
        let (table, parent) = (self.table, path.parent());
        let (fields, index) = self.locate(path, Class::InvalidFieldName, "have an alias")?;
        if alias.is_empty() {
            refuse!(InvalidFieldName, "An alias needs a name.");
        } else if find_field(fields, alias).is_some() {
            refuse!(AliasConflict, "{} cannot be an alias, since it is a real name.", parent.child(alias));
        }
        let is_own = fields[index].has_alias(alias);
        match check_not_alias(fields, alias, &parent, table) {
            Ok(()) => fields[index].add_alias(alias),
            Err(taken) => self.skip_if(is_own, taken)?,
        }
        Ok(())
    }

    fn drop_alias(&mut self, path: &ColumnPath, if_exists: bool) -> Result<()> {
        let missing = error!(UnresolvedColumn, "{} has no alias {path}.", self.table);
        let siblings = self.type_at(&path.parent()).map(DataType::parts_mut).unwrap_or_default();
        match siblings.iter_mut().find(|field| field.has_alias(path.name())) {
            Some(field) => field.retain_aliases(|alias| !same_name(alias, path.name())),
            None => self.skip_if(if_exists, missing)?,
        }
        Ok(())
    }
}

/// The index at which a field at `position` is inserted.
fn insertion_index(fields: &[Field], position: &Position, table: &str) -> Result<usize> {
    match position {
        Position::First => Ok(0),
        Position::Last => Ok(fields.len()),
        Position::After(name) => Ok(find_by_any_name(fields, name).ok_or_else(|| no_column(name, fields, table))? + 1),
    }
}
