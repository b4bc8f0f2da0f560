//! DESCRIBE and SHOW.

use levee_catalog::{SchemaName, TableName};
use levee_error::Result;
use levee_sql::{Inspect, Level, Name};

use crate::binder::Binder;
use crate::bound::{Inspection, Privilege};
use crate::function::functions;
use crate::names::system_table;
use crate::report::{Cell, cell};

impl Binder<'_> {
    pub(super) fn inspect(&mut self, inspect: &Inspect) -> Result<Inspection> {
        Ok(match inspect {
            Inspect::Columns(table) => {
                let name = self.table_name(table)?;
                let system = system_table(&name).map(|system| system.definition.clone());
                let declared = system.or_else(|| self.transaction.find(&name)?.declared_definition());
                Inspection::Columns(
                    declared
                        .map_or_else(|| self.participant(&name).map(|table| table.draft.definition()), Ok)?
                        .columns
                        .clone(),
                )
            }
            Inspect::Properties { table, key } => {
                Inspection::Properties(self.delta_table(table)?.draft.definition().properties.clone(), key.clone())
            }
            Inspect::History { table, limit } => Inspection::History(self.inspected(table)?, *limit),
            Inspect::SchemaHistory(table) => Inspection::SchemaHistory(self.inspected(table)?),
            Inspect::Detail(table) => Inspection::Detail(self.inspected(table)?),
            Inspect::List { level, within, like } => {
                let name = usize::from(matches!(level, Level::Table | Level::View));
                Inspection::List { rows: self.objects(*level, within.as_ref())?, name, like: like.clone() }
            }
            Inspect::Functions { like } => Inspection::List { rows: function_rows(), name: 0, like: like.clone() },
        })
    }

    fn inspected(&mut self, table: &Name) -> Result<TableName> {
        let name = self.delta_table(table)?.entry.name.clone();
        self.access(&name, Privilege::Select);
        Ok(name)
    }

    fn objects(&self, level: Level, within: Option<&Name>) -> Result<Vec<Vec<Cell>>> {
        let (transaction, names) = (&self.transaction, self.transaction.names());
        Ok(match level {
            Level::Catalog => names.catalogs().map(|(name, _)| vec![cell(name)]).collect(),
            Level::Schema => {
                let catalog =
                    names.catalog(&within.map_or(self.connection.catalog().to_owned(), |name| name.0.join(".")))?;
                names.schemas(catalog).map(|(schema, _)| vec![cell(&schema.name)]).collect()
            }
            Level::Table | Level::View => {
                let schema = within
                    .map_or_else(|| self.search_path().current_schema(), |name| self.search_path().schema(name))?;
                let (schema, temporary) = (transaction.names_of(&schema).schema(&schema)?, SchemaName::temporary());
                let own = transaction.names_of(&temporary).tables(&temporary).filter(|_| within.is_none());
                let listed = transaction
                    .names_of(schema)
                    .tables(schema)
                    .chain(own)
                    .filter(|entry| level == Level::Table || entry.view().is_some());
                let row = |TableName { schema, name }: &TableName| {
                    vec![cell(&schema.name), cell(name), cell(schema.is_temporary())]
                };
                listed.map(|entry| row(&entry.name)).collect()
            }
        })
    }
}

/// A row for each name of each function, in the order of the names.
fn function_rows() -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for function in functions() {
        let kind = format!("{:?}", function.kind).to_lowercase();
        let facts =
            [cell(kind), cell(function.signatures().join("; ")), cell(function.dialects), cell(function.description)];
        rows.extend(function.names.iter().map(|name| [&[cell(name)], &facts[..]].concat()));
    }
    rows.sort();
    rows
}
