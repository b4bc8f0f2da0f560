//! COPY INTO: an INSERT BY NAME of the files that the table has not loaded yet.
//!
//! Each file's record is a `txn` action in the very commit that holds its rows. So a crash loses both or neither, and
//! of two loads of one file the second conflicts.

use std::sync::Arc;

use levee_delta::Operation;
use levee_error::{Class, Error, Result, error, refuse};
use levee_import::{File, Format, Purpose, ReadOptions, Selection, Source, read_as, split_pattern};
use levee_query::{FILE_COLUMN, METADATA_COLUMN, Provenance, ROW_COLUMN};
use levee_schema::{DataType, Evolution, Field, Matching, OptionList, fit_insert, same_name};
use levee_sql::tree::{Expr, Ident, SelectItem, SetExpr};
use levee_sql::{CopyInto, select_columns};

use super::conform::Origins;
use super::{Input, Load, dependencies};
use crate::bind::LENT;
use crate::context::{Context, Redefinition};
use crate::outcome::{Outcome, Rows, cell};

pub(crate) const COUNTS: [(&str, DataType); 3] = [
    ("num_affected_rows", DataType::Long),
    ("num_inserted_rows", DataType::Long),
    ("num_skipped_corrupt_files", DataType::Long),
];

pub(crate) struct CopyPlan {
    pub load: Load,
    input: Input<'static>,
    files: Vec<File>,
}

impl Context<'_> {
    pub(crate) async fn copy_into(&mut self, copy: &CopyInto) -> Result<Outcome> {
        let mut count = 0;
        if let Some(CopyPlan { load, input, files }) = self.plan_copy_into(copy).await? {
            self.evolve(&load.change).await?;
            count = self.append_input(&load, input).await?;
            let draft = self.draft(&load.change.table).await?;
            files.iter().for_each(|file| draft.set_app_version(file.load_id(), 1));
            let operation = Operation::new("COPY INTO").with_parameter("source", &copy.location);
            draft.record_operation(
                operation.with_metric("numSourceFiles", files.len() as u64).with_metric("numOutputRows", count),
            );
        }
        Ok(Rows::of(&COUNTS, vec![vec![cell(count), cell(count), cell(0)]], &self.executor.zone)?
            .tagged(&format!("COPY {count}")))
    }

    /// Nothing if no new file holds anything.
    pub(crate) async fn plan_copy_into(&mut self, copy: &CopyInto) -> Result<Option<CopyPlan>> {
        let mut change = self.target(&copy.table).await.map_err(|cause| {
            cause
                .reclassify(Class::TableNotFound, Class::CopyIntoNoTable)
                .reclassify(Class::DeltaOnly, Class::CopyIntoTargetFormat)
        })?;
        let given = OptionList::new(&copy.copy_options, &["mergeSchema", "force"], "COPY_OPTIONS")?;
        let evolution = given
            .flag("mergeSchema")?
            .map_or(self.settings.evolution(), |on| if on { Evolution::On } else { Evolution::Off });
        let source = self.new_files(copy, &change, given.flag("force")? == Some(true)).await?;
        let (found, files, format) = (source.columns().await?, source.files.clone(), source.reading.format);
        if found.is_empty() {
            return Ok(None);
        }
        // What an expression uses does not go straight into the table.
        let mut straight = change.old.columns.clone();
        straight.retain(|column| !computes_with(&copy.items, &column.name));
        let columns = read_as(&found, &straight, format);
        let headless = format == Format::Csv && !source.reading.header && copy.items.is_empty();
        let (mut selected, input) = self.select_from_files(&copy.items, source, columns).await?;
        selected.truncate(selected.len() - 2);
        let name = change.table.to_string();
        let fit = fit_insert(&change.old, &name, &selected, 0, &Matching::Name, evolution)
            .map_err(|cause| explained(cause, headless))?;
        change.new = Arc::new(change.old.evolved(fit.columns, &dependencies(&change.old)?, &name)?);
        let origins = Origins {
            files: files.iter().map(|file| file.location.clone()).collect(),
            unit: if format == Format::Parquet { "row" } else { "line" }.to_owned(),
        };
        Ok(Some(CopyPlan { load: Load { origins: Some(origins), ..Load::new(change, fit.sources) }, input, files }))
    }

    async fn new_files(&mut self, copy: &CopyInto, change: &Redefinition, force: bool) -> Result<Source> {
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
        let folder = self.engine.warehouse.external_folder(location)?;
        let mut files = selection.list(&folder).await?;
        if files.is_empty() {
            return Err(error!(CopyIntoNoFiles, "There is no file to load at {}.", folder.location()).with_detail(
                "Names that start with _ or . are skipped, and so are those that a pattern does not match.",
            ));
        }
        let draft = self.draft(&change.table).await?;
        files.retain(|file| force || draft.app_version(&file.load_id()).is_none());
        Ok(Source::new(folder, reading, files))
    }

    /// The select list over the files, and then each row's file and line.
    async fn select_from_files(
        &mut self,
        items: &[SelectItem],
        source: Source,
        columns: Vec<Field>,
    ) -> Result<(Vec<Field>, Input<'static>)> {
        let metadata = computes_with(items, METADATA_COLUMN)
            || items.iter().any(|item| same_name(&item.to_string(), METADATA_COLUMN));
        let relation =
            self.file_relation(&[LENT.to_owned()], source, columns, metadata, &[Provenance::File, Provenance::Line]);
        let mut query = select_columns(&self.binder.lend(relation), &[])?;
        if let SetExpr::Select(select) = &mut *query.body {
            if !items.is_empty() {
                select.projection = items.to_vec();
            }
            select.projection.extend(
                [FILE_COLUMN, ROW_COLUMN].map(|name| SelectItem::UnnamedExpr(Expr::Identifier(Ident::new(name)))),
            );
        }
        self.query_input(&query).await.map_err(|cause| match cause.class {
            Class::MissingAggregation => {
                error!(UnsupportedAggregate, "COPY INTO loads each row as one, so it takes no aggregate.")
            }
            _ => cause,
        })
    }
}

/// Whether a select list does more with a column than pass it on under its name.
fn computes_with(items: &[SelectItem], column: &str) -> bool {
    items.iter().any(|item| match item {
        SelectItem::UnnamedExpr(Expr::Identifier(_)) => false,
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            levee_sql::mentioned_paths(expr).iter().any(|path| same_name(&path.0[0], column))
        }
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
