//! Finding what a foreign key refers to.

use levee_catalog::{Oid, TableName};
use levee_error::{Result, refuse};
use levee_schema::{Definition, Key, KeyKind, find_field, no_column};
use levee_sql::{Lifetime, Name};

use crate::binder::Binder;

impl Binder<'_> {
    /// The key with its target's OID and columns. It is to be a key of `table`, which need not exist yet.
    pub(super) fn resolved_key(
        &mut self,
        key: &Key,
        (table, oid): (&TableName, Oid),
        definition: &Definition,
    ) -> Result<Key> {
        let mut key = key.clone();
        let KeyKind::Foreign(reference) = &mut key.kind else { return Ok(key) };
        let written = Name(reference.table.clone());
        let lifetime =
            if table.schema.is_temporary() && written.0.len() == 1 { Lifetime::Connection } else { Lifetime::Lasting };
        let (name, target) = if self.search_path().new_table(&written, lifetime)? == *table {
            reference.oid = oid;
            (table.clone(), definition.clone())
        } else {
            let target = self.delta_table(&written)?;
            reference.oid = target.entry.oid;
            (target.entry.name.clone(), (*target.draft.definition()).clone())
        };
        if reference.columns.is_empty() {
            let Some(primary) = target.properties.primary_key() else {
                refuse!(
                    InvalidForeignKey,
                    "{name} has no primary key, so `{}` must list the columns that it refers to.",
                    key.name
                )
            };
            reference.columns = primary.columns;
        }
        if reference.columns.len() != key.columns.len() {
            refuse!(
                InvalidForeignKey,
                "`{}` has {} columns, and refers to {}.",
                key.name,
                key.columns.len(),
                reference.columns.len()
            );
        }
        for column in &mut reference.columns {
            let index = find_field(&target.columns, column)
                .ok_or_else(|| no_column(column, &target.columns, &name.to_string()))?;
            column.clone_from(&target.columns[index].name);
        }
        Ok(key)
    }
}
