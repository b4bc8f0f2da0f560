//! What one statement runs with, and how it finds its tables.

use std::sync::Arc;

use levee_catalog::{Participant, SchemaName, TableName, Transaction};
use levee_exec::{DeltaTable, Executor, Interrupt};
use levee_log::Draft;
use levee_schema::{Definition, Notice, Result, refuse};
use levee_sql::Name;

use crate::Engine;
use crate::bind::{Binder, Parameters};
use crate::settings::Settings;

pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub transaction: &'a mut Transaction,
    pub settings: &'a Settings,
    pub notices: &'a mut Vec<Notice>,
    pub executor: Executor,
    pub binder: Binder,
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
        [schema] => Ok(SchemaName { catalog: settings.catalog.clone(), name: schema.clone() }),
        [catalog, schema] => Ok(SchemaName { catalog: catalog.clone(), name: schema.clone() }),
        parts => refuse!(Syntax, "A schema is named `schema` or `catalog.schema`, not `{}`.", parts.join(".")),
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        transaction: &'a mut Transaction,
        settings: &'a Settings,
        notices: &'a mut Vec<Notice>,
        interrupt: &Interrupt,
        parameters: Parameters,
    ) -> Self {
        let executor = engine.runtime.executor(&settings.zone(), interrupt.clone());
        Self { engine, transaction, settings, notices, binder: Binder::new(&executor, parameters), executor }
    }

    /// The full name. A bare one is in the first schema of the search path that has it, or else in the first there is.
    pub(crate) fn table_name(&self, name: &Name) -> Result<TableName> {
        let (table, schemas) = match name.0.split_last() {
            Some((table, [])) => {
                (table, self.settings.search_path().into_iter().map(|schema| Name(vec![schema])).collect())
            }
            Some((table, schema)) if schema.len() <= 2 => (table, vec![Name(schema.to_vec())]),
            _ => refuse!(Syntax, "A table's name has at most three parts, unlike `{}`.", name.0.join(".")),
        };
        let candidate = |schema| Ok(TableName { schema: schema_name(self.settings, schema)?, name: table.clone() });
        let candidates = schemas.iter().map(candidate).collect::<Result<Vec<_>>>()?;
        let existing = candidates.iter().find(|candidate| self.transaction.exists(candidate));
        let possible =
            || candidates.iter().find(|candidate| self.transaction.names().schema(&candidate.schema).is_ok());
        Ok(existing.or_else(possible).unwrap_or(&candidates[0]).clone())
    }

    pub(crate) async fn table(&mut self, name: &Name) -> Result<&mut Participant> {
        let name = self.table_name(name)?;
        self.transaction.table(&name).await
    }

    pub(crate) async fn draft(&mut self, table: &TableName) -> Result<&mut Draft> {
        Ok(&mut self.transaction.table(table).await?.draft)
    }

    /// Starts a statement that writes to a table: as yet, it changes nothing in the definition.
    pub(crate) async fn target(&mut self, name: &Name) -> Result<Redefinition> {
        let Participant { entry, draft, .. } = self.table(name).await?;
        draft.check_writable()?;
        Ok(Redefinition { table: entry.name.clone(), old: draft.definition(), new: draft.definition() })
    }

    /// A table with all that the transaction has staged. Scanning it counts as a read.
    pub(crate) async fn current(&mut self, table: &TableName) -> Result<DeltaTable> {
        let executor = self.executor.clone();
        let Participant { table, draft, .. } = self.transaction.table(table).await?;
        let (folder, reads) = (table.log.table.clone(), Some(draft.reads.clone()));
        let view = draft.view().await?;
        Ok(DeltaTable {
            executor,
            folder,
            definition: view.definition.clone(),
            files: view.files().into(),
            reads,
            row_ids: false,
        })
    }
}
