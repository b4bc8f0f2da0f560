//! ALTER TABLE and COMMENT ON. The rules are `levee_schema`'s; only a new constraint, a new column
//! with a default, or a conversion needs the rows.

use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use levee_catalog::Need;
use levee_delta::{Continuity, Operation};
use levee_error::{Error, Notice, Result, error, refuse};
use levee_query::{DeltaTable, Extra};
use levee_schema::{Alteration, ChangeKind, ColumnPath, DataType, Definition, Field, Properties, diff};
use levee_sql::tree::Ident;
use levee_sql::{AlterTable, Name, stored_paths};

use super::alter_steps::Altered;
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::function::aggregate_call;
use crate::plans::{aggregate, filter};
use crate::scope::Namespace;
use crate::typed::Typed;
use crate::writes::{Redefinition, Validation, Work, Write};

impl Binder<'_> {
    pub(super) fn alter(&mut self, alter: &AlterTable) -> Result<(Action, Tag)> {
        let AlterTable { table, if_exists, alterations, numbered, .. } = alter;
        let tag = Tag::plain(if matches!(alterations[..], [Alteration::TableComment(_)]) {
            "COMMENT"
        } else {
            "ALTER TABLE"
        });
        let name = self.table_name(table)?;
        self.access(&name, Need::Ownership)?;
        let action = match &self.transaction.find(&name).cloned() {
            None if *if_exists => {
                self.notices.push(Notice::new(format!("There is no table {name}. Skipped.")));
                return Ok((Action::Nothing, tag));
            }
            Some(entry) if entry.declared_definition().is_some() && !numbered.is_empty() => {
                refuse!(DeltaOnly, "{name} is no Delta table, and so has no serial or identity column.")
            }
            Some(entry) if let Some(view) = entry.view() => super::view::altered(entry, (**view).clone(), alterations)?,
            Some(entry) if let Some(files) = entry.files() => {
                self.alter_file_table(entry, (**files).clone(), alterations)?
            }
            _ => self
                .alter_delta_table(alter)?
                .map_or(Action::Nothing, |write| Action::Write(write.into(), Report::Nothing)),
        };
        Ok((action, tag))
    }

    /// The table is the longest start of `catalog.schema.table.column.field` that names one.
    pub(super) fn comment_on_column(&mut self, names: &[Ident], comment: Option<String>) -> Result<(Action, Tag)> {
        let longest = names.len().saturating_sub(1).min(3);
        let exists = |length: &usize| {
            self.table_name(&Name::of(&names[..*length])).is_ok_and(|name| self.transaction.exists(&name))
        };
        let (table, path) = names.split_at((1..=longest).rev().find(exists).unwrap_or(longest));
        if table.is_empty() {
            refuse!(Syntax, "COMMENT ON COLUMN takes table.column.");
        }
        let alteration = Alteration::Comment(ColumnPath(path.iter().map(|name| name.value.clone()).collect()), comment);
        let alter = AlterTable { table: Name::of(table), alterations: vec![alteration], ..AlterTable::default() };
        Ok((self.alter(&alter)?.0, Tag::plain("COMMENT")))
    }

    /// Nothing if it changes nothing.
    pub(super) fn alter_delta_table(&mut self, alter: &AlterTable) -> Result<Option<Write>> {
        let Altered { target, converted, filled, validated } = self.altered(alter)?;
        // A constraint that cannot be run must not stand in the way of dropping it.
        if !alter.alterations.iter().all(|alteration| matches!(alteration, Alteration::DropConstraint { .. })) {
            self.validate_expressions(&target.new)?;
        }
        let (rewrites, edits) = (!converted.is_empty() || !filled.is_empty(), self.edits.clone());
        let sets_definition = target.old != target.new || rewrites;
        if !sets_definition && validated.is_empty() && edits.is_empty() {
            return Ok(None);
        }
        let changes: Vec<_> = diff(&target.old.columns, &target.new.columns).iter().map(ToString::to_string).collect();
        let operation = match &alter.alterations[..] {
            [only] => operation(only, &changes, &target),
            _ => Operation::new("ALTER TABLE").with_parameter("changes", serde_json::json!(changes)),
        };
        let continuity = if converted.is_empty() { Continuity::Kept } else { Continuity::Broken };
        let work = if rewrites {
            self.conversion(&target, converted, &filled)?
        } else {
            // A CHECK that is validated is tested as if it were new.
            let mut old = (*target.old).clone();
            validated.iter().for_each(|name| drop(old.properties.0.remove(&Properties::check_key(name))));
            Work::Validate(self.validations(&Redefinition { old: old.into(), ..target.clone() })?)
        };
        self.warn_of_broken_views(&target, continuity)?;
        let write = Write::new(target, work, operation, &[]);
        Ok(Some(Write {
            sets_definition,
            continuity,
            validated_keys: validated,
            cascade: alter.cascade,
            edits,
            ..write
        }))
    }

    /// A test of the present rows for each CHECK and NOT NULL that is new, or has a new meaning.
    pub(super) fn validations(
        &mut self,
        Redefinition { table, old, new, .. }: &Redefinition,
    ) -> Result<Vec<Validation>> {
        let checks = new.checks_since(old, &stored_paths)?;
        let changes = diff(&old.columns, &new.columns);
        let brought = changes
            .iter()
            .filter(|change| matches!(change.kind, ChangeKind::Nullability | ChangeKind::Add | ChangeKind::Retype));
        let required: Vec<_> = brought
            .filter_map(|change| {
                Some(required_paths(Field::at(&new.columns, &change.path.0)?, &change.path, change.kind))
            })
            .flatten()
            .collect();
        if checks.is_empty() && required.is_empty() {
            return Ok(Vec::new());
        }
        // The commit sees to the rows that come later.
        let present = DeltaTable { definition: new.clone(), reads: None, ..self.current(table, Extra::None)? };
        let rows = self.delta_scan(&table.name, present)?;
        let (row, mut validations) = (Namespace::of(Vec::new(), rows.columns), Vec::new());
        for (name, text) in checks {
            let (violated, table, text) =
                (self.constraint(name, text, row.clone())?.is_not_true(), table.clone(), text.to_owned());
            validations.push(self.validation(&rows.plan, violated, move |count| {
                error!(NewCheckViolated, "{table} has {count} rows for which CHECK ({text}) is not true.")
                    .with_hint(format!("SELECT * FROM {table} WHERE ({text}) IS NOT TRUE"))
            })?);
        }
        for path in required {
            let (violated, table) = (self.value_at(&row, &path)?.expr.is_null(), table.clone());
            let hint = match Field::at(&old.columns, &path.0) {
                Some(_) => format!("SELECT * FROM {table} WHERE {path} IS NULL"),
                None => format!("Those are the rows that were written without {path}."),
            };
            validations.push(self.validation(&rows.plan, violated, move |count| {
                error!(NewNotNullViolated, "{table} has {count} rows in which {path} is NULL.").with_hint(&hint)
            })?);
        }
        Ok(validations)
    }

    fn validation(
        &mut self,
        rows: &LogicalPlan,
        violated: Expr,
        refusal: impl Fn(i64) -> Error + Send + Sync + 'static,
    ) -> Result<Validation> {
        let count = self.output("count", Typed::new(aggregate_call("count", vec![lit(1_i64)])?, DataType::Long));
        Ok(Validation {
            violations: aggregate(filter(rows.clone(), Some(violated)), Vec::new(), vec![count])?,
            refusal: Box::new(refusal),
        })
    }

    /// The column, or the field of a struct column, at a path that is known to be there.
    pub(super) fn value_at(&mut self, row: &Namespace, path: &ColumnPath) -> Result<Typed> {
        let column =
            row.columns.find(&path.0[0]).next().ok_or_else(|| error!(Internal, "There is no column {path}."))?;
        path.0[1..].iter().try_fold(column.value(), |parent, name| self.member(parent, name))
    }
}

/// The paths that a change makes NOT NULL. A new struct brings its own, which old rows cannot satisfy.
fn required_paths(field: &Field, path: &ColumnPath, kind: ChangeKind) -> Vec<ColumnPath> {
    let own = (kind != ChangeKind::Retype && !field.nullable).then(|| path.clone());
    let inside =
        field.data_type.parts().iter().filter(|_| kind != ChangeKind::Nullability && field.data_type.is_struct());
    own.into_iter()
        .chain(inside.flat_map(|part| required_paths(part, &path.child(&part.name), ChangeKind::Add)))
        .collect()
}

fn operation(alteration: &Alteration, changes: &[String], Redefinition { old, new, .. }: &Redefinition) -> Operation {
    let of_columns = |name| Operation::new(name).with_parameter("changes", serde_json::json!(changes));
    match alteration {
        Alteration::Add { .. } => of_columns("ADD COLUMNS"),
        Alteration::Drop { .. } => of_columns("DROP COLUMNS"),
        Alteration::Rename(..) => of_columns("RENAME COLUMN"),
        Alteration::Replace(_) => of_columns("REPLACE COLUMNS"),
        Alteration::AddCheck { name, expression } => {
            Operation::new("ADD CONSTRAINT").with_parameter("name", name).with_parameter("expr", expression)
        }
        Alteration::AddKey(key) => {
            let name = new.properties.constraint_names().find(|name| !old.has_constraint(name)).unwrap_or_default();
            Operation::new(if key.index.is_some() { "CREATE INDEX" } else { "ADD CONSTRAINT" })
                .with_parameter("name", name)
        }
        Alteration::RenameConstraint(_, name) => Operation::new("RENAME CONSTRAINT").with_parameter("name", name),
        Alteration::ValidateConstraint(name) => Operation::new("VALIDATE CONSTRAINT").with_parameter("name", name),
        Alteration::DropConstraint { name, .. } => Operation::new("DROP CONSTRAINT").with_parameter("name", name),
        Alteration::SetProperties(pairs) => Operation::new("SET TBLPROPERTIES")
            .with_parameter("properties", pairs.iter().cloned().collect::<serde_json::Value>()),
        Alteration::ClusterBy(_) => {
            let listed = |table: &Definition| {
                table.clustering_paths().iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            };
            Operation::new("CLUSTER BY")
                .with_parameter("oldClusteringColumns", listed(old))
                .with_parameter("newClusteringColumns", listed(new))
        }
        Alteration::TableComment(comment) => {
            Operation::new("SET TBLPROPERTIES").with_parameter("properties", serde_json::json!({"comment": comment}))
        }
        Alteration::UnsetProperties(keys) => {
            Operation::new("UNSET TBLPROPERTIES").with_parameter("properties", serde_json::json!(keys))
        }
        _ => of_columns("CHANGE COLUMN"),
    }
}
