//! Tables of CSV, JSON or Parquet files. They have no log, and so no enforcement, history or transaction.

use std::sync::Arc;

use levee_catalog::{Edit, FileTable, Kind, TableEntry};
use levee_error::{Result, error, refuse};
use levee_import::Expected;
use levee_schema::{Alteration, DataType, Definition, Evolution, Field, Position, Privilege, fold, repeated};
use levee_sql::{CreateTable, IfExists, Insert};

use super::options::WriteOptions;
use crate::binder::Binder;
use crate::bound::{Action, CatalogChange};
use crate::writes::{FileInsert, Redefinition};

fn has_rules(column: &Field) -> bool {
    Field::walk(std::slice::from_ref(column)).iter().any(|(path, part)| !part.nullable && path.name() != "key")
        || column.has_default()
}

fn check_names(columns: &[Field]) -> Result<()> {
    repeated(Field::names(columns)).map_or(Ok(()), |name| Err(error!(ColumnExists, "The name `{name}` is used twice.")))
}

impl Binder<'_> {
    pub(super) fn new_file_table(
        &mut self,
        create: &CreateTable,
        format: &str,
        url: Option<String>,
    ) -> Result<FileTable> {
        let (format, options, comment) = (fold(format), create.format_options.clone(), create.comment.clone());
        let mut table = FileTable {
            url: url.clone().unwrap_or_default(),
            format,
            options,
            columns: create.columns.clone(),
            comment,
        };
        self.reading_of(&table)?;
        let is_deltas = |inner: &DataType| inner.is_stored_as_text() || *inner == DataType::Variant;
        if create.columns.iter().any(|column| column.data_type.contains(&is_deltas)) {
            refuse!(DeltaOnly, "Only a Delta table has time, interval, json, jsonb, uuid or variant. Use STRING.");
        } else if !create.checks.is_empty() || !create.keys.is_empty() || create.columns.iter().any(has_rules) {
            refuse!(
                DeltaOnly,
                "Only a Delta table has constraints and defaults: nothing checks the files of this one."
            );
        }
        if create.if_exists == IfExists::Replace || !create.properties.is_empty() || !create.clustering.is_empty() {
            refuse!(DeltaOnly, "OR REPLACE, CLUSTER BY and TBLPROPERTIES are for Delta tables.");
        }
        if url.is_none() || create.query.is_some() || !create.partition_columns.is_empty() {
            refuse!(
                Unsupported,
                "A table of {} files has a LOCATION, and neither AS nor PARTITIONED BY.",
                table.format
            );
        }
        if table.columns.is_empty() {
            table.columns = self.surveyed(self.files_of(&table)?, &Expected::default())?.columns;
        }
        if table.columns.is_empty() {
            return Err(error!(NoFiles, "There is no file at that location to take columns from.")
                .with_hint("Give the columns."));
        }
        check_names(&table.columns).map(|()| table)
    }

    /// A column can only be added last, since CSV is read by position.
    pub(super) fn alter_file_table(
        &mut self,
        entry: &TableEntry,
        mut table: FileTable,
        alterations: &[Alteration],
    ) -> Result<Action> {
        let mut definition = Definition { columns: table.columns, comment: table.comment, ..Definition::default() };
        for alteration in alterations {
            match alteration {
                Alteration::TableComment(_) | Alteration::Comment(..) => {}
                Alteration::Add { columns, .. }
                    if columns.iter().all(|new| new.position == Position::Last && !has_rules(&new.field)) => {}
                _ => refuse!(
                    DeltaOnly,
                    "{} is a table of files, which takes only comments and new last columns.",
                    entry.name
                ),
            }
            definition = definition.altered(alteration, &[], &entry.name.to_string(), self.notices)?;
        }
        (table.columns, table.comment) = (definition.columns, definition.comment);
        Ok(Action::Catalog(CatalogChange::Edit(
            Edit::Redefine(TableEntry { kind: Kind::Files(Arc::new(table)), ..entry.clone() }).into(),
        )))
    }

    /// Nothing unless the INSERT is into such a table.
    pub(super) fn insert_into_files(&mut self, insert: &Insert) -> Result<Option<Action>> {
        let entry = self.transaction.find(&self.table_name(&insert.table)?);
        let Some((name, table, old)) =
            entry.and_then(|entry| Some((entry.name.clone(), entry.files()?.clone(), entry.declared_definition()?)))
        else {
            return Ok(None);
        };
        if insert.evolve
            || insert.overwrite
            || insert.replace_where.is_some()
            || insert.on_conflict.is_some()
            || !insert.options.is_empty()
        {
            refuse!(DeltaOnly, "{name} is a table of files, which takes only a plain INSERT INTO.");
        } else if insert.shape.is_some() {
            refuse!(DeltaOnly, "{name} is a table of files, and so has no earlier schema.");
        }
        // Making the table took only the right to read its files.
        let owner = self.transaction.authority().actor_in(self.transaction.entry(&name)?);
        self.acting(owner, |binder| binder.access_files(&table.url, Privilege::WriteFiles))?;
        let mut target = Redefinition::of(name.clone(), old);
        let presets = self.presets(insert, &target)?;
        let options = WriteOptions { evolution: Evolution::Off, ..WriteOptions::of(insert, self.connection)? };
        let load = self.inserted_rows(insert, &mut target, &presets, &options)?;
        let (folder, options) = (self.warehouse.external_folder(&table.url)?, self.reading_of(&table)?);
        Ok(Some(Action::AddFile(FileInsert { name, table, folder, options, load }.into())))
    }
}
