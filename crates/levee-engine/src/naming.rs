//! Changes to the catalog. Each is one or more edits in the statement's transaction, and CASCADE may alter tables too.

use levee_catalog::{Edit, SchemaName, TableEntry, TableName};
use levee_delta::Operation;
use levee_error::{Class, Notice, Result, error, refuse};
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
    let (may_skip, class, outcome) = match change {
        CatalogChange::Edit(edit) => return editor.transaction.edit(*edit),
        CatalogChange::Register(entry) => return editor.transaction.create_table(*entry).await.map(drop),
        CatalogChange::Undrop(entry) => {
            return editor.transaction.undrop(*entry).await.map(|told| editor.notices.extend(told));
        }
        CatalogChange::CreateCatalog { name, if_not_exists } => {
            (if_not_exists, Class::CatalogExists, editor.create_catalog(name))
        }
        CatalogChange::CreateSchema { name, if_not_exists } => {
            // A dump creates this schema, which each catalog has from the start.
            let is_fresh = same_name(&name.name, &SchemaName::initial().name)
                && editor.transaction.names().tables(&name).next().is_none();
            (if_not_exists || is_fresh, Class::SchemaExists, editor.create_schema(name))
        }
        CatalogChange::Rename { from, to, if_exists } => {
            (if_exists, Class::TableNotFound, editor.transaction.rename_table(&from, &to))
        }
        CatalogChange::Drop { objects, if_exists, cascade } => {
            return editor.drop_all(&objects, if_exists, cascade, catalog).await;
        }
    };
    editor.skip_if(may_skip, class, outcome)
}

impl Editor<'_> {
    /// If it `may_skip`, a refusal of this class is only a notice.
    fn skip_if(&mut self, may_skip: bool, class: Class, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(refusal) if may_skip && refusal.class == class => {
                self.notices.push(Notice::new(format!("{} Skipped.", refusal.message)))
            }
            other => other?,
        }
        Ok(())
    }

    async fn drop_all(&mut self, objects: &[Dropped], if_exists: bool, cascade: bool, catalog: &str) -> Result<()> {
        let relation = |object: &Dropped| if let Dropped::Relation(name) = object { Some(name.clone()) } else { None };
        let together: Vec<_> = objects.iter().filter_map(relation).collect();
        for object in objects {
            let (class, outcome) = match object {
                Dropped::Catalog(name) => (Class::CatalogNotFound, self.drop_catalog(name, catalog, cascade).await),
                Dropped::Schema(name) => (Class::SchemaNotFound, self.drop_schema(name.clone(), cascade).await),
                Dropped::Relation(name) => (Class::TableNotFound, self.drop_relation(name, cascade, &together).await),
            };
            self.skip_if(if_exists, class, outcome)?;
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

    /// With CASCADE, the views above it go first, and so do the foreign keys and defaults that refer to it. Those of
    /// the tables that are dropped `together` with it are no obstacle.
    async fn drop_relation(&mut self, name: &TableName, cascade: bool, together: &[TableName]) -> Result<()> {
        let entry = self.transaction.entry(name)?.clone();
        let oid = entry.oid;
        if entry.sequence().and_then(|sequence| sequence.owner.as_ref()).is_some_and(|owner| owner.is_identity) {
            return Err(error!(DependentObjects, "{name} belongs to an identity column.")
                .with_hint("Use ALTER COLUMN … DROP IDENTITY."));
        }
        let above = self
            .transaction
            .names_of(&name.schema)
            .with_dependent_views(oid)
            .into_iter()
            .filter(|view| cascade && view.oid != oid);
        for (view, is_function) in above.map(|view| (view.name.clone(), view.is_function())).collect::<Vec<_>>() {
            let kind = if is_function { "function" } else { "view" };
            self.notices.push(Notice::new(format!("The {kind} {view} is dropped too.")));
            self.transaction.drop_table(&view)?;
        }
        let sequences: Vec<_> = self.transaction.names_of(&name.schema).sequences_of(oid).cloned().collect();
        for relied in [entry].into_iter().chain(sequences) {
            for dependent in
                self.transaction.dependents(&relied).into_iter().filter(|dependent| dependent.key() != name.key())
            {
                match together.iter().any(|other| other.key() == dependent.key()) {
                    true => self.transaction.unlink(&dependent, relied.oid)?,
                    false if cascade => self.detach(&dependent, &relied).await?,
                    false => return Err(relied.relied_on_by(&dependent)),
                }
            }
        }
        self.transaction.drop_table(name)
    }

    /// Drops a table's foreign keys to another, or the defaults that it takes from a sequence.
    async fn detach(&mut self, table: &TableName, relied: &TableEntry) -> Result<()> {
        let (what, operation) = if relied.sequence().is_some() {
            ("defaults", "CHANGE COLUMN")
        } else {
            ("foreign keys", "DROP CONSTRAINT")
        };
        self.notices.push(Notice::new(format!("The {what} of {table} that refer to {} are dropped too.", relied.name)));
        self.transaction
            .amend(table, Operation::new(operation), |definition| definition.forget_relation(relied.oid))
            .await
    }

    async fn drop_schema(&mut self, schema: SchemaName, cascade: bool) -> Result<()> {
        if self.transaction.lacks_implicit_schema(&schema) {
            return Ok(());
        }
        // Sequences go last, since a table takes its own with it.
        let mut contents: Vec<_> = self.transaction.names().tables(&schema).filter(|_| cascade).collect();
        contents.sort_by_key(|entry| entry.sequence().is_some());
        let together: Vec<_> = contents.into_iter().map(|entry| entry.name.clone()).collect();
        for name in &together {
            if self.transaction.names().table(name).is_some() {
                self.drop_relation(name, cascade, &together).await?;
            }
        }
        self.transaction.edit(Edit::DropSchema(schema))
    }

    /// Without CASCADE, a catalog may hold its first schema, if that is empty.
    async fn drop_catalog(&mut self, catalog: &str, own: &str, cascade: bool) -> Result<()> {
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
        for schema in schemas {
            self.drop_schema(schema, cascade).await?;
        }
        self.transaction.edit(Edit::DropCatalog(catalog.to_owned()))
    }
}
