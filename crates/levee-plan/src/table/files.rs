//! Files that are no Delta table: `read_files(…)`, and a table `USING CSV` or its like.

use std::sync::Arc;

use levee_catalog::{FileTable, TableEntry};
use levee_error::{Result, error, refuse};
use levee_import::{Format, Purpose, ReadOptions, Selection, Source, read_as, split_pattern};
use levee_query::{FileSet, METADATA_COLUMN, Provenance};
use levee_schema::{Field, find_field, same_name};
use levee_sql::tree::FunctionArg;

use super::options::named_argument;
use super::reference::finished;
use crate::binder::Binder;
use crate::function::plain_arguments;
use crate::typed::Relation;

impl Binder<'_> {
    pub(super) fn read_files(&mut self, path: &FunctionArg, options: &[FunctionArg]) -> Result<Relation> {
        let path = plain_arguments(std::slice::from_ref(path)).map(|path| ("path".to_owned(), path[0]));
        let written = [path].into_iter().chain(options.iter().map(named_argument)).collect::<Result<Vec<_>>>()?;
        let mut options = self.option_texts(&written)?;
        if options.len() < written.len() {
            refuse!(Unsupported, "read_files takes no parameter, since its columns must be known beforehand.");
        }
        let mut take = |key| options.iter().position(|(given, _)| same_name(given, key)).map(|at| options.remove(at).1);
        let (path, format, schema) = (take("path").unwrap_or_default(), take("format"), take("schema"));
        let (location, pattern) = split_pattern(&path);
        let folder = self.warehouse.external_folder(location)?;
        let files =
            self.wait(pattern.map_or(Selection::All, |pattern| Selection::Pattern(pattern.to_owned())).list(&folder))?;
        let none = || error!(NoFiles, "There is no file to read at {path}.");
        let format = match format {
            Some(name) => Format::named(&name)
                .ok_or_else(|| error!(Unsupported, "read_files reads csv, json and parquet, not {name}."))?,
            None => {
                let told = Format::of_file(files.first().ok_or_else(none)?.name());
                let agreed = told.filter(|_| files.iter().all(|file| Format::of_file(file.name()) == told));
                agreed.ok_or_else(|| {
                    error!(IllegalOption, "The files' names tell no one format.")
                        .with_hint("Add format => 'csv', 'json' or 'parquet'.")
                })?
            }
        };
        let mut reading = ReadOptions::new(format, &options, Purpose::ReadFiles, self.executor.zone.clone())?;
        reading.by_position = schema.is_some() && !reading.header;
        let source = Source::new(folder, reading, files);
        let columns = match schema {
            Some(schema) => levee_sql::parse_columns(&schema)?,
            None => Some(read_as(&self.wait(source.columns())?, &[], format))
                .filter(|found| !found.is_empty())
                .ok_or_else(none)?,
        };
        self.file_scan(source, columns, &[], None)
    }

    pub(super) fn file_table(&mut self, entry: &TableEntry, table: &FileTable) -> Result<Relation> {
        let source = self.files_of(table)?;
        self.file_scan(source, table.columns.clone(), &[], Some(entry))
    }

    /// The files that a table has at this moment.
    pub(crate) fn files_of(&self, table: &FileTable) -> Result<Source> {
        let (folder, reading) = (self.warehouse.external_folder(&table.url)?, self.reading_of(table)?);
        let files = self.wait(Selection::All.list(&folder))?;
        Ok(Source::new(folder, reading, files))
    }

    pub(crate) fn reading_of(&self, table: &FileTable) -> Result<ReadOptions> {
        let unknown = || error!(Unsupported, "A table is USING DELTA, CSV, JSON or PARQUET, not {}.", table.format);
        ReadOptions::new(
            Format::named(&table.format).ok_or_else(unknown)?,
            &table.options,
            Purpose::Table,
            self.executor.zone.clone(),
        )
    }

    /// `_metadata` and then the `extra` columns follow the files' own, outside `*`.
    pub(crate) fn file_scan(
        &mut self,
        source: Source,
        columns: Vec<Field>,
        extra: &[Provenance],
        entry: Option<&TableEntry>,
    ) -> Result<Relation> {
        let metadata = find_field(&columns, METADATA_COLUMN).is_none().then_some(Provenance::Metadata);
        let (own, provenance) = (columns.len(), metadata.into_iter().chain(extra.iter().copied()).collect());
        let (source, fields) =
            FileSet { source: Arc::new(source), columns, provenance, interrupt: self.executor.interrupt.clone() }
                .into_source();
        Ok(finished(self.scan("files", source, &fields)?, own, entry))
    }
}
