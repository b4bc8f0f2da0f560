//! From a table's or a schema's name as it was written to its full name.

use levee_catalog::{SchemaName, TableName};
use levee_error::{Result, error, refuse};
use levee_pgcatalog::{SYSTEM_SCHEMAS, SystemTable};
use levee_schema::same_name;
use levee_sql::{Lifetime, Name, Statement};
use levee_txn::Transaction;

use crate::Connection;
use crate::binder::Binder;

/// The full name of a schema, in `catalog` unless it names its own.
pub fn schema_name(catalog: &str, name: &Name) -> Result<SchemaName> {
    match &name.0[..] {
        [.., schema] if same_name(schema, &SchemaName::temporary().name) => Ok(SchemaName::temporary()),
        [schema] => Ok(SchemaName { catalog: catalog.to_owned(), name: schema.clone() }),
        [catalog, schema] if !catalog.is_empty() => Ok(SchemaName { catalog: catalog.clone(), name: schema.clone() }),
        parts => refuse!(Syntax, "A schema is named `schema` or `catalog.schema`, not `{}`.", parts.join(".")),
    }
}

/// The tables that a statement seems to name, which can be probed while the catalog is. This is only a guess.
pub fn expected_tables(
    statement: &Statement,
    connection: &dyn Connection,
    transaction: &Transaction,
) -> Vec<TableName> {
    let path = SearchPath { connection, transaction };
    statement.tables().iter().filter_map(|name| path.existing(name).ok()).collect()
}

/// A name that means this table whatever the search path.
pub(crate) fn full_name(table: &TableName) -> Name {
    Name(vec![table.schema.catalog.clone(), table.schema.name.clone(), table.name.clone()])
}

fn is_system(name: &TableName) -> bool {
    SYSTEM_SCHEMAS.iter().any(|(schema, _)| same_name(schema, &name.schema.name))
        && SystemTable::find(&name.schema.name, &name.name).is_some()
}

pub(crate) struct SearchPath<'a> {
    connection: &'a dyn Connection,
    transaction: &'a Transaction,
}

impl SearchPath<'_> {
    /// A bare name is in the first schema that has it: the temporary one, `pg_catalog`, and then those of the path.
    fn existing(&self, name: &Name) -> Result<TableName> {
        let implicit = [SchemaName::temporary().name, "pg_catalog".to_owned()];
        for schema in implicit.into_iter().chain(self.connection.search_path()).filter(|_| name.0.len() == 1) {
            let candidate = TableName { schema: self.schema(&Name(vec![schema]))?, name: name.last().to_owned() };
            if self.transaction.exists(&candidate) || is_system(&candidate) {
                return Ok(candidate);
            }
        }
        self.new_table(name, Lifetime::Lasting)
    }

    /// The full name of a table to be. A bare one is in the current schema.
    pub(crate) fn new_table(&self, name: &Name, lifetime: Lifetime) -> Result<TableName> {
        let schema = match name.0.split_last() {
            Some((_, [])) if lifetime != Lifetime::Lasting => SchemaName::temporary(),
            Some((_, [])) => self.current_schema()?,
            Some((_, schema)) if schema.len() <= 2 => self.schema(&Name(schema.to_vec()))?,
            _ => refuse!(Syntax, "A table's name has at most three parts, unlike `{}`.", name.0.join(".")),
        };
        if lifetime != Lifetime::Lasting && !schema.is_temporary() {
            refuse!(Syntax, "What is temporary lies in pg_temp, and not in {schema}.");
        }
        Ok(TableName { schema, name: name.last().to_owned() })
    }

    pub(crate) fn schema(&self, name: &Name) -> Result<SchemaName> {
        schema_name(self.connection.catalog(), name)
    }

    /// The first schema of the path that there is, or else its first.
    pub(crate) fn current_schema(&self) -> Result<SchemaName> {
        let listed = self.connection.search_path().into_iter().map(|schema| self.schema(&Name(vec![schema])));
        let listed = listed.collect::<Result<Vec<_>>>()?;
        let exists = |schema: &&SchemaName| {
            self.transaction.names_of(schema).schema_oid(schema).is_some()
                || self.transaction.lacks_implicit_schema(schema)
        };
        Ok(listed.iter().find(exists).unwrap_or(&listed[0]).clone())
    }
}

impl Binder<'_> {
    pub(crate) fn search_path(&self) -> SearchPath<'_> {
        SearchPath { connection: self.connection, transaction: self.transaction }
    }

    /// The system table of a name. A warehouse may have a schema `levee` too, and then its own table goes first.
    pub(crate) fn system_table(&self, name: &TableName) -> Option<&'static SystemTable> {
        SystemTable::find(&name.schema.name, &name.name).filter(|_| !self.transaction.exists(name))
    }

    /// The full name of a table that should be there. In a view, a name means the table that it meant at first.
    pub(crate) fn table_name(&self, name: &Name) -> Result<TableName> {
        let Some(oid) = self.lexical.view.as_ref().and_then(|view| view.sources.get(&name.folded())) else {
            return self.search_path().existing(name);
        };
        let entry = self.transaction.by_oid(*oid);
        Ok(entry.ok_or_else(|| error!(TableNotFound, "The table `{}` was dropped.", name.last()))?.name.clone())
    }
}
