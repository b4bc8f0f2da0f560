//! Files that are no Delta table: `read_files(…)`, and a table `USING CSV` or its like.

use std::sync::Arc;

use levee_catalog::{FileTable, TableEntry};
use levee_error::{Result, error, refuse};
use levee_import::{Expected, Format, Others, Purpose, ReadOptions, Selection, Source, Survey, Tracing, split_pattern};
use levee_query::FileSet;
use levee_schema::{ColumnPath, DataType, Field, Privilege, same_name};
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
        let folder = self.location(location, Privilege::ReadFiles)?;
        let files =
            self.wait(pattern.map_or(Selection::All, |pattern| Selection::Pattern(pattern.to_owned())).list(&folder))?;
        let none = || error!(NoFiles, "There is no file to read at {path}.");
        let format = match format {
            Some(name) => Format::named(&name)
                .ok_or_else(|| error!(Unsupported, "read_files reads csv, json, parquet and avro, not {name}."))?,
            None => {
                let told = Format::of_file(files.first().ok_or_else(none)?.name());
                let agreed = told.filter(|_| files.iter().all(|file| Format::of_file(file.name()) == told));
                agreed.ok_or_else(|| {
                    error!(IllegalOption, "The files' names tell no one format.")
                        .with_hint("Add format => 'csv', 'json', 'parquet' or 'avro'.")
                })?
            }
        };
        let reading = ReadOptions::new(format, &options, Purpose::ReadFiles, self.executor.zone.clone())?;
        let (hints, rescued) = (hints_of(&reading)?, reading.rescued_column.clone());
        let Some(schema) = schema else {
            let survey =
                self.surveyed(Source::new(folder, reading, files), &Expected { hints, ..Expected::default() })?;
            if !survey.has_content || survey.columns.is_empty() {
                return Err(none().adding("A file that is empty, or holds no object, has no columns."));
            }
            return self.file_scan(survey.source, survey.columns, None, None);
        };
        if !hints.is_empty() {
            refuse!(IllegalOption, "`schema` fixes all the types, and leaves none for `schemaHints`.");
        }
        let mut known = levee_sql::parse_columns(&schema)?;
        known.retain(|column| rescued.as_ref().is_none_or(|name| !same_name(name, &column.name)));
        let columns = known.iter().cloned().chain(rescued.map(|name| Field::new(name, DataType::String))).collect();
        let expected = Expected { known, others: Others::Passed, by_position: !reading.header, ..Expected::default() };
        let survey = self.surveyed(Source::new(folder, reading, files), &expected)?;
        self.file_scan(survey.source, columns, None, None)
    }

    pub(super) fn file_table(&mut self, entry: &TableEntry, table: &FileTable) -> Result<Relation> {
        let expected =
            Expected { known: table.columns.clone(), others: Others::Passed, by_position: true, ..Expected::default() };
        let survey = self.surveyed(self.files_of(table)?, &expected)?;
        self.file_scan(survey.source, table.columns.clone(), None, Some(entry))
    }

    /// Looks at some files, and tells the client what that has found.
    pub(crate) fn surveyed(&mut self, source: Source, expected: &Expected) -> Result<Survey> {
        let mut survey = self.wait(source.survey(expected))?;
        self.notices.append(&mut survey.notices);
        Ok(survey)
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
            Format::named(&table.format).filter(|format| *format != Format::Avro).ok_or_else(unknown)?,
            &table.options,
            Purpose::Table,
            self.executor.zone.clone(),
        )
    }

    /// `_metadata` and each row's trace follow the files' own columns, outside `*`.
    pub(crate) fn file_scan(
        &mut self,
        source: Source,
        columns: Vec<Field>,
        tracing: Option<Tracing>,
        entry: Option<&TableEntry>,
    ) -> Result<Relation> {
        let (own, interrupt) = (columns.len(), self.executor.interrupt.clone());
        let (source, fields) = FileSet { source: Arc::new(source), columns, tracing, interrupt }.into_source();
        Ok(finished(self.scan("files", source, &fields)?, own, entry))
    }
}

/// The types that the options `schemaHints` and `singleVariantColumn` fix.
pub(crate) fn hints_of(reading: &ReadOptions) -> Result<Vec<(ColumnPath, DataType)>> {
    let hints = reading.hints.as_deref().map_or(Ok(Vec::new()), levee_sql::parse_hints);
    let hints = hints.map_err(|cause| cause.without_position().adding("It is in the option schemaHints."))?;
    Ok(hints
        .into_iter()
        .chain(reading.variant_column.iter().map(|name| (ColumnPath::of(name), DataType::Variant)))
        .collect())
}
