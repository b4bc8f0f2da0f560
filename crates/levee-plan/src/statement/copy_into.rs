//! COPY INTO, which is an INSERT BY NAME of the files that the table has not loaded yet.
//!
//! The files are read straight as the table's types, so that no value takes a detour through another. Only a new
//! column, or one that an expression uses, gets the type that its values suggest.

use levee_delta::Operation;
use levee_error::{Class, Error, Notice, Result, error, refuse};
use levee_import::{Expected, Format, Others, Purpose, ReadOptions, Selection, Survey, Tracing, split_pattern};
use levee_query::Source;
use levee_schema::{
    DataType, Evolution, Field, Fit, Matching, OptionList, Privilege, Shape, alias_in_use, find_by_any_name,
    fit_insert, same_name,
};
use levee_sql::tree::SelectItem;
use levee_sql::{CopyInto, Validation};
use levee_txn::file_record;

use super::copy_list::{SelectList, Selected};
use super::insert::OUTPUT_ROWS;
use super::sequence::check_generated;
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::plans::limit;
use crate::report::{batch_of_cells, cell};
use crate::rows::{Origins, Reading};
use crate::table::hints_of;
use crate::writes::{Input, Load, Redefinition, Work, Write};

const OPTIONS: [&str; 5] = ["mergeSchema", "force", "ignoreCorruptFiles", "quarantine", "maxErrors"];

impl Binder<'_> {
    /// `columns` has the columns of its counts, or under VALIDATE gets those of its rows.
    pub(super) fn copy_into(&mut self, copy: &CopyInto, columns: &mut Option<Vec<Field>>) -> Result<(Action, Tag)> {
        self.access_each(&copy.table, &[Privilege::Insert])?;
        let mut target = self.append_target(&copy.table, copy.shape.as_ref()).map_err(|cause| {
            cause
                .reclassify(Class::TableNotFound, Class::CopyIntoNoTable)
                .reclassify(Class::DeltaOnly, Class::CopyIntoTargetFormat)
        })?;
        let given = OptionList::new(&copy.copy_options, &OPTIONS, "COPY_OPTIONS")?;
        let evolution = given
            .flag("mergeSchema")?
            .map_or(self.connection.evolution(), |on| if on { Evolution::On } else { Evolution::Off });
        let source = self.new_files(copy, &target, given)?;
        let (files, bytes) = (source.files.len() as u64, source.files.iter().map(|file| file.meta.size).sum());
        self.executor.interrupt.start_copy(self.transaction.entry(&target.table)?.oid, Some((files, bytes)));

        let keeps_faults = given.text("quarantine").is_some() || matches!(copy.validation, Some(Validation::First(_)));
        let list = SelectList::of(copy, &source.reading)?;
        let expected = Expected { keeps_faults, ..self.expected(copy, &list, (&target, evolution), &source.reading)? };
        let mut survey = self.surveyed(source, &expected)?;
        self.note_alias(survey.alias.take());
        self.note_waiting(&survey, &target);
        let skipped = survey.skipped as u64;
        let locations: Vec<_> = survey.source.files.iter().map(|file| file.location.clone()).collect();
        let app_versions = locations.iter().map(|location| (file_record(location), 1)).collect();

        let has_columns = !survey.columns.is_empty() || !target.seen().columns.is_empty();
        let mut load = match survey.has_content && has_columns {
            true => self.load_of_files(copy, (&list, survey), (&mut target, evolution), keeps_faults)?,
            false if copy.validation.is_some() => self.load_of_no_rows(&target)?,
            false => {
                self.quarantine_of(&target.table, given)?;
                let (columns, counts) = (columns.as_deref().unwrap_or_default(), [0, 0, skipped, 0].map(cell));
                let counts = batch_of_cells(columns, &[counts.into()], &self.executor.zone)?;
                return Ok((Action::Query(Source::Batch(counts)), Tag::plain("COPY 0")));
            }
        };
        if copy.validation.is_some() {
            load.quarantine = self.quarantine_of(&target.table, given)?.map(|(quarantine, _)| quarantine);
            let (sample, fields) = self.returning(None, &target, &[SelectItem::Wildcard(Default::default())])?;
            *columns = Some(fields);
            return Ok((Action::Validate(load.into(), sample), Tag::Counted("SELECT")));
        }
        let operation = Operation::new("COPY INTO")
            .with_parameter("source", &copy.location)
            .with_metric("numSourceFiles", locations.len() as u64);
        let write = Write { app_versions, ..Write::new(target, Work::Load(load.into()), operation, OUTPUT_ROWS) };
        Ok((
            Action::Write(self.with_quarantine(write, given)?.into(), Report::LoadedRows { skipped }),
            Tag::Counted("COPY"),
        ))
    }

    fn new_files(
        &mut self,
        copy: &CopyInto,
        target: &Redefinition,
        given: OptionList<'_>,
    ) -> Result<levee_import::Source> {
        let Some(format) = Format::named(&copy.format) else {
            refuse!(CopyIntoSourceFormat, "FILEFORMAT is CSV, JSON, PARQUET or AVRO, not {}.", copy.format)
        };
        let mut reading =
            ReadOptions::new(format, &copy.format_options, Purpose::CopyInto, self.executor.zone.clone())?;
        reading.skips_corrupt_files |= given.flag("ignoreCorruptFiles")? == Some(true);
        let (location, wildcard) = split_pattern(&copy.location);
        let selection = match (&copy.files, copy.pattern.as_deref(), wildcard) {
            (None, None, None) => Selection::All,
            (Some(names), None, None) => Selection::Named(names.clone()),
            (None, Some(pattern), None) | (None, None, Some(pattern)) => Selection::Pattern(pattern.to_owned()),
            _ => refuse!(FilesAndPattern, "A location with a wildcard takes neither FILES nor PATTERN."),
        };
        let folder = self.location(location, Privilege::ReadFiles)?;
        let mut files = self.wait(selection.list(&folder))?;
        if files.is_empty() {
            return Err(error!(CopyIntoNoFiles, "There is no file to load at {}.", folder.location()).with_detail(
                "Names that start with _ or . are skipped, and so are those that a pattern does not match.",
            ));
        }
        let (force, draft) = (given.flag("force")? == Some(true), &self.participant(&target.table)?.draft);
        files.retain(|file| force || draft.load_record(&file_record(&file.location)).is_none());
        Ok(levee_import::Source::new(folder, reading, files))
    }

    /// What the table and the select list want of the files.
    fn expected(
        &mut self,
        copy: &CopyInto,
        list: &SelectList<'_>,
        (target, evolution): (&Redefinition, Evolution),
        reading: &ReadOptions,
    ) -> Result<Expected> {
        let (table, rescued) = (target.seen(), reading.rescued_column.as_deref());
        let by_position = copy.matching != Matching::Name && copy.items.is_empty();
        let mut columns = match &copy.matching {
            _ if by_position && reading.format != Format::Csv => {
                refuse!(Unsupported, "BY POSITION and a list of columns are for CSV. Other files name their columns.")
            }
            Matching::Columns(listed) if by_position => self.listed_columns(target, listed)?,
            Matching::Position if by_position => self.listed_columns(target, &[])?,
            _ => table.columns.clone(),
        };
        for column in columns.iter_mut().filter(|column| column.data_type.contains(&DataType::is_stored_as_text)) {
            column.data_type = column.data_type.nearest_in_delta();
        }
        if let Some(position) = rescued.and_then(|name| find_by_any_name(&columns, name)) {
            let Field { name, data_type, .. } = columns.remove(position);
            if !data_type.is_text() {
                refuse!(IllegalOption, "The rescued column `{name}` is {data_type}, and has to be a STRING.");
            }
        }
        let others = match evolution {
            Evolution::On => Others::Added,
            Evolution::Off if rescued.is_some() => Others::Passed,
            Evolution::Off => Others::Refused,
        };
        let widens = evolution == Evolution::On && table.properties.type_widening();
        Ok(Expected { hints: hints_of(reading)?, others, widens, by_position, ..list.expected(columns) })
    }

    fn note_waiting(&mut self, survey: &Survey, target: &Redefinition) {
        let is_new = |path: &&_| {
            Field::at(&target.seen().columns, &Field::real_path(&target.seen().columns, path).0.0).is_none()
        };
        for path in survey.waiting.iter().filter(is_new) {
            let message = format!("`{path}` has no value in these files, so it is not added to {} yet.", target.table);
            let hint = Some("The first load with a value adds it. A type in schemaHints adds it at once.".to_owned());
            self.notices.push(Notice { hint, ..Notice::new(message) });
        }
    }

    /// The files' rows, fitted to the table. Under evolution the table is fitted to them.
    fn load_of_files(
        &mut self,
        copy: &CopyInto,
        (list, survey): (&SelectList<'_>, Survey),
        (target, evolution): (&mut Redefinition, Evolution),
        keeps_faults: bool,
    ) -> Result<Load> {
        let (reading, name) = (survey.source.reading.clone(), target.table.to_string());
        let locations = survey.source.files.iter().map(|file| file.location.clone()).collect();
        let tracing = if keeps_faults { Tracing::Faults } else { Tracing::Places };
        let Selected { plan, columns, straight } = self.select_from_files(list, survey, tracing)?;
        let (matching, evolution) = match &copy.matching {
            Matching::Position if !copy.items.is_empty() => {
                (Matching::Columns(Field::names(&target.seen().columns).map(str::to_owned).collect()), Evolution::Off)
            }
            listed @ Matching::Columns(_) if !copy.items.is_empty() => (listed.clone(), evolution),
            _ => (Matching::Name, evolution),
        };
        let headless = reading.format == Format::Csv
            && !reading.header
            && copy.items.is_empty()
            && copy.matching == Matching::Name;
        let lacks_rescued =
            reading.rescued_column.as_ref().filter(|name| find_by_any_name(&target.seen().columns, name).is_none());
        let mut fit = fit_insert(target.seen(), &name, &columns, 0, &matching, evolution).map_err(|cause| {
            explained(
                cause,
                headless,
                lacks_rescued.filter(|name| columns.iter().any(|column| same_name(&column.name, name))),
            )
        })?;
        check_generated(&fit, |_| false)?;
        self.note_alias(alias_in_use(&fit.columns, &columns, &fit.sources));
        let readings = self.readings(&mut fit, &columns, &straight);
        // A validation changes nothing, so it tells of no change and needs no right to make one.
        let is_dry = self.is_dry || copy.validation.is_some();
        let was_dry = std::mem::replace(&mut self.is_dry, is_dry);
        let evolved = self.evolve(target, fit.columns);
        self.is_dry = was_dry;
        evolved?;

        let plan = match copy.validation {
            Some(Validation::First(rows)) => limit(plan, Some(rows)),
            _ => plan,
        };
        let origins = Some(Origins::Files { locations, unit: reading.format.unit().to_owned() });
        Ok(Load { origins, readings, ..self.load(target, Input::Source(Source::Query(plan.into())), fit.sources)? })
    }

    /// Has each value that comes `straight` from a file, but with another type than its column's, read as that.
    fn readings(&self, fit: &mut Fit, selected: &[Field], straight: &[bool]) -> Vec<Reading> {
        let mut readings = Vec::new();
        for (column, (position, shape)) in
            fit.columns.iter().zip(&mut fit.sources).filter_map(|(column, source)| Some((column, source.as_mut()?)))
        {
            let from = selected[*position].data_type.clone();
            if straight[*position] && from != column.data_type.plain() {
                readings.push(Reading {
                    position: *position,
                    from,
                    to: column.plain_with_aliases(),
                    zone: self.executor.zone.clone(),
                });
                *shape = Shape::Cast;
            }
        }
        readings
    }

    fn load_of_no_rows(&mut self, target: &Redefinition) -> Result<Load> {
        let none = batch_of_cells(&[], &[], &self.executor.zone)?;
        self.load(target, Input::Source(Source::Batch(none)), Vec::new())
    }
}

fn explained(cause: Error, headless: bool, missing_rescued: Option<&String>) -> Error {
    let hint = match (cause.class, missing_rescued) {
        (Class::MetadataMismatch | Class::InsertColumnMissing, _) if headless => {
            "If the first line names the columns, add FORMAT_OPTIONS ('header' = 'true'). If not, write BY POSITION after the table's name."
                .to_owned()
        }
        (Class::MetadataMismatch, Some(name)) => {
            format!("Add the STRING column `{name}` to the table, or let COPY_OPTIONS ('mergeSchema' = 'true') do so.")
        }
        (Class::MetadataMismatch, None) => "To change the table to fit, add COPY_OPTIONS ('mergeSchema' = 'true').".to_owned(),
        _ => return cause,
    };
    cause.reclassify(Class::MetadataMismatch, Class::CopyIntoMismatch).with_hint(hint)
}
