//! `COPY … FROM STDIN`, which is an INSERT with a column list, and COPY INTO, which is an INSERT BY NAME of the files
//! that the table has not loaded yet.
//!
//! Each file's record is a `txn` action in the very commit that holds its rows. So a crash loses both or neither, and
//! of two loads of one file the second conflicts.

use datafusion::logical_expr::LogicalPlan;
use levee_delta::Operation;
use levee_error::{Class, Error, Result, error, refuse};
use levee_import::{Format, Purpose, ReadOptions, Selection, read_as, split_pattern};
use levee_query::{Provenance, Source};
use levee_schema::{
    Evolution, Field, Matching, OptionList, alias_in_use, find_by_any_name, fit_insert, no_column, same_name,
};
use levee_sql::tree::{Expr as Sql, SelectItem};
use levee_sql::{CopyInto, Name};

use super::insert::OUTPUT_ROWS;
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::query::Item;
use crate::report::{batch_of_cells, cell};
use crate::rows::Origins;
use crate::scope::{Clause, Namespace};
use crate::writes::{Input, Load, Redefinition, Work, Write};

/// The columns that say where a row is from.
const ORIGIN: [Provenance; 2] = [Provenance::File, Provenance::Line];

impl Binder<'_> {
    pub(super) fn copy_from(&mut self, table: &Name, shape: Option<&Sql>, listed: &[String]) -> Result<Action> {
        let target = self.append_target(table, shape)?;
        let (all, name) = (&target.seen().columns, target.table.to_string());
        let column = |listed: &String| {
            let column = &all[find_by_any_name(all, listed).ok_or_else(|| no_column(listed, all, &name))?];
            self.note_alias(column.alias_use(listed));
            Ok(Field::new(if column.has_alias(listed) { listed } else { &column.name }, column.data_type.plain()))
        };
        let columns = if listed.is_empty() {
            all.iter().map(Field::plain_with_aliases).collect()
        } else {
            listed.iter().map(column).collect::<Result<Vec<_>>>()?
        };
        if columns.is_empty() {
            refuse!(InsertArity, "{name} has no columns to copy into.");
        }
        let matching = Matching::Columns(Field::names(&columns).map(str::to_owned).collect());
        let sources = fit_insert(target.seen(), &name, &columns, 0, &matching, Evolution::Off)?.sources;
        let (load, operation) = (
            self.load(&target, Input::Client(columns), sources)?,
            Operation::new("WRITE").with_parameter("mode", "Append"),
        );
        Ok(Action::Write(Write::new(target, Work::Load(load.into()), operation, OUTPUT_ROWS).into(), Report::Nothing))
    }

    /// `counts` are the columns of its result.
    pub(super) fn copy_into(&mut self, copy: &CopyInto, counts: &[Field]) -> Result<(Action, Tag)> {
        let mut target = self.append_target(&copy.table, copy.shape.as_ref()).map_err(|cause| {
            cause
                .reclassify(Class::TableNotFound, Class::CopyIntoNoTable)
                .reclassify(Class::DeltaOnly, Class::CopyIntoTargetFormat)
        })?;
        let given = OptionList::new(&copy.copy_options, &["mergeSchema", "force"], "COPY_OPTIONS")?;
        let evolution = given
            .flag("mergeSchema")?
            .map_or(self.connection.evolution(), |on| if on { Evolution::On } else { Evolution::Off });
        let source = self.new_files(copy, &target, given.flag("force")? == Some(true))?;
        let (found, files, format) = (self.wait(source.columns())?, source.files.clone(), source.reading.format);
        if found.is_empty() {
            let zeros = batch_of_cells(counts, &[vec![cell(0); counts.len()]], &self.executor.zone)?;
            return Ok((Action::Query(Source::Batch(zeros)), Tag::plain("COPY 0")));
        }
        // What an expression uses does not go straight into the table.
        let straight: Vec<_> =
            target.seen().columns.iter().filter(|column| !computes_with(&copy.items, column)).cloned().collect();
        let headless = format == Format::Csv && !source.reading.header && copy.items.is_empty();
        let (plan, selected) = self.select_from_files(&copy.items, source, read_as(&found, &straight, format))?;
        let fit = fit_insert(target.seen(), &target.table.to_string(), &selected, 0, &Matching::Name, evolution)
            .map_err(|cause| explained(cause, headless))?;
        self.note_alias(alias_in_use(&fit.columns, &selected, &fit.sources));
        self.evolve(&mut target, fit.columns)?;

        let unit = if format == Format::Parquet { "row" } else { "line" }.to_owned();
        let origins = Some(Origins { files: files.iter().map(|file| file.location.clone()).collect(), unit });
        let load = Load { origins, ..self.load(&target, Input::Source(Source::Query(plan.into())), fit.sources)? };
        let operation = Operation::new("COPY INTO")
            .with_parameter("source", &copy.location)
            .with_metric("numSourceFiles", files.len() as u64);
        let app_versions = files.iter().map(|file| (file.load_id(), 1)).collect();
        let write = Write { app_versions, ..Write::new(target, Work::Load(load.into()), operation, OUTPUT_ROWS) };
        Ok((Action::Write(write.into(), Report::LoadedRows), Tag::Counted("COPY")))
    }

    fn new_files(&mut self, copy: &CopyInto, target: &Redefinition, force: bool) -> Result<levee_import::Source> {
        let Some(format) = Format::named(&copy.format) else {
            refuse!(CopyIntoSourceFormat, "FILEFORMAT is CSV, JSON or PARQUET, not {}.", copy.format)
        };
        let reading = ReadOptions::new(format, &copy.format_options, Purpose::CopyInto, self.executor.zone.clone())?;
        let (location, wildcard) = split_pattern(&copy.location);
        let selection = match (&copy.files, copy.pattern.as_deref(), wildcard) {
            (None, None, None) => Selection::All,
            (Some(names), None, None) => Selection::Named(names.clone()),
            (None, Some(pattern), None) | (None, None, Some(pattern)) => Selection::Pattern(pattern.to_owned()),
            _ => refuse!(FilesAndPattern, "A location with a wildcard takes neither FILES nor PATTERN."),
        };
        let folder = self.warehouse.external_folder(location)?;
        let mut files = self.wait(selection.list(&folder))?;
        if files.is_empty() {
            return Err(error!(CopyIntoNoFiles, "There is no file to load at {}.", folder.location()).with_detail(
                "Names that start with _ or . are skipped, and so are those that a pattern does not match.",
            ));
        }
        let draft = &self.participant(&target.table)?.draft;
        files.retain(|file| force || draft.app_version(&file.load_id()).is_none());
        Ok(levee_import::Source::new(folder, reading, files))
    }

    /// The select list over the files, and its columns. The plan has each row's file and line after those.
    fn select_from_files(
        &mut self,
        written: &[SelectItem],
        source: levee_import::Source,
        columns: Vec<Field>,
    ) -> Result<(LogicalPlan, Vec<Field>)> {
        let files = self.file_scan(source, columns, &ORIGIN, None)?;
        let namespace = Namespace::of(Vec::new(), files.columns.clone());
        let relation = self.in_scope(vec![namespace], Clause::of_write("COPY INTO"), |binder| {
            let mut items = if written.is_empty() { binder.all_columns()? } else { binder.items(written)? };
            items.extend(
                files.columns[files.columns.len() - ORIGIN.len()..].iter().map(|column| Item::of(column.value())),
            );
            binder.listed(files.plan, items)
        })?;
        let (plan, mut selected) = self.stored_result(relation, &[])?;
        selected.truncate(selected.len() - ORIGIN.len());
        Ok((plan, selected))
    }
}

/// Whether a select list does more with a column than pass it on under its name.
fn computes_with(items: &[SelectItem], column: &Field) -> bool {
    items.iter().any(|item| match item {
        SelectItem::UnnamedExpr(Sql::Identifier(_)) => false,
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => levee_sql::mentioned_paths(expr)
            .iter()
            .any(|path| same_name(&path.0[0], &column.name) || column.has_alias(&path.0[0])),
        _ => false,
    })
}

fn explained(cause: Error, headless: bool) -> Error {
    let hint = match cause.class {
        Class::MetadataMismatch | Class::InsertColumnMissing if headless => {
            "If the first line names the columns, add FORMAT_OPTIONS ('header' = 'true'). Or name them: FROM (SELECT _c0 AS id, …)."
        }
        Class::MetadataMismatch => "To change the table to fit, add COPY_OPTIONS ('mergeSchema' = 'true').",
        _ => return cause,
    };
    cause.reclassify(Class::MetadataMismatch, Class::CopyIntoMismatch).with_hint(hint)
}
