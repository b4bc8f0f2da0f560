//! A system table's rows come from two sources. Some can be listed from the catalog alone. Others need a relation's
//! definition, which may mean opening its log. [`Contents`] keeps the two apart, so that a scan can avoid the second.

use levee_schema::Definition;
use serde_json::Value;

use crate::Catalog;
use crate::catalog::Relation;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents {
    /// Rows that need no table's log.
    pub listed: Option<fn(&Catalog) -> Vec<Value>>,
    pub per_relation: Option<PerRelation>,
}

/// Rows that each relation adds. Filters are tried on `identity` first, and only relations that pass are opened.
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
    pub(super) fn listing(listed: fn(&Catalog) -> Vec<Value>) -> Self {
        Self { listed: Some(listed), per_relation: None }
    }

    pub(super) fn opening(
        oid_column: &'static str,
        identity: fn(&Catalog, &Relation) -> Option<Value>,
        rows: fn(&Catalog, &Relation, &Definition) -> Vec<Value>,
    ) -> Self {
        Self { listed: None, per_relation: Some(PerRelation { identity, rows, opened_for: &[], oid_column }) }
    }

    pub(super) fn only_for(self, opened_for: &'static [&'static str]) -> Self {
        Self { per_relation: self.per_relation.map(|rows| PerRelation { opened_for, ..rows }), ..self }
    }
}

/// A row for each relation that has one.
pub(super) fn each(catalog: &Catalog, row: impl Fn(&Relation) -> Option<Value>) -> Vec<Value> {
    catalog.relations().iter().filter_map(row).collect()
}

/// An object with the members of another too.
pub(crate) fn merged(mut row: Value, shared: &Value) -> Value {
    row.as_object_mut().into_iter().for_each(|row| row.extend(shared.as_object().cloned().unwrap_or_default()));
    row
}
