//! What stands in FROM and is no plain Delta table: `read_files(…)`, a table of files, and `STREAM(t)`.

use std::ops::ControlFlow;
use std::sync::Arc;

use levee_catalog::FileTable;
use levee_error::{Result, error, refuse};
use levee_import::{Format, Purpose, ReadOptions, Selection, Source, read_as, split_pattern};
use levee_query::{FileSet, METADATA_COLUMN, Provenance};
use levee_schema::{Field, find_field, fold, same_name};
use levee_sql::Options;
use levee_sql::tree::{
    BinaryOperator, ExceptSelectItem, Expr, FunctionArg, FunctionArgExpr, Ident, Select, SelectItem, TableFactor,
    VisitMut, VisitorMut,
};
use levee_values::{Style, render};

use super::Binder;
use super::binder::Relation;
use crate::context::Context;

/// `key = value` in `WITH (…)`.
pub(crate) fn option_pair(option: &Expr) -> Result<(String, Expr)> {
    match option {
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if let Some(key) = word(left) => {
            Ok((key, (**right).clone()))
        }
        other => refuse!(Syntax, "An option is written key = value, unlike {other}."),
    }
}

/// `key => value` in a call.
pub(super) fn named_argument(argument: &FunctionArg) -> Result<(String, Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Ok((name.value.clone(), value.clone())),
        other => refuse!(Syntax, "An option is written key => value, unlike {other}."),
    }
}

fn word(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    }
}

impl Binder {
    /// Whether a relation with these columns gets one more, which is there only for statements that name it.
    pub(crate) fn adds_column(&self, name: &str, own: &[Field]) -> bool {
        self.positions.contains_key(name) && find_field(own, name).is_none()
    }

    /// Keeps such columns out of `*`.
    pub(super) fn hide_from_wildcards(&self, tree: &mut impl VisitMut) {
        struct Hider<'a>(&'a Binder);

        impl VisitorMut for Hider<'_> {
            type Break = ();

            fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
                let factors = select
                    .from
                    .iter()
                    .flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
                for factor in factors {
                    let TableFactor::Table { name, alias, .. } = factor else { continue };
                    let key: Vec<_> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect();
                    let known_as = alias.as_ref().map(|alias| &alias.name.value).or(key.last());
                    for column in self.0.unstarred.get(&key).into_iter().flatten() {
                        select.projection.iter_mut().for_each(|item| except(item, known_as, column));
                    }
                }
                ControlFlow::Continue(())
            }
        }

        if !self.unstarred.is_empty() {
            let _ = tree.visit(&mut Hider(self));
        }
    }
}

fn except(item: &mut SelectItem, table: Option<&String>, column: &str) {
    use levee_sql::tree::SelectItemQualifiedWildcardKind::ObjectName;
    let options = match item {
        SelectItem::Wildcard(options) => options,
        SelectItem::QualifiedWildcard(ObjectName(name), options)
            if name.0.last().and_then(|last| Some(&last.as_ident()?.value)) == table =>
        {
            options
        }
        _ => return,
    };
    match &mut options.opt_except {
        Some(listed) => listed.additional_elements.push(Ident::new(column)),
        none => *none = Some(ExceptSelectItem { first_element: Ident::new(column), additional_elements: Vec::new() }),
    }
}

impl Context<'_> {
    /// Options with their values as text. One whose parameter is not bound yet is left out.
    pub(super) async fn option_texts(&mut self, written: &[(String, Expr)]) -> Result<Options> {
        let mut options = Options::new();
        for (key, value) in written {
            let text = match word(value) {
                Some(text) => text,
                None => match self.constant(value).await? {
                    value if value.logical_null_count() == 0 => render(&value, 0, Style::Cast)?,
                    _ if self.binder.parameter_types().is_empty() => refuse!(IllegalOption, "`{key}` cannot be NULL."),
                    _ => continue,
                },
            };
            options.push((key.clone(), text));
        }
        Ok(options)
    }

    /// The options start with `path`.
    pub(super) async fn read_files(&mut self, key: &[String], written: &[(String, Expr)]) -> Result<Relation> {
        let mut options = self.option_texts(written).await?;
        if options.len() < written.len() {
            refuse!(Unsupported, "read_files takes no parameter, since its columns must be known beforehand.");
        }
        let mut take = |key| options.iter().position(|(given, _)| same_name(given, key)).map(|at| options.remove(at).1);
        let (path, format, schema) = (take("path").unwrap_or_default(), take("format"), take("schema"));
        let (location, pattern) = split_pattern(&path);
        let folder = self.engine.warehouse.external_folder(location)?;
        let files =
            pattern.map_or(Selection::All, |pattern| Selection::Pattern(pattern.to_owned())).list(&folder).await?;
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
            None => Some(read_as(&source.columns().await?, &[], format))
                .filter(|found| !found.is_empty())
                .ok_or_else(none)?,
        };
        Ok(self.file_relation(key, source, columns, self.binder.positions.contains_key(METADATA_COLUMN), &[]))
    }

    /// The files that a table has at this moment.
    pub(crate) async fn files_of(&self, table: &FileTable) -> Result<Source> {
        let (folder, reading) = (self.engine.warehouse.external_folder(&table.url)?, self.reading_of(table)?);
        let files = Selection::All.list(&folder).await?;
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

    /// Files as the relation `key`. `_metadata` and then the `extra` columns follow their own, outside `*`.
    pub(crate) fn file_relation(
        &mut self,
        key: &[String],
        source: Source,
        columns: Vec<Field>,
        metadata: bool,
        extra: &[Provenance],
    ) -> Relation {
        let metadata = (metadata && find_field(&columns, METADATA_COLUMN).is_none()).then_some(Provenance::Metadata);
        let provenance: Vec<_> = metadata.into_iter().chain(extra.iter().copied()).collect();
        self.binder.unstarred.insert(key.to_vec(), provenance.iter().map(|extra| fold(&extra.field().name)).collect());
        FileSet { source: Arc::new(source), columns, provenance, interrupt: self.executor.interrupt.clone() }
            .into_source()
    }
}
