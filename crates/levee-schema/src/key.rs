//! What a PRIMARY KEY, UNIQUE, FOREIGN KEY or index declares. Each is stored as JSON in a table property.

use serde::{Deserialize, Serialize};

/// A key constraint or an index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    /// Empty until [`Key::named_after`] gives it one.
    pub name: String,
    /// Whether it is primary, unique, foreign or only an index.
    pub kind: KeyKind,
    /// Its columns in this table, in order.
    pub columns: Vec<String>,
    /// Whether every write is held to it. Otherwise it is only recorded, for tools to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforced: bool,
    /// `NOT VALID`: the rows from before it are not checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_valid: bool,
    /// When it is checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timing: Timing,
    /// If CREATE INDEX has declared it. It is then no constraint to Postgres's clients, even if it is unique.
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: Option<IndexForm>,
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
    /// Rows are looked up by them.
    Index,
}

/// The target of a foreign key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// The name as it was written. Once the key is recorded only `oid` counts, since that survives a rename.
    pub table: Vec<String>,
    /// The target table's OID in the catalog.
    pub oid: u32,
    /// The target's columns, in the order of the key's own.
    pub columns: Vec<String>,
    /// Their physical names, which survive a rename too. Only an enforced key has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub physical: Vec<String>,
    /// What becomes of a row whose parent is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_delete: Reaction,
    /// And of one whose parent gets another key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_update: Reaction,
}

/// What follows ON DELETE or ON UPDATE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reaction {
    /// The parent's change is refused, when the key is checked.
    #[default]
    NoAction,
    /// The same, but at the end of the statement even if the key is deferred.
    Restrict,
    /// The row is deleted, or gets the new key.
    Cascade,
    /// Its key becomes NULL.
    SetNull,
    /// Its key gets the columns' defaults.
    SetDefault,
}

/// When an enforced key is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Timing {
    /// At the end of each statement.
    #[default]
    Immediate,
    /// The same, unless SET CONSTRAINTS defers it.
    Deferrable,
    /// At the commit, unless SET CONSTRAINTS says otherwise.
    Deferred,
}

/// What CREATE INDEX says besides the columns. It is kept so that clients find the index as they made it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexForm {
    /// What follows USING.
    pub method: String,
    /// Those without an expression stand for the key's columns, in turn.
    pub parts: Vec<IndexPart>,
    /// What follows WHERE.
    pub predicate: Option<String>,
}

/// A column or an expression in CREATE INDEX.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexPart {
    /// Nothing for a column.
    pub expression: Option<String>,
    /// Such as `text_pattern_ops`.
    pub class: Option<String>,
    /// `DESC`
    pub descending: bool,
    /// `NULLS FIRST`, whether it was written or follows from `DESC`.
    pub nulls_first: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl KeyKind {
    /// The SQL that declares such a key, such as `PRIMARY KEY`.
    pub fn keywords(&self) -> &'static str {
        match self {
            Self::Primary => "PRIMARY KEY",
            Self::Unique => "UNIQUE",
            Self::Foreign(_) => "FOREIGN KEY",
            Self::Index => "INDEX",
        }
    }
}

impl Reaction {
    /// Each of them.
    pub const ALL: [Self; 5] = [Self::NoAction, Self::Restrict, Self::Cascade, Self::SetNull, Self::SetDefault];

    /// As SQL spells it.
    pub fn keywords(self) -> &'static str {
        match self {
            Self::NoAction => "NO ACTION",
            Self::Restrict => "RESTRICT",
            Self::Cascade => "CASCADE",
            Self::SetNull => "SET NULL",
            Self::SetDefault => "SET DEFAULT",
        }
    }

    /// Whether it changes the rows that refer to the parent.
    pub fn changes_rows(self) -> bool {
        !matches!(self, Self::NoAction | Self::Restrict)
    }
}

impl IndexForm {
    /// The methods that an index may name, each with its OID in Postgres.
    pub const METHODS: [(&str, u32); 6] =
        [("btree", 403), ("hash", 405), ("gist", 783), ("gin", 2742), ("brin", 3580), ("spgist", 4000)];

    /// The text of each expression, and of the predicate.
    pub fn expressions(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().filter_map(|part| part.expression.as_ref()).chain(&self.predicate)
    }

    /// The same, to change.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.parts.iter_mut().filter_map(|part| part.expression.as_mut()).chain(&mut self.predicate)
    }
}

impl Key {
    /// A key without a name, which is only recorded.
    pub fn new(kind: KeyKind, columns: Vec<String>) -> Self {
        Self {
            name: String::new(),
            kind,
            columns,
            enforced: false,
            not_valid: false,
            timing: Timing::Immediate,
            index: None,
        }
    }

    /// Gives a key without a name the one that Postgres would, with a number if that `is_taken`.
    pub fn named_after(self, table: &str, is_taken: impl Fn(&str) -> bool) -> Self {
        let columns = if self.columns.is_empty() { "expr".to_owned() } else { self.columns.join("_") };
        let plain = match self.kind {
            _ if !self.name.is_empty() => return self,
            _ if self.index.is_some() => format!("{table}_{columns}_idx"),
            KeyKind::Primary => format!("{table}_pkey"),
            KeyKind::Foreign(_) => format!("{table}_{columns}_fkey"),
            KeyKind::Unique | KeyKind::Index => format!("{table}_{columns}_key"),
        };
        Self { name: crate::path::free_name(&plain, is_taken), ..self }
    }

    /// Whether it is primary or unique.
    pub fn is_unique(&self) -> bool {
        matches!(self.kind, KeyKind::Primary | KeyKind::Unique)
    }

    /// Its target, if it is a foreign key.
    pub fn reference(&self) -> Option<&Reference> {
        if let KeyKind::Foreign(reference) = &self.kind { Some(reference) } else { None }
    }

    /// Whether it has exactly these columns, in any order.
    pub fn has_columns<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> bool {
        let folded: std::collections::BTreeSet<_> = names.into_iter().map(crate::fold).collect();
        folded == self.columns.iter().map(|name| crate::fold(name)).collect()
    }
}
