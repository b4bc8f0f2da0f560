//! Statements that change only the catalog.

use levee_catalog::{Edit, SchemaName, TableName};
use levee_error::{Class, Notice, Result, error, refuse};
use levee_pgcatalog::SYSTEM_SCHEMAS;
use levee_schema::same_name;
use levee_sql::{Level, Lifetime, Name, Naming};
use levee_txn::Participant;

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
                let created = self.transaction.edit(Edit::CreateCatalog(catalog, self.transaction.names().free_oid()));
                let created = created.and_then(|()| self.create_schema(schema));
                self.skip_if(*if_not_exists, Class::CatalogExists, created).map(|()| "CREATE DATABASE")?
            }
            Naming::CreateSchema { name, if_not_exists } => {
                let created = self.create_schema(schema_name(self.settings, name)?);
                self.skip_if(*if_not_exists, Class::SchemaExists, created).map(|()| "CREATE SCHEMA")?
            }
            Naming::Rename { level, table, if_exists, new } => {
                let table = self.table_name(table)?;
                let new = match &new.0[..] {
                    [name] => TableName { schema: table.schema.clone(), name: name.clone() },
                    _ => self.new_name(new, Lifetime::Lasting)?,
                };
                if *level == Level::View {
                    self.check_level(&table, *level)?;
                }
                let renamed = self.transaction.rename_table(&table, &new);
                self.skip_if(*if_exists, Class::TableNotFound, renamed)?;
                if *level == Level::View { "ALTER VIEW" } else { "ALTER TABLE" }
            }
            Naming::Drop { level, names, if_exists, cascade } => {
                let (missing, tag) = match level {
                    Level::Catalog => (Class::CatalogNotFound, "DROP DATABASE"),
                    Level::Schema => (Class::SchemaNotFound, "DROP SCHEMA"),
                    Level::Table => (Class::TableNotFound, "DROP TABLE"),
                    Level::View => (Class::TableNotFound, "DROP VIEW"),
                };
                for name in names {
                    let dropped = match level {
                        Level::Catalog => self.drop_catalog(catalog_name(name)?, *cascade),
                        Level::Schema => self.drop_schema(schema_name(self.settings, name)?, *cascade),
                        Level::Table | Level::View => {
                            let table = self.table_name(name)?;
                            self.check_level(&table, *level).and_then(|()| self.drop_table(&table, *cascade))
                        }
                    };
                    self.skip_if(*if_exists, missing, dropped)?;
                }
                tag
            }
        };
        Ok(tag.to_owned())
    }

    /// Brings what the catalog has copied of a table up to date with its log.
    pub(crate) async fn sync_metadata(&mut self, table: &Name) -> Result<()> {
        let Participant { entry, draft, .. } = self.table(table).await?;
        let edit = draft.base().and_then(|committed| entry.summary_update(&committed.definition));
        edit.map_or(Ok(()), |edit| self.transaction.edit(edit))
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

    fn check_level(&self, name: &TableName, level: Level) -> Result<()> {
        match (self.transaction.find(name).map(|entry| entry.view().is_some()), level) {
            (Some(true), Level::Table) => {
                Err(error!(WrongObjectType, "{name} is a view.").with_hint("Write VIEW for TABLE."))
            }
            (Some(false), Level::View) => {
                Err(error!(WrongObjectType, "{name} is a table.").with_hint("Write TABLE for VIEW."))
            }
            _ => Ok(()),
        }
    }

    fn create_schema(&mut self, schema: SchemaName) -> Result<()> {
        if SYSTEM_SCHEMAS.iter().any(|(system, _)| same_name(system, &schema.name)) || schema.is_temporary() {
            refuse!(SchemaExists, "The schema `{}` is the system's own.", schema.name);
        }
        self.transaction.edit(Edit::CreateSchema(schema, self.transaction.names().free_oid()))
    }

    /// With CASCADE, the views above it go first.
    fn drop_table(&mut self, name: &TableName, cascade: bool) -> Result<()> {
        let oid = self.transaction.entry(name)?.oid;
        let above = self
            .transaction
            .names_of(&name.schema)
            .with_dependent_views(oid)
            .into_iter()
            .filter(|view| cascade && view.oid != oid);
        for view in above.map(|view| view.name.clone()).collect::<Vec<_>>() {
            self.notices.push(Notice::new(format!("The view {view} is dropped too.")));
            self.transaction.drop_table(&view)?;
        }
        self.transaction.drop_table(name)
    }

    fn drop_schema(&mut self, schema: SchemaName, cascade: bool) -> Result<()> {
        let first = |context: &Self| context.transaction.names().tables(&schema).next().map(|entry| entry.name.clone());
        while let Some(table) = first(self).filter(|_| cascade) {
            self.drop_table(&table, cascade)?;
        }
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
            .map(|(schema, _)| schema)
            .filter(|schema| cascade || schema.name == initial.name)
            .cloned()
            .collect();
        schemas.into_iter().try_for_each(|schema| self.drop_schema(schema, cascade))?;
        self.transaction.edit(Edit::DropCatalog(catalog.to_owned()))
    }
}
