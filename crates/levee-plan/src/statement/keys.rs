//! Naming a new key or index, and finding what a foreign key refers to.

use levee_catalog::{Kind, TableEntry, TableName};
use levee_error::{Result, error, refuse};
use levee_schema::{Definition, Key, KeyKind, Privilege, find_field, no_column, same_name};
use levee_sql::{Lifetime, Name};

use crate::binder::Binder;

impl Binder<'_> {
    /// The key with a name, and with its target's OID and columns. It is to be a key of `table`, which need not exist yet.
    pub(super) fn resolved_key(&mut self, key: &Key, table: &TableEntry, definition: &Definition) -> Result<Key> {
        let TableEntry { name: table, oid, kind, .. } = table;
        // DROP INDEX finds an index by its name in the schema.
        let is_in_schema = key.reference().is_none() && (key.enforced || key.index.is_some());
        let is_taken = |name: &str| {
            let rivals = || self.index_owners(&TableName { name: name.to_owned(), ..table.clone() });
            definition.has_constraint(name) || (is_in_schema && rivals().iter().any(|rival| rival.oid != *oid))
        };
        let mut key = key.clone().named_after(&table.name, is_taken);
        let KeyKind::Foreign(reference) = &mut key.kind else { return Ok(key) };
        let written = Name(reference.table.clone());
        let lifetime =
            if table.schema.is_temporary() && written.0.len() == 1 { Lifetime::Connection } else { Lifetime::Lasting };
        let (name, target, target_kind) = if self.search_path().new_table(&written, lifetime)?.key() == table.key() {
            reference.oid = *oid;
            (table.clone(), definition.clone(), kind.clone())
        } else {
            self.access_each(&written, &[Privilege::Select])?;
            let target = self.delta_table(&written)?;
            reference.oid = target.entry.oid;
            (target.entry.name.clone(), (*target.draft.definition()).clone(), target.entry.kind.clone())
        };
        if key.enforced && (*kind != target_kind || matches!(kind, Kind::External(_))) {
            return Err(error!(
                Unsupported,
                "An enforced foreign key joins two managed tables, or two temporary ones."
            )
            .with_hint("Write NOT ENFORCED, and it is only recorded."));
        }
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
            reference.physical.extend(key.enforced.then(|| target.columns[index].physical_name().to_owned()));
        }
        Ok(key)
    }

    /// The tables that have an index or a unique key of this name, in its schema. This opens none.
    pub(super) fn index_owners(&self, index: &TableName) -> Vec<TableEntry> {
        let tables = self.transaction.catalog_snapshot(None);
        let has_it =
            |table: &&TableEntry| tables.summary(table).indexes.iter().any(|name| same_name(name, &index.name));
        tables.names_of(&index.schema).tables(&index.schema).filter(has_it).cloned().collect()
    }
}
