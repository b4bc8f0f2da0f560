//! Statements that change only the catalog.

use levee_catalog::{Edit, SchemaName, TableName};
use levee_schema::{Class, Notice, Result, refuse, same_name};
use levee_sql::{Level, Name, Naming};

use crate::context::{Context, schema_name};

fn catalog_name(name: &Name) -> Result<&str> {
    match &name.0[..] {
        [catalog] => Ok(catalog),
        parts => refuse!(Syntax, "A catalog's name has one part, unlike `{}`.", parts.join(".")),
    }
}

impl Context<'_> {
    /// Returns the command tag.
    pub(crate) fn naming(&mut self, naming: &Naming) -> Result<String> {
        let tag = match naming {
            Naming::CreateCatalog { name, if_not_exists } => {
                let catalog = catalog_name(name)?.to_owned();
                let schema = SchemaName { catalog: catalog.clone(), ..SchemaName::initial() };
                let created = self
                    .transaction
                    .edit(Edit::CreateCatalog(catalog))
                    .and_then(|()| self.transaction.edit(Edit::CreateSchema(schema)));
                self.skip_if(*if_not_exists, Class::CatalogExists, created).map(|()| "CREATE DATABASE")?
            }
            Naming::CreateSchema { name, if_not_exists } => {
                let created = self.transaction.edit(Edit::CreateSchema(schema_name(self.settings, name)?));
                self.skip_if(*if_not_exists, Class::SchemaExists, created).map(|()| "CREATE SCHEMA")?
            }
            Naming::RenameTable { table, if_exists, new } => {
                let table = self.table_name(table)?;
                let new = match &new.0[..] {
                    [name] => TableName { schema: table.schema.clone(), name: name.clone() },
                    _ => self.table_name(new)?,
                };
                let renamed = self.transaction.rename_table(&table, &new);
                self.skip_if(*if_exists, Class::TableNotFound, renamed).map(|()| "ALTER TABLE")?
            }
            Naming::Drop { level, names, if_exists, cascade } => {
                let (missing, tag) = match level {
                    Level::Catalog => (Class::CatalogNotFound, "DROP DATABASE"),
                    Level::Schema => (Class::SchemaNotFound, "DROP SCHEMA"),
                    Level::Table => (Class::TableNotFound, "DROP TABLE"),
                };
                for name in names {
                    let dropped = match level {
                        Level::Catalog => self.drop_catalog(catalog_name(name)?, *cascade),
                        Level::Schema => self.drop_schema(schema_name(self.settings, name)?, *cascade),
                        Level::Table => self.transaction.drop_table(&self.table_name(name)?),
                    };
                    self.skip_if(*if_exists, missing, dropped)?;
                }
                tag
            }
        };
        Ok(tag.to_owned())
    }

    fn skip_if(&mut self, allowed: bool, class: Class, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(refusal) if allowed && refusal.class == class => {
                self.notices.push(Notice::new(format!("{} Skipped.", refusal.message)))
            }
            other => other?,
        }
        Ok(())
    }

    fn drop_schema(&mut self, schema: SchemaName, cascade: bool) -> Result<()> {
        let tables: Vec<_> =
            self.transaction.names().tables(&schema).filter(|_| cascade).map(|entry| entry.name.clone()).collect();
        tables.iter().try_for_each(|table| self.transaction.drop_table(table))?;
        self.transaction.edit(Edit::DropSchema(schema))
    }

    /// Without CASCADE, a catalog may hold its first schema, if that is empty.
    fn drop_catalog(&mut self, catalog: &str, cascade: bool) -> Result<()> {
        let initial = SchemaName::initial();
        if same_name(catalog, &self.settings.catalog) || same_name(catalog, &initial.catalog) {
            refuse!(Unsupported, "Neither `{}` nor the connection's own catalog can be dropped.", initial.catalog);
        }
        let schemas: Vec<_> = self
            .transaction
            .names()
            .schemas(catalog)
            .filter(|schema| cascade || schema.name == initial.name)
            .cloned()
            .collect();
        schemas.into_iter().try_for_each(|schema| self.drop_schema(schema, cascade))?;
        self.transaction.edit(Edit::DropCatalog(catalog.to_owned()))
    }
}
