//! ALTER TABLE and COMMENT ON. The rules are `levee_schema`'s; only a new constraint needs to see the rows.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use futures::TryStreamExt;
use levee_catalog::{Role, TableName};
use levee_delta::Operation;
use levee_error::{Notice, Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::StructField;
use levee_schema::{Alteration, ChangeKind, ColumnPath, Field, diff, fold};
use levee_sql::tree::Ident;
use levee_sql::{Name, Statement};
use levee_values::{Style, render};

use crate::context::{Context, Redefinition};
use crate::write::dependencies;

impl Context<'_> {
    /// Returns the command tag.
    pub(crate) async fn alter(&mut self, statement: &Statement) -> Result<String> {
        let is_comment = match statement {
            Statement::AlterTable { alterations, .. } => matches!(alterations[..], [Alteration::TableComment(_)]),
            _ => true,
        };
        let (table, alterations) = self.alterations(statement)?;
        let entry = self.transaction.find(&self.table_name(&table)?).cloned();
        if let Some(entry) = &entry
            && let Some(view) = entry.view()
        {
            self.alter_view(entry.clone(), (**view).clone(), &alterations)?;
        } else if let Some(entry) = &entry
            && let Some(files) = entry.files()
        {
            self.alter_file_table(entry.clone(), (**files).clone(), &alterations)?;
        } else if let Some((change, alterations)) =
            self.plan_alter(statement).await?.filter(|(change, _)| change.old != change.new)
        {
            self.redefine(&change).await?;
            self.check_present_rows(&change).await?;
            let changes: Vec<_> =
                diff(&change.old.columns, &change.new.columns).iter().map(ToString::to_string).collect();
            let draft = self.draft(&change.table).await?;
            draft.record_operation(match &alterations[..] {
                [only] => operation(only, &changes),
                _ => Operation::new("ALTER TABLE").with_parameter("changes", serde_json::json!(changes)),
            });
        }
        Ok(if is_comment { "COMMENT" } else { "ALTER TABLE" }.to_owned())
    }

    /// Nothing if the table does not exist and need not.
    pub(crate) async fn plan_alter(
        &mut self,
        statement: &Statement,
    ) -> Result<Option<(Redefinition, Vec<Alteration>)>> {
        let (table, mut alterations) = self.alterations(statement)?;
        if matches!(statement, Statement::AlterTable { if_exists: true, .. })
            && !self.transaction.exists(&self.table_name(&table)?)
        {
            self.notices.push(Notice::new(format!("There is no table {}. Skipped.", self.table_name(&table)?)));
            return Ok(None);
        }
        self.require(Role::Schema, &self.table_name(&table)?)?;
        let mut change = self.target(&table).await?;
        let (name, oid) = (change.table.to_string(), self.transaction.entry(&change.table)?.oid);
        for alteration in &mut alterations {
            if let Alteration::AddKey(key) = alteration {
                *key = self.resolved(key, (&change.table, oid), &change.new).await?;
            }
            change.new = Arc::new(change.new.altered(alteration, &dependencies(&change.new)?, &name, self.notices)?);
        }
        // A constraint that cannot be run must not stand in the way of dropping it.
        if !alterations.iter().all(|alteration| matches!(alteration, Alteration::DropConstraint { .. })) {
            self.validate_expressions(&change.new).await?;
        }
        Ok(Some((change, alterations)))
    }

    fn alterations(&self, statement: &Statement) -> Result<(Name, Vec<Alteration>)> {
        match statement {
            Statement::AlterTable { table, alterations, .. } => Ok((table.clone(), alterations.clone())),
            Statement::CommentOnColumn { names, comment } => self
                .split_column_name(names)
                .map(|(table, path)| (table, vec![Alteration::Comment(path, comment.clone())])),
            _ => refuse!(Internal, "Not an ALTER TABLE."),
        }
    }

    /// The longest start of `catalog.schema.table.column.field` that names a table, and the rest.
    fn split_column_name(&self, names: &[Ident]) -> Result<(Name, ColumnPath)> {
        let longest = names.len().saturating_sub(1).min(3);
        let exists = |length: &usize| {
            self.table_name(&Name::of(&names[..*length])).is_ok_and(|name| self.transaction.exists(&name))
        };
        match (1..=longest).rev().find(exists).unwrap_or(longest) {
            0 => refuse!(Syntax, "COMMENT ON COLUMN takes table.column."),
            length => Ok((
                Name::of(&names[..length]),
                ColumnPath(names[length..].iter().map(|name| name.value.clone()).collect()),
            )),
        }
    }

    async fn check_present_rows(&mut self, Redefinition { table, old, new }: &Redefinition) -> Result<()> {
        let schema = self.row_schema(new)?;
        for (name, text) in new.properties.checks().filter(|check| old.properties.checks().all(|known| known != *check))
        {
            let violated = self.plan_check(name, text, &schema).await?.is_not_true();
            if let Some(count) = self.count_rows(table, violated).await? {
                return Err(error!(NewCheckViolated, "{table} has {count} rows for which CHECK ({text}) is not true.")
                    .with_hint(format!("SELECT * FROM {table} WHERE ({text}) IS NOT TRUE")));
            }
        }
        for change in diff(&old.columns, &new.columns) {
            let brought = matches!(change.kind, ChangeKind::Nullability | ChangeKind::Add | ChangeKind::Retype);
            let Some(field) = Field::at(&new.columns, &change.path.0).filter(|_| brought) else { continue };
            for path in required_paths(field, &change.path, change.kind) {
                let column = Expr::Column(Column::from_name(fold(&path.0[0])));
                let value = path.0[1..].iter().fold(column, |parent, name| StructField::call(parent, name));
                if let Some(count) = self.count_rows(table, value.is_null()).await? {
                    return Err(error!(NewNotNullViolated, "{table} has {count} rows in which {path} is NULL.")
                        .with_hint(format!("SELECT * FROM {table} WHERE {path} IS NULL")));
                }
            }
        }
        Ok(())
    }

    /// How many rows satisfy a condition, if any do. The whole table counts as read.
    async fn count_rows(&mut self, table: &TableName, condition: Expr) -> Result<Option<String>> {
        self.draft(table).await?.reads.record_everything();
        let plan = LogicalPlanBuilder::scan("table", self.current(table).await?.into_source(), None)
            .and_then(|plan| plan.filter(condition))
            .and_then(|plan| plan.aggregate(Vec::<Expr>::new(), [count_all()]))
            .and_then(LogicalPlanBuilder::build);
        let batches: Vec<_> = self.executor.run(&plan.classified()?).await?.try_collect().await?;
        let counts =
            batches.iter().find(|batch| batch.num_rows() > 0).map(|batch| render(batch.column(0), 0, Style::Cast));
        Ok(counts.transpose()?.filter(|count| count != "0"))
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

fn operation(alteration: &Alteration, changes: &[String]) -> Operation {
    let of_columns = |name| Operation::new(name).with_parameter("changes", serde_json::json!(changes));
    match alteration {
        Alteration::Add { .. } => of_columns("ADD COLUMNS"),
        Alteration::Drop { .. } => of_columns("DROP COLUMNS"),
        Alteration::Rename(..) => of_columns("RENAME COLUMN"),
        Alteration::Replace(_) => of_columns("REPLACE COLUMNS"),
        Alteration::AddCheck { name, expression } => {
            Operation::new("ADD CONSTRAINT").with_parameter("name", name).with_parameter("expr", expression)
        }
        Alteration::AddKey(key) => Operation::new("ADD CONSTRAINT").with_parameter("name", &key.name),
        Alteration::DropConstraint { name, .. } => Operation::new("DROP CONSTRAINT").with_parameter("name", name),
        Alteration::SetProperties(pairs) => Operation::new("SET TBLPROPERTIES")
            .with_parameter("properties", pairs.iter().cloned().collect::<serde_json::Value>()),
        Alteration::TableComment(comment) => {
            Operation::new("SET TBLPROPERTIES").with_parameter("properties", serde_json::json!({"comment": comment}))
        }
        Alteration::UnsetProperties(keys) => {
            Operation::new("UNSET TBLPROPERTIES").with_parameter("properties", serde_json::json!(keys))
        }
        _ => of_columns("CHANGE COLUMN"),
    }
}
