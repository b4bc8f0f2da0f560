//! A table's keys and indexes: where they are stored, how they follow its columns, and what an enforced one needs.

use std::collections::BTreeSet;

use levee_error::{Result, error, refuse};

use crate::pairing::counterpart;
use crate::properties::{CONSTRAINTS, TABLE_KEYS};
use crate::{
    DataType, Definition, Field, Key, KeyKind, Properties, Reference, Timing, find_by_any_name, find_field, fold,
    no_column, same_name,
};

/// The type as which a key's values are compared. Those of two columns can be if this is the same for both.
pub fn compared_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Decimal(_, scale) => DataType::Decimal(DataType::MAX_PRECISION, *scale),
        DataType::Float => DataType::Double,
        integer if integer.integer_digits().is_some() => DataType::Long,
        other => other.plain(),
    }
}

fn is_constraint(property: &str) -> bool {
    property.starts_with(TABLE_KEYS) || property.starts_with(CONSTRAINTS)
}

impl Properties {
    /// The table's keys and indexes, in order of name. A property that does not parse as one is passed over.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let recorded = self.0.iter().filter(|(property, _)| property.starts_with(TABLE_KEYS));
        recorded.filter_map(|(_, json)| serde_json::from_str(json).ok())
    }

    /// Those of them that every write is held to.
    pub fn enforced_keys(&self) -> impl Iterator<Item = Key> {
        self.keys().filter(|key| key.enforced)
    }

    /// The key or index of this name, in any case.
    pub fn key(&self, name: &str) -> Option<Key> {
        self.keys().find(|key| same_name(&key.name, name))
    }

    /// The table's primary key, if it has one.
    pub fn primary_key(&self) -> Option<Key> {
        self.keys().find(|key| key.kind == KeyKind::Primary)
    }

    /// Stores a key as it is, in place of any of its name.
    pub fn put_key(&mut self, key: &Key) {
        self.0.insert(format!("{TABLE_KEYS}{}", fold(&key.name)), serde_json::json!(key).to_string());
    }

    /// Removes the key of this name, and returns whether there was one.
    pub fn remove_key(&mut self, name: &str) -> bool {
        self.0.remove(&format!("{TABLE_KEYS}{}", fold(name))).is_some()
    }

    /// Whether this property is set, and holds a CHECK constraint or a key.
    pub(crate) fn has_constraint_at(&self, property: &str) -> bool {
        is_constraint(property) && self.0.contains_key(property)
    }

    /// Replaces the CHECK constraints and the keys.
    pub(crate) fn take_constraints_of(&mut self, other: &Self) {
        self.0.retain(|property, _| !is_constraint(property));
        self.0.extend(other.0.clone().into_iter().filter(|(property, _)| is_constraint(property)));
    }

    /// The names of the CHECK constraints, the keys and the indexes.
    pub fn constraint_names(&self) -> impl Iterator<Item = String> {
        self.checks().map(|(name, _)| name.to_owned()).chain(self.keys().map(|key| key.name))
    }

    pub(crate) fn rename_key_column(&mut self, old: &str, new: &str) {
        for mut key in self.keys().collect::<Vec<_>>() {
            key.columns.iter_mut().filter(|column| same_name(column, old)).for_each(|column| new.clone_into(column));
            self.put_key(&key);
        }
    }
}

impl Definition {
    /// Gives the partition columns and the keys, which name the columns of `other`, the names that those have here. A
    /// key goes if one of its columns is not here.
    pub(crate) fn follow_names_of(&mut self, other: &Self) {
        let own_name = |name: &String| {
            let theirs = &other.columns[find_field(&other.columns, name)?];
            counterpart(&self.columns, theirs).map(|own| own.name.clone())
        };
        self.partition_columns = other.partition_columns.iter().filter_map(own_name).collect();
        for key in other.properties.keys() {
            match key.columns.iter().map(own_name).collect() {
                Some(columns) => self.properties.put_key(&Key { columns, ..key }),
                None => drop(self.properties.remove_key(&key.name)),
            }
        }
    }

    /// Adds a key. The columns of a primary key become NOT NULL, even if it is only recorded.
    pub(crate) fn add_key(&mut self, key: &Key, table: &str) -> Result<()> {
        if let Some(present) = self.properties.primary_key().filter(|_| key.kind == KeyKind::Primary) {
            return Err(error!(ConstraintExists, "{table} already has the primary key `{}`.", present.name));
        }
        let mut key = key.clone();
        for name in &mut key.columns {
            let index = find_by_any_name(&self.columns, name).ok_or_else(|| no_column(name, &self.columns, table))?;
            name.clone_from(&self.columns[index].name);
            self.columns[index].nullable &= key.kind != KeyKind::Primary;
        }
        if let Some(name) =
            crate::types::repeated(key.columns.iter().map(String::as_str)).filter(|_| key.kind != KeyKind::Index)
        {
            refuse!(DuplicateColumns, "The key `{}` lists `{name}` twice.", key.name);
        }
        self.properties.put_key(&key);
        Ok(())
    }

    pub(crate) fn validate_keys(&self) -> Result<()> {
        for key in self.properties.enforced_keys() {
            for Field { name, data_type, .. } in self.columns_of(&key) {
                if data_type.is_nested()
                    || data_type.is_json()
                    || matches!(data_type, DataType::Void | DataType::Variant | DataType::Interval)
                {
                    refuse!(
                        UnsupportedType,
                        "The key `{}` cannot be enforced, since `{name}` is {data_type}.",
                        key.name
                    );
                }
            }
        }
        Ok(())
    }

    /// The columns of one of its keys.
    pub fn columns_of(&self, key: &Key) -> Vec<Field> {
        key.columns.iter().filter_map(|name| Some(self.columns[find_field(&self.columns, name)?].clone())).collect()
    }

    /// The column that has this name in the files.
    pub fn physical_column(&self, physical: &str) -> Option<&Field> {
        self.columns.iter().find(|column| same_name(column.physical_name(), physical))
    }

    /// The columns that another table's foreign key refers to, if they are all still there.
    pub fn referenced_columns(&self, reference: &Reference) -> Option<Vec<Field>> {
        if reference.physical.is_empty() {
            return reference
                .columns
                .iter()
                .map(|name| Field::at(&self.columns, std::slice::from_ref(name)).cloned())
                .collect();
        }
        reference.physical.iter().map(|physical| self.physical_column(physical).cloned()).collect()
    }

    /// The same for an enforced foreign key of `child`. `parent` is this table's name for messages.
    ///
    /// Fails with `InvalidForeignKey` unless an enforced key that cannot be deferred has those columns, and with
    /// `ForeignKeyTypes` unless their values can be compared with the child's.
    pub fn parent_columns(&self, parent: &str, child: &Self, key: &Key) -> Result<Vec<Field>> {
        let is_keyed = |columns: &Vec<Field>| {
            let mut keys = self.properties.enforced_keys();
            keys.any(|own| own.is_unique() && own.timing == Timing::Immediate && own.has_columns(Field::names(columns)))
        };
        let Some(columns) = key.reference().and_then(|reference| self.referenced_columns(reference)).filter(is_keyed)
        else {
            return Err(error!(
                InvalidForeignKey,
                "{parent} has no enforced key on the columns that `{}` refers to.", key.name
            )
            .with_hint("An enforced foreign key needs a PRIMARY KEY or UNIQUE that is enforced and not deferrable."));
        };
        for (own, theirs) in columns.iter().zip(child.columns_of(key)) {
            if compared_type(&own.data_type) != compared_type(&theirs.data_type) {
                refuse!(
                    ForeignKeyTypes,
                    "The foreign key `{}` cannot compare `{}`, which is {}, with `{}` of {parent}, which is {}.",
                    key.name,
                    theirs.name,
                    theirs.data_type,
                    own.name,
                    own.data_type
                );
            }
        }
        Ok(columns)
    }

    /// Whether the rows that `older` has accepted are sure to meet one of this definition's keys.
    pub fn inherits_key(&self, key: &Key, older: &Self) -> bool {
        let meaning = |table: &Self, key: &Key| {
            let column = |column: Field| (fold(column.physical_name()), compared_type(&column.data_type));
            let target = key.reference().map(|reference| (reference.oid, reference.physical.clone()));
            (table.columns_of(key).into_iter().map(column).collect::<Vec<_>>(), target)
        };
        let own = meaning(self, key);
        older
            .properties
            .enforced_keys()
            .any(|known| (key.not_valid || !known.not_valid) && meaning(older, &known) == own)
    }

    /// The OIDs of the tables that its enforced foreign keys refer to, and of the sequences that fill its columns.
    pub fn relied_on(&self) -> BTreeSet<u32> {
        let parents = self.properties.enforced_keys().filter_map(|key| Some(key.reference()?.oid));
        parents.chain(self.columns.iter().filter_map(|column| Some(column.numbering()?.sequence))).collect()
    }

    /// Drops whatever makes it [rely on](Self::relied_on) the table or the sequence with an OID.
    pub fn forget_relation(&mut self, oid: u32) {
        let refers = |key: &Key| key.reference().is_some_and(|reference| reference.oid == oid);
        for key in self.properties.enforced_keys().filter(refers).collect::<Vec<_>>() {
            self.properties.remove_key(&key.name);
        }
        for column in &mut self.columns {
            column.set_numbering(column.numbering().filter(|numbering| numbering.sequence != oid));
        }
    }

    /// A key goes with any of its columns, as in Postgres.
    pub(crate) fn drop_orphaned_keys(&mut self) {
        for key in self.properties.keys().collect::<Vec<_>>() {
            if key.columns.iter().any(|name| find_field(&self.columns, name).is_none()) {
                self.properties.remove_key(&key.name);
            }
        }
    }
}
