//! PRIMARY KEY, UNIQUE and FOREIGN KEY. They are recorded for tools to read, as table properties, and not enforced.

use levee_error::{Result, error, refuse};
use serde::{Deserialize, Serialize};

use crate::pairing::counterpart;
use crate::{Definition, Properties, find_by_any_name, find_field, fold, no_column, same_name};

pub(crate) const KEYS: &str = "levee.keys.";

/// A key constraint. Levee does not check that rows obey it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    /// Empty until [`Key::named_after`] gives it one.
    pub name: String,
    /// Whether it is primary, unique or foreign.
    pub kind: KeyKind,
    /// Its columns in this table, in order.
    pub columns: Vec<String>,
}

/// What a key declares about its columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyKind {
    /// They identify a row. They are made NOT NULL, and a table has at most one such key.
    Primary,
    /// No two rows have the same values in them.
    Unique,
    /// Their values are found in another table.
    Foreign(Reference),
}

/// The target of a foreign key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// The name as it was written. Once the key is recorded only `oid` counts, since that survives a rename.
    pub table: Vec<String>,
    /// The target table's OID in the catalog.
    pub oid: u32,
    /// The target's columns, in the order of the key's own.
    pub columns: Vec<String>,
}

impl KeyKind {
    /// The SQL that declares such a key, such as `PRIMARY KEY`.
    pub fn keywords(&self) -> &'static str {
        match self {
            Self::Primary => "PRIMARY KEY",
            Self::Unique => "UNIQUE",
            Self::Foreign(_) => "FOREIGN KEY",
        }
    }
}

impl Key {
    /// Gives a key without a name the one that Postgres would.
    pub fn named_after(self, table: &str) -> Self {
        let name = match self.kind {
            _ if !self.name.is_empty() => self.name,
            KeyKind::Primary => format!("{table}_pkey"),
            KeyKind::Unique => format!("{table}_{}_key", self.columns.join("_")),
            KeyKind::Foreign(_) => format!("{table}_{}_fkey", self.columns.join("_")),
        };
        Self { name, ..self }
    }
}

fn is_constraint(property: &str) -> bool {
    property.starts_with(KEYS) || property.starts_with(crate::properties::CONSTRAINTS)
}

impl Properties {
    /// The table's keys, in order of name. A property that does not parse as one is passed over.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let recorded = self.0.iter().filter(|(property, _)| property.starts_with(KEYS));
        recorded.filter_map(|(_, json)| serde_json::from_str(json).ok())
    }

    /// The table's primary key, if it has one.
    pub fn primary_key(&self) -> Option<Key> {
        self.keys().find(|key| key.kind == KeyKind::Primary)
    }

    pub(crate) fn put_key(&mut self, key: &Key) {
        self.0.insert(format!("{KEYS}{}", fold(&key.name)), serde_json::json!(key).to_string());
    }

    /// Returns whether there was one.
    pub(crate) fn remove_key(&mut self, name: &str) -> bool {
        self.0.remove(&format!("{KEYS}{}", fold(name))).is_some()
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

    pub(crate) fn constraint_names(&self) -> impl Iterator<Item = String> {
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

    /// Records a key. The columns of a primary key become NOT NULL, which is enforced.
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
        if let Some(name) = crate::types::repeated(key.columns.iter().map(String::as_str)) {
            refuse!(DuplicateColumns, "The key `{}` lists `{name}` twice.", key.name);
        }
        self.properties.put_key(&key);
        Ok(())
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
