//! What can be granted.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One kind of use that can be granted. The names are part of the catalog's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Privilege {
    /// Reading rows, the past and the definition.
    Select,
    /// Adding rows.
    Insert,
    /// Changing rows.
    Update,
    /// Deleting rows.
    Delete,
    /// A write that adds or widens columns.
    EvolveSchema,
    /// Making tables, views, functions and sequences in a schema, or schemas in a catalog.
    Create,
    /// Taking numbers from a sequence. On anything else it is only recorded.
    Usage,
    /// Only recorded.
    UseCatalog,
    /// Only recorded.
    UseSchema,
    /// Reading the files under a location.
    ReadFiles,
    /// Writing files there.
    WriteFiles,
}

impl Privilege {
    /// Those that MODIFY stands for.
    pub const MODIFY: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];
    /// Those that concern a table itself.
    pub const OF_TABLES: [Self; 5] = [Self::Select, Self::Insert, Self::Update, Self::Delete, Self::EvolveSchema];
    /// Each, with its words in SQL.
    pub const NAMED: [(&str, Self); 11] = [
        ("SELECT", Self::Select),
        ("INSERT", Self::Insert),
        ("UPDATE", Self::Update),
        ("DELETE", Self::Delete),
        ("EVOLVE SCHEMA", Self::EvolveSchema),
        ("CREATE", Self::Create),
        ("USAGE", Self::Usage),
        ("USE CATALOG", Self::UseCatalog),
        ("USE SCHEMA", Self::UseSchema),
        ("READ FILES", Self::ReadFiles),
        ("WRITE FILES", Self::WriteFiles),
    ];
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED.iter().find(|(_, own)| own == self).map_or("", |(words, _)| words))
    }
}
