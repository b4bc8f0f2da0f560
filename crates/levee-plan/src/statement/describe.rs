//! DESCRIBE of a table or of one column, and SHOW PARTITIONS, in the forms that Databricks gives them.

use std::collections::BTreeMap;

use arrow::compute::{SortColumn, lexsort};
use levee_catalog::{Kind, TableEntry};
use levee_data::{partition_values, partitions};
use levee_error::{Result, refuse};
use levee_pgtypes::types::postgres_name;
use levee_query::{Extra, Source};
use levee_schema::{ColumnPath, Definition, Field, no_column};
use levee_sql::{Name, Printer};
use levee_values::{Arrow, arrow_schema, batch_of};

use crate::binder::Binder;
use crate::bound::Action;
use crate::report::{Cell, cell};

type Rows = Vec<Vec<Cell>>;

fn fact(name: &str, value: impl ToString) -> Vec<Cell> {
    vec![cell(name), cell(value), cell("")]
}

impl Binder<'_> {
    /// A column's name, type and comment.
    pub(super) fn column_row(&self, column: &Field) -> Vec<Cell> {
        let postgres = self.lexical.dialect.has_postgres_names.then(|| postgres_name(&column.data_type)).flatten();
        vec![cell(&column.name), postgres.or_else(|| cell(&column.data_type)), column.comment().map(str::to_owned)]
    }

    pub(super) fn column_facts(&mut self, table: &Name, path: &ColumnPath) -> Result<Rows> {
        let columns = &self.described(table, None)?.columns;
        let field = Field::at(columns, &Field::real_path(columns, path).0.0);
        let field = field.ok_or_else(|| no_column(&path.0.join("."), columns, table.last()))?;
        let facts = ["col_name", "data_type", "comment"].into_iter().zip(self.column_row(field));
        Ok(facts.map(|(name, value)| vec![cell(name), value.or(cell("NULL"))]).collect())
    }

    pub(super) fn extended_rows(&mut self, table: &Name) -> Result<Rows> {
        let (table, entry) = (self.described(table, None)?, self.transaction.entry(&self.table_name(table)?)?.clone());
        let mut rows: Rows = table.columns.iter().map(|column| self.column_row(column)).collect();
        let partitioning: Vec<_> = table.partition_columns.iter().map(|name| ColumnPath::of(name)).collect();
        for (heading, paths) in
            [("# Partition Information", partitioning), ("# Clustering Information", table.clustering_paths())]
        {
            let named = |path: &ColumnPath| {
                Some(Field { name: path.0.join("."), ..Field::at(&table.columns, &path.0)?.clone() })
            };
            let listed: Rows = paths.iter().filter_map(named).map(|field| self.column_row(&field)).collect();
            if !listed.is_empty() {
                rows.extend([fact(heading, ""), ["# col_name", "data_type", "comment"].map(cell).into()]);
                rows.extend(listed);
            }
        }
        let printer = Printer(&self.lexical.dialect);
        let checks = table.properties.checks().map(|(name, text)| fact(name, format!("CHECK ({text})")));
        let keys = table.properties.keys().filter(|key| key.index.is_none());
        let constraints = checks.chain(keys.map(|key| fact(&key.name, printer.key(&key)))).collect();
        let with_default = table.columns.iter().filter_map(|column| Some((column, column.default()?)));
        let defaults =
            with_default.map(|(column, text)| vec![cell(&column.name), cell(&column.data_type), cell(text)]).collect();
        let sections = [
            ("# Detailed Table Information", self.table_facts(&entry, &table)?),
            ("# Constraints", constraints),
            ("# Column Default Values", defaults),
        ];
        for (heading, section) in sections.into_iter().filter(|(_, section): &(_, Rows)| !section.is_empty()) {
            rows.extend([fact("", ""), fact(heading, "")].into_iter().chain(section));
        }
        Ok(rows)
    }

    fn table_facts(&mut self, TableEntry { name, kind, .. }: &TableEntry, table: &Definition) -> Result<Rows> {
        let listed = |pairs: Vec<(String, String)>| {
            format!("[{}]", pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
        };
        let (word, own) = match kind {
            Kind::View(view) => ("VIEW", vec![fact("View Text", self.system_catalog().view_text(view))]),
            Kind::Files(files) => {
                let location = fact("Location", self.warehouse.external_folder(&files.url)?.location());
                (
                    "EXTERNAL",
                    vec![
                        location,
                        fact("Provider", &files.format),
                        fact("Storage Properties", listed(files.options.clone())),
                    ],
                )
            }
            _ => {
                let location = fact("Location", self.participant(name)?.table.log.table.location());
                let word = match kind {
                    Kind::Managed => "MANAGED",
                    Kind::Temporary => "TEMPORARY",
                    _ => "EXTERNAL",
                };
                (
                    word,
                    vec![
                        location,
                        fact("Provider", "delta"),
                        fact("Table Properties", listed(table.properties.declared())),
                    ],
                )
            }
        };
        let names =
            [fact("Catalog", &name.schema.catalog), fact("Database", &name.schema.name), fact("Table", &name.name)];
        let comment = table.comment.iter().map(|comment| fact("Comment", comment));
        Ok(names.into_iter().chain([fact("Type", word)]).chain(comment).chain(own).collect())
    }

    /// A row for each partition, in order, and the columns of those rows.
    pub(super) fn partitions(&mut self, table: &Name) -> Result<(Action, Vec<Field>)> {
        let name = self.inspected(table)?;
        let (table, zone) = (self.current(&name, Extra::None)?, &self.executor.zone);
        let columns: Vec<_> =
            table.definition.partition_indices().iter().map(|at| &table.definition.columns[*at]).collect();
        if columns.is_empty() {
            refuse!(NotPartitioned, "{name} is not partitioned.");
        }
        table.reads.iter().for_each(|reads| reads.record_everything());
        let one_of_each: BTreeMap<_, _> =
            partitions(&table.files, &table.definition)?.into_iter().zip(&*table.files).collect();
        let files: Vec<_> = one_of_each.into_values().cloned().collect();
        let key = |column: &&Field| Ok(SortColumn { values: partition_values(&files, column, zone)?, options: None });
        let sorted = lexsort(&columns.iter().map(key).collect::<Result<Vec<_>>>()?, None).or_internal()?;
        let columns: Vec<_> = columns.into_iter().map(Field::plain).collect();
        Ok((Action::Query(Source::Batch(batch_of(arrow_schema(&columns, zone), sorted, files.len())?)), columns))
    }
}
