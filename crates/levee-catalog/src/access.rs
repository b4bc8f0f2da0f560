//! What a statement asks to do, in the terms in which that is allowed or refused.

use std::fmt;

use levee_schema::{Privilege, quote_name};

use crate::{Kind, Oid, Role, SchemaName, TableEntry, TableName};

/// One use of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// What is used.
    pub object: Object,
    /// What that takes.
    pub need: Need,
    /// Whose rights count.
    pub actor: Actor,
}

/// Something that a statement uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    /// The whole warehouse, with its users.
    Warehouse,
    /// The catalog of this name.
    Catalog(String),
    /// A schema.
    Schema(SchemaName),
    /// A table, a view, a sequence or a function.
    Relation {
        /// The word for its kind in SQL.
        keyword: &'static str,
        /// Its name.
        name: TableName,
        /// Its OID, and for a table's own sequence that of the table.
        oids: (Oid, Option<Oid>),
    },
    /// The files under a URL that ends in `/`.
    Location(String),
}

/// What a use takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A privilege on the object or on what holds it. An owner has them all.
    Privilege(Privilege),
    /// Owning the object or what holds it. Only administrators own the warehouse and its locations.
    Ownership,
}

/// The one whose rights count for a use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    /// The connection's user.
    User,
    /// The owner of the view that makes the use.
    Owner(String),
    /// Levee itself, as when a foreign key cascades, or the administrators as the owners of a view.
    System,
}

impl Access {
    /// A use by the connection's user.
    pub fn new(object: Object, need: impl Into<Need>) -> Self {
        Self { object, need: need.into(), actor: Actor::User }
    }
}

impl From<Privilege> for Need {
    fn from(privilege: Privilege) -> Self {
        Self::Privilege(privilege)
    }
}

impl Need {
    /// The least role that has it on everything.
    pub(crate) fn role(self) -> Role {
        use Privilege::*;
        match self {
            Self::Privilege(Select | ReadFiles | UseCatalog | UseSchema) => Role::Read,
            Self::Privilege(Insert | Update | Delete | Usage | WriteFiles) => Role::Write,
            Self::Privilege(EvolveSchema | Create) | Self::Ownership => Role::Schema,
        }
    }
}

impl From<&TableEntry> for Object {
    fn from(entry: &TableEntry) -> Self {
        let keyword = match entry.kind {
            _ if entry.is_function() => "FUNCTION",
            Kind::View(_) => "VIEW",
            Kind::Sequence(_) => "SEQUENCE",
            _ => "TABLE",
        };
        let name = TableName { schema: entry.name.schema.clone(), name: entry.own_name().to_owned() };
        Self::Relation { keyword, name, oids: (entry.oid, entry.owner()) }
    }
}

impl Object {
    /// The word for its kind in SQL.
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Warehouse => "WAREHOUSE",
            Self::Catalog(_) => "CATALOG",
            Self::Schema(_) => "SCHEMA",
            Self::Relation { keyword, .. } => keyword,
            Self::Location(_) => "LOCATION",
        }
    }

    /// Its full name, or its URL.
    pub fn key(&self) -> String {
        match self {
            Self::Warehouse => String::new(),
            Self::Catalog(name) => quote_name(name),
            Self::Schema(name) => name.to_string(),
            Self::Relation { name, .. } => name.to_string(),
            Self::Location(url) => url.clone(),
        }
    }

    /// The schema, if it is one or lies in one.
    pub(crate) fn schema(&self) -> Option<&SchemaName> {
        match self {
            Self::Schema(schema) | Self::Relation { name: TableName { schema, .. }, .. } => Some(schema),
            _ => None,
        }
    }
}

/// As it stands after ON in a GRANT.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Location(url) => write!(f, "LOCATION '{}'", url.replace('\'', "''")),
            _ => write!(f, "{} {}", self.keyword(), self.key()),
        }
    }
}
