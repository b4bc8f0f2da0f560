//! The changes that the catalog's log is made of, and the format that each needs.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Kind, Oid, RightsEdit, SchemaName, Summary, TableEntry, TableName, ViewDialect};

/// One change of the catalog. These are stored in its log, so a variant's name and fields are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    /// Adds an empty catalog.
    CreateCatalog(String, Oid),
    /// Removes a catalog, which must be empty.
    DropCatalog(String),
    /// Adds an empty schema.
    CreateSchema(SchemaName, Oid),
    /// Removes a schema, which must be empty.
    DropSchema(SchemaName),
    /// Adds a table, a view or a sequence.
    Create(TableEntry),
    /// Removes one that nothing relies on. The id guards against another that has taken the name.
    Drop(TableName, Uuid),
    /// Gives the table that has the first name and this id the second name.
    Rename(TableName, Uuid, TableName),
    /// Gives a view, a sequence or a table of files another definition.
    Redefine(TableEntry),
    /// Replaces a table's summary, if the table is still there.
    Summarize(Oid, Summary),
    /// Changes nothing, but fails unless the table still has this name.
    Expect(TableName, Uuid),
    /// A managed table's files may be deleted some time after this moment, in milliseconds.
    Retire(Uuid, i64),
    /// A retired table's files are gone, or it has a name again.
    Forget(Uuid),
    /// Adds an empty schema, unless it is there.
    EnsureSchema(SchemaName, Oid),
    /// The first table relies on the second: it has an enforced foreign key to it, or takes values from that sequence.
    Link(Oid, Oid),
    /// It no longer does.
    Unlink(Oid, Oid),
    /// Some sequence was given another value, so each server has to check the values that it has set aside.
    Recount,
    /// A table is about to get something that a release of format 1 would ignore.
    Upgrade,
    /// Changes who may do what.
    Rights(RightsEdit),
}

impl Edit {
    /// The OID of the catalog, the schema, the table or the like that it makes, unless that is a part of a table.
    pub fn made(&self) -> Option<Oid> {
        match self {
            Self::CreateCatalog(_, oid) | Self::CreateSchema(_, oid) => Some(*oid),
            Self::Create(entry) if entry.owner().is_none() => Some(entry.oid),
            _ => None,
        }
    }

    /// The first version of the warehouse's format that has it.
    pub(crate) fn format(&self) -> u64 {
        let is_in_first = match self {
            Self::Create(entry) | Self::Redefine(entry) => match &entry.kind {
                Kind::View(_) if entry.is_function() => false,
                Kind::View(view) => matches!(view.dialect, ViewDialect::Lenient | ViewDialect::Mixed),
                Kind::Files(files) => files.columns.iter().all(levee_schema::Field::is_in_first_format),
                Kind::Sequence(_) => false,
                Kind::Managed | Kind::External(_) | Kind::Temporary => true,
            },
            Self::EnsureSchema(..) | Self::Link(..) | Self::Unlink(..) | Self::Recount | Self::Upgrade => false,
            Self::Rights(_) => return 3,
            _ => true,
        };
        if is_in_first { 1 } else { 2 }
    }
}

impl TableEntry {
    /// The edit that brings the summary up to date, if it needs one.
    pub fn summary_update(&self, definition: &levee_schema::Definition) -> Option<Edit> {
        let summary = Summary::of(definition);
        (summary != self.summary).then_some(Edit::Summarize(self.oid, summary))
    }
}
