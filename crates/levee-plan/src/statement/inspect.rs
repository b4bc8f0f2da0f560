//! DESCRIBE and SHOW.

use std::sync::Arc;

use levee_catalog::{Need, Object, SchemaName, TableEntry, TableName};
use levee_error::{Result, refuse};
use levee_schema::{Definition, Field, Privilege, fold, same_name};
use levee_sql::tree::Expr as Sql;
use levee_sql::{Inspect, Level, Name};

use crate::binder::Binder;
use crate::bound::Inspection;
use crate::function::functions;
use crate::report::{Cell, cell, moment_text};

impl Binder<'_> {
    pub(super) fn inspect(&mut self, inspect: &Inspect) -> Result<Inspection> {
        let all = |rows| Inspection::List { rows, name: 0, like: None };
        Ok(match inspect {
            Inspect::Columns(table, shape) => all(self
                .described(table, shape.as_deref())?
                .columns
                .iter()
                .map(|column| self.column_row(column))
                .collect()),
            Inspect::ColumnNames(table, shape) => all(Field::names(&self.described(table, shape.as_deref())?.columns)
                .map(|name| vec![cell(name)])
                .collect()),
            Inspect::Extended(table) => all(self.extended_rows(table)?),
            Inspect::Column(table, path) => all(self.column_facts(table, path)?),
            Inspect::Creation(table) => {
                self.access_each(table, &[Privilege::Select])?;
                let entry = self.transaction.entry(&self.table_name(table)?)?.clone();
                all(vec![vec![cell(self.creation_text(&entry)?)]])
            }
            Inspect::Aliases(table) => all(alias_rows(&self.described(table, None)?.columns)),
            Inspect::Dropped(within) => all(self.dropped_rows(within.as_ref())?),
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
            Inspect::Grants(grantee, target) => all(self.grant_rows(grantee.as_ref(), target.as_ref())?),
            Inspect::Tokens => all(self.token_rows()),
            Inspect::Functions { built_in, stored, like } => {
                let mut rows = if *stored { self.stored_function_rows() } else { Vec::new() };
                rows.extend(built_in.then(built_in_function_rows).unwrap_or_default());
                rows.sort();
                Inspection::List { rows, name: 0, like: like.clone() }
            }
        })
    }

    /// The definition of any table or view, in the shape that is asked for.
    pub(crate) fn described(&mut self, table: &Name, shape: Option<&Sql>) -> Result<Arc<Definition>> {
        let name = self.table_name(table)?;
        self.access(&name, Privilege::Select)?;
        let system = self.system_table(&name).map(|system| system.definition.clone());
        match system.or_else(|| self.transaction.find(&name)?.declared_definition()) {
            Some(_) if shape.is_some() => refuse!(DeltaOnly, "{name} is no Delta table, and so has no earlier schema."),
            Some(declared) => Ok(declared),
            None => self.shape_of(&name, shape)?.map_or_else(|| Ok(self.participant(&name)?.draft.definition()), Ok),
        }
    }

    fn schema_or_current(&self, written: Option<&Name>) -> Result<SchemaName> {
        written.map_or_else(|| self.search_path().current_schema(), |name| self.search_path().schema(name))
    }

    /// The schema may have been dropped too.
    fn dropped_rows(&self, within: Option<&Name>) -> Result<Vec<Vec<Cell>>> {
        let (schema, mut rows) = (self.schema_or_current(within)?, Vec::new());
        let authority = self.transaction.authority();
        let sees_all = !authority.is_restricted() || authority.holds(&Object::Schema(schema.clone()), Need::Ownership);
        let shown = self.transaction.dropped().into_iter().filter(|(entry, _)| sees_all || self.has_owned(entry));
        for (TableEntry { name, id, .. }, at) in shown {
            if same_name(&name.schema.catalog, &schema.catalog) && same_name(&name.schema.name, &schema.name) {
                let names = [&name.schema.catalog, &name.schema.name, &name.name].map(cell);
                rows.push([names, [cell(id), cell("MANAGED"), moment_text(at)]].concat());
            }
        }
        if rows.is_empty() {
            self.transaction.names_of(&schema).schema(&schema)?;
        }
        Ok(rows)
    }

    pub(super) fn inspected(&mut self, table: &Name) -> Result<TableName> {
        self.access_each(table, &[Privilege::Select])?;
        Ok(self.delta_table(table)?.entry.name.clone())
    }

    fn objects(&self, level: Level, within: Option<&Name>) -> Result<Vec<Vec<Cell>>> {
        let (transaction, names) = (&self.transaction, self.transaction.names());
        let authority = transaction.authority();
        Ok(match level {
            Level::Catalog => {
                let is_shown = |name: &str| name == self.connection.catalog() || authority.sees_catalog(name);
                names.catalogs().filter(|(name, _)| is_shown(name)).map(|(name, _)| vec![cell(name)]).collect()
            }
            Level::Schema => {
                let catalog =
                    names.catalog(&within.map_or(self.connection.catalog().to_owned(), |name| name.0.join(".")))?;
                names
                    .schemas(catalog)
                    .filter(|(schema, _)| authority.sees_schema(schema))
                    .map(|(schema, _)| vec![cell(&schema.name)])
                    .collect()
            }
            _ => {
                let schema = self.schema_or_current(within)?;
                if transaction.lacks_implicit_schema(&schema) {
                    return Ok(Vec::new());
                }
                let (schema, temporary) = (transaction.names_of(&schema).schema(&schema)?, SchemaName::temporary());
                let own = transaction.names_of(&temporary).tables(&temporary).filter(|_| within.is_none());
                let listed = transaction.names_of(schema).tables(schema).chain(own).filter(|entry| {
                    !entry.is_function()
                        && authority.sees(entry)
                        && (entry.view().is_some() || (level == Level::Table && entry.sequence().is_none()))
                });
                let row = |TableName { schema, name }: &TableName| {
                    vec![cell(&schema.name), cell(name), cell(schema.is_temporary())]
                };
                listed.map(|entry| row(&entry.name)).collect()
            }
        })
    }
}

fn alias_rows(columns: &[Field]) -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for (path, field) in Field::walk(columns) {
        rows.extend(field.aliases().map(|alias| vec![cell(path.parent().child(alias)), cell(&path)]));
    }
    rows.sort_by_cached_key(|row| row[0].as_deref().map(|alias| fold(&alias.replace('"', ""))));
    rows
}

impl Binder<'_> {
    /// Those of the connection's catalog, and its temporary ones.
    fn stored_function_rows(&self) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        let temporary = self.transaction.names_of(&SchemaName::temporary()).all_tables();
        let lasting = self.transaction.names().all_tables().filter(|entry| {
            entry.name.schema.catalog == self.connection.catalog() && self.transaction.authority().sees(entry)
        });
        for entry in lasting.chain(temporary) {
            let Some((view, routine)) = entry.view().and_then(|view| Some((view, view.routine.as_ref()?))) else {
                continue;
            };
            let name = format!("{}.{}", entry.name.schema.name, entry.own_name());
            let kind = if routine.gives_rows { "generator" } else { "scalar" };
            let description = view.comment.as_ref().unwrap_or(&view.query);
            rows.push(vec![
                cell(name),
                cell(kind),
                cell(Field::list(&routine.parameters)),
                cell("user"),
                cell(description),
            ]);
        }
        rows
    }
}

/// A row for each name of each function.
fn built_in_function_rows() -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for function in functions() {
        let kind = format!("{:?}", function.kind).to_lowercase();
        let facts =
            [cell(kind), cell(function.signatures().join("; ")), cell(function.dialects), cell(function.description)];
        rows.extend(function.names.iter().map(|name| [&[cell(name)], &facts[..]].concat()));
    }
    rows
}
