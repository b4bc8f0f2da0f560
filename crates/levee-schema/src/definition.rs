//! A table's definition, and the checks that every new one passes, however it came about.
//!
//! There are two ways to a new definition. One that replaces all rows, as CREATE and an overwrite do, is free to have
//! any columns. One that keeps the files, as ALTER and evolution do, is also compared with the old one: it may not
//! break a CHECK constraint, and each widened type is recorded for other readers.

use levee_error::{Class, Error, Result, error, refuse, suggestion};
use serde::{Deserialize, Serialize};

use crate::alias;
use crate::mapping::{self, Naming};
use crate::types::repeated;
use crate::widen::{forget_widenings, record_widenings};
use crate::{
    Change, ChangeKind, ColumnPath, DataType, Field, HIGH_WATER_MARK, Mapping, Properties, diff, find_field, same_name,
};

/// The most names that the path to a field may have.
pub const MAX_DEPTH: usize = 32;
/// The most columns and nested fields that a table may have in all.
pub const MAX_FIELDS: usize = 10_000;
const CHANGE_DATA_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// Everything about a table but its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The schema, partition columns included.
    pub columns: Vec<Field>,
    /// The names of the partition columns, in partitioning order.
    pub partition_columns: Vec<String>,
    /// For each clustering column, the physical names that lead to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clustering: Vec<Vec<String>>,
    /// The table's properties, which also hold its constraints.
    pub properties: Properties,
    /// The table's comment.
    pub comment: Option<String>,
}

/// What holds an expression over a table's columns.
#[derive(Clone, Debug)]
pub enum Dependent {
    /// The CHECK constraint of this name.
    Check(String),
    /// This generated column.
    Column(Field),
}

/// A path that such an expression mentions.
#[derive(Clone, Debug)]
pub struct Dependency {
    /// Whose expression it is.
    pub dependent: Dependent,
    /// The column or field that it reads.
    pub path: ColumnPath,
}

impl Definition {
    /// Completes a definition as it was read from a log.
    pub fn loaded(mut self) -> Self {
        if self.properties.mapping() == Mapping::None {
            mapping::strip(&mut self.columns);
        }
        alias::drop_shadowed(&mut self.columns);
        self.columns.iter_mut().for_each(|column| column.set_text(HIGH_WATER_MARK, None));
        self
    }

    /// The definition of a table whose protocol lacks column mapping, whatever its properties say.
    ///
    /// One whose columns have ids all the same stays as it is, since its files may have their physical names.
    pub fn unmapped(mut self) -> Self {
        if self.properties.mapping() != Mapping::None && self.columns.iter().all(|column| column.id().is_none()) {
            self.properties.0.remove(crate::properties::MAPPING);
        }
        self.loaded()
    }

    /// Checks and completes the definition of a new table.
    ///
    /// Fails if a name is repeated or cannot be stored, a type cannot be stored, a limit is passed, or the partitioning
    /// is invalid. `table` is the name for messages.
    pub fn created(mut self, table: &str) -> Result<Self> {
        for name in &mut self.partition_columns {
            let Some(index) = find_field(&self.columns, name) else {
                let nearest = suggestion(name, Field::names(&self.columns));
                refuse!(PartitionColumnNotFound, "The partition column `{name}` is not a column of {table}.{nearest}")
            };
            name.clone_from(&self.columns[index].name);
        }
        self.assign_ids(Naming::Fresh);
        self.drop_orphaned_keys();
        self.validate(table)?;
        Ok(self)
    }

    /// Checks and completes a definition that takes the place of this one and of all its rows.
    pub fn replaced_by(&self, mut new: Self, table: &str) -> Result<Self> {
        if new.properties.mapping() != Mapping::None {
            mapping::inherit(&self.columns, &mut new.columns);
        }
        new.properties.raise_max_column_id(self.properties.max_column_id());
        new.created(table)
    }

    /// Checks and completes the definition of a table that gets copies of this one's files, in place of `replaced`.
    pub fn cloned_as(&self, mut new: Self, replaced: &Self, table: &str) -> Result<Self> {
        if new.properties.mapping() != self.properties.mapping() {
            refuse!(MappingModeChange, "A clone has the column mapping of its original, whose files it gets.");
        }
        new.properties.raise_max_column_id(self.properties.max_column_id().max(replaced.properties.max_column_id()));
        new.created(table)
    }

    /// The definition after `overwriteSchema`: new columns and partitioning under the old properties.
    ///
    /// Fails as [`Self::created`] does, or if a constraint's column is gone, or if the table forbids evolution.
    pub fn overwritten(
        &self,
        columns: &[Field],
        partition_columns: Vec<String>,
        dependencies: &[Dependency],
        table: &str,
    ) -> Result<Self> {
        let columns = columns.iter().map(Field::plain).collect();
        let new = self
            .replaced_by(Self { columns, partition_columns, ..self.clone() }, table)
            .map_err(|refusal| refusal.reclassify(Class::ColumnExists, Class::DuplicateColumns))?;
        match dependencies
            .iter()
            .find(|needed| needed.stands_in(&new) && Field::at(&new.columns, &needed.path.0).is_none())
        {
            Some(needed) => Err(needed.blocks(&format!("drop {}", needed.path), table)),
            None => self.permit_evolution(&new, table).map(|()| new),
        }
    }

    /// The definition after a write has evolved the columns.
    ///
    /// Fails if the table forbids evolution, or if the type of a column that a constraint reads would change.
    pub fn evolved(&self, columns: Vec<Field>, dependencies: &[Dependency], table: &str) -> Result<Self> {
        if columns == self.columns {
            return Ok(self.clone());
        }
        let new = Self { columns, ..self.clone() };
        self.permit_evolution(&new, table)?;
        new.validated_after(self, dependencies, table)
            .map_err(|refusal| refusal.reclassify(Class::ConstraintDependsOnColumn, Class::ConstraintTypeMismatch))
    }

    fn permit_evolution(&self, new: &Self, table: &str) -> Result<()> {
        let changes = if self.properties.forbids_evolution() { diff(&self.columns, &new.columns) } else { Vec::new() };
        if changes.is_empty() {
            return Ok(());
        }
        Err(error!(EvolutionOff, "This write would change the schema of {table}, where only ALTER TABLE may.")
            .with_detail(Change::list(&changes))
            .with_hint(format!("ALTER TABLE {table} SET TBLPROPERTIES ('levee.schemaEvolution' = 'on')")))
    }

    /// Checks and completes a definition under which the files of `old` are still read.
    pub(crate) fn validated_after(mut self, old: &Self, dependencies: &[Dependency], table: &str) -> Result<Self> {
        self.assign_ids(if old.properties.mapping() == Mapping::None { Naming::Present } else { Naming::Fresh });
        for change in diff(&old.columns, &self.columns) {
            let is_hit = |needed: &&Dependency| change.affects_readers_of(&needed.path) && needed.stands_in(&self);
            if let Some(needed) = dependencies.iter().find(is_hit) {
                return Err(needed.blocks(&format!("{} {}", change.kind.name(), change.old_path), table));
            }
        }
        record_widenings(&old.columns, &mut self.columns);
        self.drop_orphaned_keys();
        self.validate(table)?;
        Ok(self)
    }

    /// Keeps a renamed column a partition column, and in its keys.
    pub(crate) fn follow_rename(&mut self, old: &str, new: &str) {
        self.properties.rename_key_column(old, new);
        for column in self.partition_columns.iter_mut().filter(|column| same_name(column, old)) {
            new.clone_into(column);
        }
    }

    fn assign_ids(&mut self, naming: Naming) {
        self.properties.name_tracking_columns();
        if self.properties.mapping() != Mapping::None {
            let in_use = Field::walk(&self.columns).into_iter().filter_map(|(_, field)| field.id());
            let mut max_id = in_use.fold(self.properties.max_column_id(), i64::max);
            mapping::assign(&mut self.columns, naming, &mut max_id);
            self.properties.raise_max_column_id(max_id);
        }
    }

    /// The same table with each column under its own name in files, which therefore all have to be written again.
    pub fn without_mapping(&self, table: &str) -> Result<Self> {
        let mut new = self.clone();
        new.properties.0.retain(|key, _| !key.starts_with("delta.columnMapping."));
        new.clustering = self.clustering_paths().into_iter().map(|path| path.0).collect();
        new.forget_dropped();
        new.loaded().created(table)
    }

    /// The text of each CHECK, each default and each generated column.
    pub fn expressions(&self) -> impl Iterator<Item = &str> {
        let of_columns = self.columns.iter().filter_map(|column| column.default().or(column.generation()));
        self.properties.checks().map(|(_, text)| text).chain(of_columns)
    }

    /// Whether the files that were written under `older` can be read under this definition.
    pub fn reads_files_of(&self, older: &Self) -> bool {
        let is_readable = |change: &Change| {
            let now = Field::at(&self.columns, &change.path.0);
            match (change.kind, Field::at(&older.columns, &change.old_path.0), now) {
                (ChangeKind::Retype, Some(old), Some(new)) => old.data_type.is_readable_as(&new.data_type),
                (ChangeKind::Drop, ..) => self.properties.mapping() != Mapping::None,
                _ => true,
            }
        };
        self.physical_partition_columns() == older.physical_partition_columns()
            && diff(&older.columns, &self.columns).iter().all(is_readable)
    }

    /// Whether any file that was written under `older` is sure to be valid under this definition too.
    pub fn admits_rows_of(&self, older: &Self) -> bool {
        self.reads_files_of(older) && self.is_stricter_than(older, &|_| Ok(Vec::new())).is_ok_and(|stricter| !stricter)
    }

    /// Whether the table is partitioned by the column of this name, in any case.
    pub fn is_partition_column(&self, name: &str) -> bool {
        self.partition_columns.iter().any(|column| same_name(column, name))
    }

    /// The positions of the partition columns, in partitioning order.
    pub fn partition_indices(&self) -> Vec<usize> {
        self.partition_columns.iter().filter_map(|name| find_field(&self.columns, name)).collect()
    }

    /// The names that the partition columns have in the log, in partitioning order.
    pub fn physical_partition_columns(&self) -> Vec<&str> {
        self.partition_indices().into_iter().map(|index| self.columns[index].physical_name()).collect()
    }

    pub(crate) fn validate(&self, table: &str) -> Result<()> {
        let fields = Field::walk(&self.columns);
        if fields.len() > MAX_FIELDS || fields.iter().any(|(path, _)| path.0.len() > MAX_DEPTH) {
            refuse!(LimitExceeded, "A table may have {MAX_FIELDS} columns and fields, nested {MAX_DEPTH} deep.");
        }
        let structs = fields.iter().map(|(_, field)| field.data_type.parts());
        if let Some(name) = structs.chain([&self.columns[..]]).find_map(|siblings| repeated(Field::names(siblings))) {
            refuse!(ColumnExists, "The name `{name}` is used twice; names do not differ by case alone.");
        }
        alias::check_distinct(&self.columns, &ColumnPath::default(), table)?;
        for (path, field) in &fields {
            self.validate_name(path, table)?;
            validate_type(path, &field.data_type)?;
        }
        self.validate_keys()?;
        self.validate_clustering()?;
        self.validate_partitioning()
    }

    fn validate_name(&self, path: &ColumnPath, table: &str) -> Result<()> {
        let name = path.name();
        if name.is_empty() {
            refuse!(InvalidFieldName, "A column or field needs a name.");
        }
        if self.properties.mapping() == Mapping::None && name.contains(|c| " \t\n,;{}()=".contains(c)) {
            return Err(error!(InvalidCharacters, "The name {path} needs column mapping.")
                .with_detail("Without column mapping, a name cannot hold a space, tab, newline or any of ,;{}()=")
                .with_hint(enable_mapping(table)));
        }
        let reserved = path.0.len() == 1 && CHANGE_DATA_COLUMNS.iter().any(|column| same_name(column, name));
        if reserved && self.properties.change_data_feed() {
            refuse!(ReservedColumn, "A table with a change data feed cannot have a column named `{name}`.");
        }
        Ok(())
    }

    fn validate_partitioning(&self) -> Result<()> {
        if let Some(name) = repeated(self.partition_columns.iter().map(String::as_str)) {
            refuse!(DuplicateColumns, "The partition column `{name}` is listed twice.");
        }
        for Field { name, data_type, .. } in self.partition_indices().into_iter().map(|index| &self.columns[index]) {
            if data_type.is_nested()
                || data_type.is_stored_as_text()
                || matches!(data_type, DataType::Void | DataType::Variant)
            {
                refuse!(
                    InvalidPartitionType,
                    "`{name}` cannot be a partition column, since it is of type {data_type}."
                );
            }
        }
        if !self.columns.is_empty() && self.partition_columns.len() == self.columns.len() {
            refuse!(AllColumnsPartitioned, "At least one column must not be a partition column.");
        }
        Ok(())
    }

    /// Removes every record of a widened type, for a table whose files are all written again. Says whether it had one.
    pub fn forget_widenings(&mut self) -> bool {
        forget_widenings(&mut self.columns)
    }
}

fn validate_type(path: &ColumnPath, data_type: &DataType) -> Result<()> {
    if data_type.is_struct() && data_type.parts().is_empty() {
        refuse!(UnsupportedType, "The struct {path} has no fields, which Parquet cannot store.");
    }
    if data_type.is_collection() && data_type.contains(&|inner| *inner == DataType::Void) {
        return Err(error!(VoidInCollection, "{path} would be {data_type}, but an array or map cannot hold void.")
            .with_hint("Give the NULL a type, as in CAST(NULL AS INT)."));
    }
    let has_required = |inner: &DataType| inner.is_struct() && inner.parts().iter().any(|field| !field.nullable);
    if data_type.is_collection() && data_type.contains(&has_required) {
        refuse!(NestedNotNull, "NOT NULL cannot be declared inside the array or map {path}.");
    }
    Ok(())
}

pub(crate) fn enable_mapping(table: &str) -> String {
    format!("ALTER TABLE {table} SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
}

impl Dependency {
    /// Whether a generated column has it, and not a CHECK.
    pub fn is_of_column(&self) -> bool {
        matches!(self.dependent, Dependent::Column(_))
    }

    /// One of a generated column ends with that column.
    fn stands_in(&self, table: &Definition) -> bool {
        let Dependent::Column(generated) = &self.dependent else { return true };
        table.columns.iter().any(|column| column.is_same_column(generated) && column.generation().is_some())
    }

    pub(crate) fn blocks(&self, action: &str, table: &str) -> Error {
        match &self.dependent {
            Dependent::Check(name) => {
                error!(ConstraintDependsOnColumn, "Cannot {action}: the constraint `{name}` depends on it.")
                    .with_hint(format!("ALTER TABLE {table} DROP CONSTRAINT {}", crate::quote_name(name)))
            }
            Dependent::Column(Field { name, .. }) => {
                error!(GenerationDependsOnColumn, "Cannot {action}: the generated column `{name}` depends on it.")
            }
        }
    }
}
