//! INSERT: pairing a query with a table, and saying which old rows make way.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use levee_catalog::Need;
use levee_delta::{Continuity, Operation};
use levee_error::{Class, Notice, Result, error, refuse};
use levee_query::{Planned, Pruner, Source};
use levee_schema::{
    ColumnPath, Definition, Field, Matching, OptionList, Privilege, Shape, alias_in_use, find_by_any_name, find_field,
    fit_insert, fold, same_name,
};
use levee_sql::Insert;
use levee_sql::tree::Expr as Sql;
use levee_values::{cast, empty_as_null, enforce_limits};

use super::options::WriteOptions;
use super::place::Places;
use super::rules::one_row_with_aliases;
use super::sequence::check_generated;
use super::target::dependencies;
use super::values::{bare_values, is_default};
use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::rows::{Check, Origins, Supply};
use crate::scope::{Clause, Namespace};
use crate::typed::ColumnId;
use crate::writes::{Count, Input, Load, Redefinition, Replaced, Work, Write};

/// What the history calls the rows that a load adds.
pub(super) const OUTPUT_ROWS: &[(&str, Count)] = &[("numOutputRows", Count::Inserted)];

const UPSERTED_ROWS: &[(&str, Count)] = &[("numOutputRows", Count::Inserted), ("numUpdatedRows", Count::Updated)];

/// A column and its value in `PARTITION (p = v, …)`.
pub(super) type Preset = (Field, ScalarValue);

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &Insert) -> Result<Action> {
        let options = WriteOptions::of(insert, self.connection)?;
        let replaces = insert.overwrite || insert.replace_where.is_some();
        let (table, shape) = (&insert.table, insert.shape.as_ref());
        let updates = insert.on_conflict.as_ref().is_some_and(|on_conflict| !on_conflict.assignments.is_empty());
        let more = [replaces.then_some(Privilege::Delete), updates.then_some(Privilege::Update)];
        self.access_each(
            table,
            &[Privilege::Insert].into_iter().chain(more.into_iter().flatten()).collect::<Vec<_>>(),
        )?;
        if let Some(action) = self.insert_into_files(insert)? {
            return Ok(action);
        }
        let mut target = match (replaces, updates) {
            (true, _) => self.target(table, shape),
            (false, true) => self.change_target(table, shape),
            (false, false) => self.append_target(table, shape),
        }?;
        if let Some(done) = self.done_before(&target, &options)? {
            return Ok(Action::Write(done.into(), Report::Nothing));
        }
        let presets = self.presets(insert, &target)?;
        if replaces && target.old.properties.append_only() {
            refuse!(AppendOnly, "The table is append-only (delta.appendOnly), so its rows cannot be replaced.");
        }
        let mut load = self.inserted_rows(insert, &mut target, &presets, &options)?;
        let mut operation =
            Operation::new("WRITE").with_parameter("mode", if replaces { "Overwrite" } else { "Append" });
        operation.note.clone_from(&options.note);
        let replaced = match &insert.replace_where {
            Some(predicate) => {
                load.rules.checks.push(self.replace_where_check(&target, predicate)?);
                operation = operation.with_parameter("predicate", predicate);
                Replaced::Where(self.delete_where(&target, Some(predicate))?.into())
            }
            None if !insert.overwrite => Replaced::Nothing,
            None if options.dynamic && presets.len() < target.old.partition_columns.len() => Replaced::Written,
            None if presets.is_empty() => Replaced::Everything,
            None => Replaced::Partitions(self.partitions_with(&target, &presets)?),
        };
        let continuity = if options.overwrite_schema { Continuity::Broken } else { Continuity::Kept };
        let on_conflict =
            insert.on_conflict.as_ref().map(|written| self.on_conflict(&target, insert.alias.as_deref(), written));
        let write =
            Write::new(target, Work::Load(load.into()), operation, if updates { UPSERTED_ROWS } else { OUTPUT_ROWS });
        let write = Write {
            replaced,
            continuity,
            on_conflict: on_conflict.transpose()?.map(Box::new),
            app_versions: self.stream_positions().into_iter().chain(options.application).collect(),
            ..write
        };
        Ok(Action::Write(
            self.with_quarantine(write, OptionList::among_others(&insert.options))?.into(),
            Report::Nothing,
        ))
    }

    /// A write that does nothing, if the table has seen this `txnVersion` or a later one.
    fn done_before(&mut self, target: &Redefinition, options: &WriteOptions) -> Result<Option<Write>> {
        let Some((id, version)) = options.application.as_ref().filter(|_| !self.is_dry) else { return Ok(None) };
        let Some(last) = self.participant(&target.table)?.draft.app_version(id).filter(|last| last >= version) else {
            return Ok(None);
        };
        self.notices.push(Notice::new(format!("'{id}' has written its version {last} to {}. Skipped.", target.table)));
        Ok(Some(Write::new(target.clone(), Work::Validate(Vec::new()), Operation::new("WRITE"), &[])))
    }

    /// A new row must be one that the same statement would replace the next time.
    fn replace_where_check(&mut self, target: &Redefinition, predicate: &Sql) -> Result<Check> {
        let row = one_row_with_aliases(&target.new);
        let (columns, computed) = self.old_columns(&row.columns.list, &target.new, target.seen())?;
        let seen = vec![Namespace::of(Vec::new(), columns)];
        let test = self.in_scope(seen, Clause::repeatable("REPLACE WHERE"), |binder| binder.condition(predicate))?;
        let test = test.transform_up(|part| {
            let output = computed.iter().find(|output| part.try_as_col() == Some(&output.id));
            Ok(output.map_or(Transformed::no(part), |output| Transformed::yes(output.value.clone())))
        });
        self.check(&target.new, None, predicate.to_string(), test.classified()?.data)
    }

    /// The statement's rows, fitted to the table. Under evolution the table is fitted to them.
    pub(super) fn inserted_rows(
        &mut self,
        insert: &Insert,
        target: &mut Redefinition,
        presets: &[Preset],
        options: &WriteOptions,
    ) -> Result<Load> {
        let (table, name) = (target.seen_before().clone(), target.table.to_string());
        let targets =
            if options.overwrite_schema { Vec::new() } else { known_targets(&insert.matching, &table, presets) };
        let mut origins = None;
        let (source, mut columns) = match insert.query.as_deref().map(|query| (query, bare_values(query))) {
            Some((query, None)) => {
                let relation = self.query(query)?;
                let (plan, columns) = self.stored_result(relation, &targets)?;
                (Source::Query(plan.into()), columns)
            }
            values => {
                let rows = values
                    .and_then(|(_, values)| values)
                    .map_or(vec![&[][..]], |values| values.rows.iter().map(|row| &row[..]).collect());
                let (rows, columns) = self.inserted_values(&rows, &targets, options.has_quarantine)?;
                origins = (rows.num_columns() > columns.len()).then_some(Origins::Values);
                (Source::Batch(rows), columns)
            }
        };
        if options.overwrite_schema {
            target.require_present()?;
            if matches!(insert.matching, Matching::Columns(_)) || !insert.partition.is_empty() {
                refuse!(
                    Unsupported,
                    "overwriteSchema takes its columns from the query, so no column list or PARTITION."
                );
            }
            // It may leave the schema as it is, and then the role write is enough.
            if self.transaction.authority().is_restricted() {
                self.access(&target.table, Need::Ownership)?;
            }
            let partitions = options.partition_by.clone().unwrap_or_default();
            let new = table.overwritten(&columns, partitions, &dependencies(&table)?, &name)?;
            self.redefine(target, new, Need::Ownership)?;
            self.validate_expressions(&target.new)?;
            return self.load_as_it_comes(target, source);
        }
        check_partitioning(options.partition_by.as_deref(), &table, &name)?;
        let (width, pads) = (columns.len(), self.lexical.dialect.pads_inserts);
        let matching = &match &insert.matching {
            _ if insert.query.is_none() => Matching::Name,
            Matching::Position if pads && width < targets.len() => {
                Matching::Columns(targets[..width].iter().map(|target| target.name.clone()).collect())
            }
            written => written.clone(),
        };
        columns.extend(presets.iter().map(|(column, _)| column.clone()));
        let is_delta = self.transaction.find(&target.table).is_none_or(|entry| entry.files().is_none());
        let fit =
            fit_insert(&table, &name, &columns, presets.len(), matching, options.evolution).map_err(|refusal| {
                if refusal.class == Class::MetadataMismatch && is_delta {
                    refusal.with_hint(way_out(insert, &table, &name))
                } else if pads {
                    refusal.reclassify(Class::InsertColumnMissing, Class::NotNullViolated)
                } else {
                    refusal
                }
            })?;
        let values = insert.query.as_deref().and_then(bare_values);
        let says_default = |input: usize| {
            values.is_some_and(|values| values.rows.iter().all(|row| row.get(input).is_some_and(is_default)))
        };
        check_generated(&fit, |input| insert.overrides_identity || says_default(input))?;
        self.notices.extend(fit.warnings);
        self.note_alias(match matching {
            Matching::Columns(listed) => {
                listed.iter().find_map(|name| Field::real_path(&table.columns, &ColumnPath::of(name)).1)
            }
            Matching::Name => alias_in_use(&fit.columns, &columns, &fit.sources),
            Matching::Position => None,
        });
        self.evolve(target, fit.columns)?;
        let mut load = Load { origins, ..self.load(target, Input::Source(source), fit.sources)? };
        for assignment in &mut load.assignments {
            if let (Supply::Input(input), Some(values)) = (&assignment.supply, values)
                && let Some(generated) = load.rules.generated.iter_mut().find(|own| assignment.path == [own.position])
            {
                let says_default = |row: &usize| values.rows[*row].get(*input).is_some_and(is_default);
                generated.default_rows = (0..values.rows.len()).filter(says_default).collect();
            }
            if let Supply::Input(position) = assignment.supply
                && let Some(preset) = position.checked_sub(width)
            {
                let value = lit(presets[preset].1.clone());
                assignment.supply = Supply::Expression(self.executor.compile(value, &DFSchema::empty())?);
            }
        }
        Ok(load)
    }

    /// `sources` says for each column that the statement sees which of the input's fills it. Any other gets its
    /// default.
    pub(super) fn load(
        &mut self,
        target: &Redefinition,
        input: Input,
        sources: Vec<levee_schema::Source>,
    ) -> Result<Load> {
        let places = Places::of(target);
        let assignment = |(position, source): (usize, levee_schema::Source)| {
            source.map(|(input, shape)| self.placed(&places, &[position], Supply::Input(input), shape))
        };
        let mut assignments = sources.into_iter().enumerate().filter_map(assignment).collect();
        self.fill_the_rest(&places, &mut assignments)?;
        Ok(Load {
            input,
            assignments,
            rules: self.row_rules(&places.stored)?,
            origins: None,
            readings: Vec::new(),
            quarantine: None,
        })
    }

    /// For rows whose columns are the table's.
    pub(super) fn load_as_it_comes(&mut self, target: &Redefinition, source: Source) -> Result<Load> {
        let sources = (0..target.new.columns.len()).map(|position| Some((position, Shape::Cast))).collect();
        self.load(target, Input::Source(source), sources)
    }

    pub(super) fn presets(&mut self, insert: &Insert, target: &Redefinition) -> Result<Vec<Preset>> {
        let mut presets = Vec::new();
        for (name, value) in &insert.partition {
            let table = target.seen_before();
            let column = find_by_any_name(&table.columns, name).map(|position| &table.columns[position]);
            let Some(column) = column.filter(|column| table.is_partition_column(&column.name)) else {
                refuse!(NonPartitionColumn, "`{name}` is not a partition column of {}.", target.table)
            };
            self.note_alias(column.alias_use(name));
            let Some(value) = value else { continue };
            let value = self.in_scope(Vec::new(), Clause::per_row("PARTITION"), |binder| binder.expression(value))?;
            let value = self.stored(value, Some(&column.data_type))?;
            presets.push((Field::new(&column.name, value.data_type.clone()), self.evaluate(value)?));
        }
        Ok(presets)
    }

    /// Selects the partitions that have these values, as their columns would store them.
    fn partitions_with(&self, target: &Redefinition, presets: &[Preset]) -> Result<Arc<Pruner>> {
        let (seen, table) = (&target.seen().columns, &target.new);
        let has_value = |(Field { name, .. }, value): &Preset| {
            let missing = || error!(Internal, "No column {name}.");
            let seen = &seen[find_field(seen, name).ok_or_else(missing)?];
            let column = table.columns.iter().find(|column| column.is_same_column(seen)).ok_or_else(missing)?;
            let value = cast(&value.to_array().classified()?, &self.arrow(&seen.data_type))?;
            let value = empty_as_null(cast(&value, &self.arrow(&column.data_type))?, column)?;
            let value = enforce_limits(&value, &Field { nullable: true, ..column.clone() }, &ColumnPath::of(name))?;
            let value = lit(ScalarValue::try_from_array(&value, 0).classified()?);
            Ok(binary_expr(
                Expr::Column(ColumnId::new_unqualified(fold(&column.name))),
                Operator::IsNotDistinctFrom,
                value,
            ))
        };
        let pruner = Pruner::new(self.executor, table, &presets.iter().map(has_value).collect::<Result<Vec<_>>>()?);
        Some(Arc::new(pruner))
            .filter(|pruner| pruner.is_exact())
            .ok_or_else(|| error!(Internal, "The partitions to replace could not be worked out."))
    }
}

/// The columns that the query's first ones go to, as far as that is known before the query is bound.
fn known_targets<'t>(matching: &Matching, table: &'t Definition, presets: &[Preset]) -> Vec<&'t Field> {
    match matching {
        Matching::Position => table
            .columns
            .iter()
            .filter(|column| presets.iter().all(|(preset, _)| !same_name(&preset.name, &column.name)))
            .collect(),
        Matching::Columns(listed) => {
            listed.iter().map_while(|name| table.columns.get(find_by_any_name(&table.columns, name)?)).collect()
        }
        Matching::Name => Vec::new(),
    }
}

fn check_partitioning(wanted: Option<&[String]>, table: &Definition, name: &str) -> Result<()> {
    let present = &table.partition_columns;
    match wanted {
        Some(wanted) if wanted.len() != present.len() || !wanted.iter().zip(present).all(|(a, b)| same_name(a, b)) => {
            Err(error!(
                MetadataMismatch,
                "{name} is partitioned by ({}), not by ({}).",
                present.join(", "),
                wanted.join(", ")
            )
            .with_hint("To change the partitioning, use INSERT OVERWRITE with overwriteSchema = true."))
        }
        _ => Ok(()),
    }
}

/// The hint for an INSERT that brings more than its table has.
fn way_out(insert: &Insert, definition: &Definition, table: &str) -> String {
    if definition.properties.forbids_evolution() {
        return format!("The schema of {table} changes only by ALTER TABLE (levee.schemaEvolution is off).");
    }
    let verb = if insert.overwrite { "OVERWRITE" } else { "INTO" };
    format!("To change the table to fit, begin the statement with INSERT WITH SCHEMA EVOLUTION {verb} {table}.")
}
