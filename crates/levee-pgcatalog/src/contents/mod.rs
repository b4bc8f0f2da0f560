//! The rows of the system tables, as JSON objects that name only the columns that they fill.

mod information;
mod relations;
mod server;

use levee_schema::Definition;
use serde_json::Value;

pub(crate) use server::UTF8;

use crate::catalog::Relation;
use crate::{Catalog, SystemTable};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents {
    /// Rows that need no table's log.
    pub listed: Option<fn(&Catalog) -> Vec<Value>>,
    pub per_relation: Option<PerRelation>,
}

/// Rows that each relation adds. Filters are tried on `identity` first, so that only the relations that pass are opened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PerRelation {
    /// What all of a relation's rows share, or nothing if it has none.
    pub identity: fn(&Catalog, &Relation) -> Option<Value>,
    /// The rest of each row.
    pub rows: fn(&Catalog, &Relation, &Definition) -> Vec<Value>,
    /// If any are named, a query that uses none of these columns gets `identity` as the one row.
    pub opened_for: &'static [&'static str],
    /// The column of `identity` that holds the relation's OID, if one does.
    pub oid_column: &'static str,
}

impl Contents {
    pub(crate) fn of(table: &SystemTable) -> Self {
        let found = relations::contents(table.name).or_else(|| server::contents(table.name));
        found.or_else(|| information::contents(table.name)).unwrap_or_default()
    }

    fn listing(listed: fn(&Catalog) -> Vec<Value>) -> Self {
        Self { listed: Some(listed), per_relation: None }
    }

    fn opening(
        oid_column: &'static str,
        identity: fn(&Catalog, &Relation) -> Option<Value>,
        rows: fn(&Catalog, &Relation, &Definition) -> Vec<Value>,
    ) -> Self {
        Self { listed: None, per_relation: Some(PerRelation { identity, rows, opened_for: &[], oid_column }) }
    }

    fn only_for(self, opened_for: &'static [&'static str]) -> Self {
        Self { per_relation: self.per_relation.map(|rows| PerRelation { opened_for, ..rows }), ..self }
    }
}

/// A row for each relation that has one.
fn each(catalog: &Catalog, row: impl Fn(&Relation) -> Option<Value>) -> Vec<Value> {
    catalog.relations().iter().filter_map(row).collect()
}
