//! CREATE VIEW, and comments on a view and its columns.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, TableEntry, View};
use levee_error::{Notice, Result, error, refuse};
use levee_schema::{Alteration, Field, find_field};
use levee_sql::{CreateView, IfExists};

use crate::context::Context;

impl Context<'_> {
    pub(crate) async fn create_view(&mut self, create: &CreateView) -> Result<()> {
        let name = self.new_name(&create.view, create.lifetime)?;
        let present = match (self.transaction.find(&name).cloned(), create.if_exists) {
            (Some(_), IfExists::Skip) => {
                self.notices.push(Notice::new(format!("{name} already exists. Skipped.")));
                return Ok(());
            }
            (Some(_), IfExists::Refuse) => refuse!(TableExists, "{name} already exists."),
            (Some(table), _) if table.view().is_none() => {
                refuse!(WrongObjectType, "{name} is a table, and not a view.")
            }
            (present, _) => present,
        };
        let kind = Kind::View(Arc::new(self.plan_view(create).await?));
        let temporary = |oid: &u32| self.transaction.by_oid(*oid).filter(|source| source.name.schema.is_temporary());
        if let Some(source) = self.binder.sources.values().find_map(temporary).filter(|_| !name.schema.is_temporary()) {
            return Err(error!(TemporaryReference, "{name} would outlive {}, which it reads.", source.name)
                .with_hint("Write CREATE TEMPORARY VIEW."));
        }
        let edit = match present {
            Some(present) => Edit::Redefine(TableEntry { kind, ..present }),
            None => Edit::Create(TableEntry::new(self.transaction.names().free_oid(), name, kind)),
        };
        self.transaction.edit(edit)
    }

    async fn plan_view(&mut self, create: &CreateView) -> Result<View> {
        let selected = self.plan_query(&create.query).await?.result_columns();

        if create.columns.len() > selected.len() {
            refuse!(Syntax, "The view names {} columns, and its query has {}.", create.columns.len(), selected.len());
        }
        let mut columns: Vec<_> =
            selected.iter().map(|column| Field::new(&column.name, column.data_type.clone())).collect();
        for (column, (name, comment)) in columns.iter_mut().zip(&create.columns) {
            column.name.clone_from(name);
            column.set_comment(comment.as_deref());
        }
        if let Some(at) = (1..columns.len()).find(|at| find_field(&columns[..*at], &columns[*at].name).is_some()) {
            return Err(error!(ColumnExists, "The view would have two columns named `{}`.", columns[at].name)
                .with_hint("Give one of them an alias."));
        }
        let selected = selected.into_iter().map(|column| column.name).collect();
        let (query, comment) = (create.text.clone(), create.comment.clone());
        Ok(View { query, sources: self.binder.sources.clone(), selected, columns, comment })
    }

    pub(super) fn alter_view(&mut self, entry: TableEntry, mut view: View, alterations: &[Alteration]) -> Result<()> {
        for alteration in alterations {
            match alteration {
                Alteration::TableComment(comment) => view.comment.clone_from(comment),
                Alteration::Comment(path, comment) if path.0.len() == 1 => {
                    let missing = || levee_schema::no_column(path.name(), &view.columns, &entry.name.to_string());
                    let index = find_field(&view.columns, path.name()).ok_or_else(missing)?;
                    view.columns[index].set_comment(comment.as_deref());
                }
                _ => refuse!(WrongObjectType, "{} is a view; CREATE OR REPLACE VIEW changes it.", entry.name),
            }
        }
        self.transaction.edit(Edit::Redefine(TableEntry { kind: Kind::View(Arc::new(view)), ..entry }))
    }
}
