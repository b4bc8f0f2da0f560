//! What one statement runs with, and how it finds its tables.

use std::sync::Arc;

use levee_catalog::{Role, SchemaName, TableName};
use levee_error::{Notice, Result, error, refuse};
use levee_pgcatalog::{Backend, Catalog, SystemTable};
use levee_query::{DeltaTable, Executor, Extra};
use levee_schema::{Definition, same_name};
use levee_sql::{Lifetime, Name, Statement};
use levee_txn::{Draft, Participant, Transaction};
use parking_lot::Mutex;

use crate::Engine;
use crate::bind::{Binder, Parameters};
use crate::returning::Returned;
use crate::settings::{Assignment, Settings};

pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub transaction: &'a mut Transaction,
    pub settings: &'a Settings,
    pub notices: &'a mut Vec<Notice>,
    pub executor: Executor,
    pub binder: Binder,
    pub backend: &'a Backend,
    /// Made when the statement first needs it.
    pub catalog: Option<Arc<Catalog>>,
    /// What `set_config` has asked for, if the statement calls it.
    pub assignments: Option<Arc<Mutex<Vec<Assignment>>>>,
    /// Where a write leaves its rows for RETURNING.
    pub returned: Option<Returned>,
}

/// What a statement does to a table's definition. It is worked out before any row is read.
#[derive(Clone)]
pub(crate) struct Redefinition {
    pub table: TableName,
    pub old: Arc<Definition>,
    pub new: Arc<Definition>,
}

pub(crate) fn schema_name(settings: &Settings, name: &Name) -> Result<SchemaName> {
    match &name.0[..] {
        [.., schema] if same_name(schema, &SchemaName::temporary().name) => Ok(SchemaName::temporary()),
        [schema] => Ok(SchemaName { catalog: settings.catalog.clone(), name: schema.clone() }),
        [catalog, schema] if !catalog.is_empty() => Ok(SchemaName { catalog: catalog.clone(), name: schema.clone() }),
        parts => refuse!(Syntax, "A schema is named `schema` or `catalog.schema`, not `{}`.", parts.join(".")),
    }
}

fn is_system(table: &TableName) -> bool {
    SystemTable::find(&table.schema.name, &table.name).is_some()
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        transaction: &'a mut Transaction,
        settings: &'a Settings,
        notices: &'a mut Vec<Notice>,
        backend: &'a Backend,
        parameters: Parameters,
    ) -> Self {
        let executor = engine.runtime.executor(&settings.zone(), backend.interrupt.clone());
        let (binder, catalog, assignments, returned) = (Binder::new(&executor, parameters), None, None, None);
        Self { engine, transaction, settings, notices, executor, binder, backend, catalog, assignments, returned }
    }

    /// The full name of a table that is there. A bare one is in the first schema that has it: the temporary one,
    /// `pg_catalog`, and then those of the search path.
    pub(crate) fn table_name(&self, name: &Name) -> Result<TableName> {
        if let Some(oid) = self.binder.view.as_ref().and_then(|view| view.sources.get(&name.folded())) {
            let entry = self
                .transaction
                .by_oid(*oid)
                .ok_or_else(|| error!(TableNotFound, "The table `{}` was dropped.", name.last()));
            return Ok(entry?.name.clone());
        }
        let implicit = [SchemaName::temporary().name, "pg_catalog".to_owned()];
        for schema in implicit.into_iter().chain(self.settings.search_path()).filter(|_| name.0.len() == 1) {
            let candidate =
                TableName { schema: schema_name(self.settings, &Name(vec![schema]))?, name: name.last().to_owned() };
            if self.transaction.exists(&candidate) || is_system(&candidate) {
                return Ok(candidate);
            }
        }
        self.new_name(name, Lifetime::Lasting)
    }

    /// The full name of a table to be. A bare one is in the first schema of the search path that there is.
    pub(crate) fn new_name(&self, name: &Name, lifetime: Lifetime) -> Result<TableName> {
        let schema = match name.0.split_last() {
            Some((_, [])) if lifetime != Lifetime::Lasting => SchemaName::temporary(),
            Some((_, [])) => self.current_schema()?,
            Some((_, schema)) if schema.len() <= 2 => schema_name(self.settings, &Name(schema.to_vec()))?,
            _ => refuse!(Syntax, "A table's name has at most three parts, unlike `{}`.", name.0.join(".")),
        };
        if lifetime != Lifetime::Lasting && !schema.is_temporary() {
            refuse!(Syntax, "What is temporary lies in pg_temp, and not in {schema}.");
        }
        Ok(TableName { schema, name: name.last().to_owned() })
    }

    pub(crate) fn current_schema(&self) -> Result<SchemaName> {
        let listed =
            self.settings.search_path().into_iter().map(|schema| schema_name(self.settings, &Name(vec![schema])));
        let listed = listed.collect::<Result<Vec<_>>>()?;
        Ok(listed
            .iter()
            .find(|schema| self.transaction.names_of(schema).schema_oid(schema).is_some())
            .unwrap_or(&listed[0])
            .clone())
    }

    pub(crate) async fn table(&mut self, name: &Name) -> Result<&mut Participant> {
        let name = self.table_name(name)?;
        if is_system(&name) {
            refuse!(WrongObjectType, "{name} is a system table, which can only be queried.");
        }
        self.transaction.table(&name).await
    }

    pub(crate) async fn draft(&mut self, table: &TableName) -> Result<&mut Draft> {
        Ok(&mut self.transaction.table(table).await?.draft)
    }

    /// Refuses early what the commit would. A temporary table is its connection's own.
    pub(crate) fn require(&self, role: Role, table: &TableName) -> Result<()> {
        let action = if role == Role::Write { "writing to" } else { "changing the definition of" };
        if table.schema.is_temporary() {
            Ok(())
        } else {
            self.settings.user.require(role, format_args!("{action} {table}"))
        }
    }

    /// Catches up with the catalog, and with the tables that a statement seems to name.
    pub(crate) async fn refresh(&mut self, statement: &Statement) -> Result<()> {
        let expected: Vec<_> = statement.tables().iter().filter_map(|name| self.table_name(name).ok()).collect();
        self.transaction.refresh_names(&expected).await
    }

    /// Starts a statement that writes to a table: as yet, it changes nothing in the definition.
    pub(crate) async fn target(&mut self, name: &Name) -> Result<Redefinition> {
        self.require(Role::Write, &self.table_name(name)?)?;
        let Participant { entry, draft, .. } = self.table(name).await?;
        draft.check_writable()?;
        Ok(Redefinition { table: entry.name.clone(), old: draft.definition(), new: draft.definition() })
    }

    /// A table with all that the transaction has staged. Scanning it counts as a read.
    pub(crate) async fn current(&mut self, table: &TableName) -> Result<DeltaTable> {
        let executor = self.executor.clone();
        let Participant { table, draft, .. } = self.transaction.table(table).await?;
        let (folder, reads) = (table.log.table.clone(), Some(draft.reads.clone()));
        let view = draft.snapshot().await?;
        Ok(DeltaTable {
            executor,
            folder,
            definition: view.definition.clone(),
            files: view.files().into(),
            reads,
            extra: Extra::None,
        })
    }
}
