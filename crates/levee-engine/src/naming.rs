//! Changes to the catalog alone. Each is one or more edits in the statement's transaction.

use levee_catalog::{Edit, SchemaName, TableName};
use levee_error::{Class, Notice, Result, refuse};
use levee_pgcatalog::SYSTEM_SCHEMAS;
use levee_plan::{CatalogChange, Dropped};
use levee_schema::same_name;
use levee_txn::Transaction;

struct Editor<'a> {
    transaction: &'a mut Transaction,
    notices: &'a mut Vec<Notice>,
}

/// `catalog` is the connection's own.
pub(crate) async fn change_catalog(
    change: CatalogChange,
    transaction: &mut Transaction,
    catalog: &str,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let mut editor = Editor { transaction, notices };
    match change {
        CatalogChange::Edit(edit) => editor.transaction.edit(*edit),
        CatalogChange::Register(entry) => editor.transaction.create_table(*entry).await.map(drop),
        CatalogChange::Undrop(entry) => editor.transaction.undrop(*entry),
        CatalogChange::CreateCatalog { name, if_not_exists } => {
            editor.skip_if(if_not_exists, Class::CatalogExists, |editor| editor.create_catalog(name))
        }
        CatalogChange::CreateSchema { name, if_not_exists } => {
            editor.skip_if(if_not_exists, Class::SchemaExists, |editor| editor.create_schema(name))
        }
        CatalogChange::Rename { from, to, if_exists } => {
            editor.skip_if(if_exists, Class::TableNotFound, |editor| editor.transaction.rename_table(&from, &to))
        }
        CatalogChange::Drop { objects, if_exists, cascade } => {
            objects.into_iter().try_for_each(|object| match object {
                Dropped::Catalog(name) => editor
                    .skip_if(if_exists, Class::CatalogNotFound, |editor| editor.drop_catalog(&name, catalog, cascade)),
                Dropped::Schema(name) => {
                    editor.skip_if(if_exists, Class::SchemaNotFound, |editor| editor.drop_schema(name, cascade))
                }
                Dropped::TableOrView(name) => {
                    editor.skip_if(if_exists, Class::TableNotFound, |editor| editor.drop_table(&name, cascade))
                }
            })
        }
    }
}

impl Editor<'_> {
    /// If it `may_skip`, a refusal of this class is only a notice.
    fn skip_if(&mut self, may_skip: bool, class: Class, edit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match edit(self) {
            Err(refusal) if may_skip && refusal.class == class => {
                self.notices.push(Notice::new(format!("{} Skipped.", refusal.message)))
            }
            other => other?,
        }
        Ok(())
    }

    fn create_catalog(&mut self, catalog: String) -> Result<()> {
        self.transaction.edit(Edit::CreateCatalog(catalog.clone(), self.transaction.names().free_oid()))?;
        self.create_schema(SchemaName { catalog, ..SchemaName::initial() })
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
        let first = |editor: &Self| editor.transaction.names().tables(&schema).next().map(|entry| entry.name.clone());
        while let Some(table) = first(self).filter(|_| cascade) {
            self.drop_table(&table, cascade)?;
        }
        self.transaction.edit(Edit::DropSchema(schema))
    }

    /// Without CASCADE, a catalog may hold its first schema, if that is empty.
    fn drop_catalog(&mut self, catalog: &str, own: &str, cascade: bool) -> Result<()> {
        let initial = SchemaName::initial();
        if same_name(catalog, own) || same_name(catalog, &initial.catalog) {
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
