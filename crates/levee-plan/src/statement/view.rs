//! CREATE VIEW and CREATE FUNCTION, and comments on a view and its columns.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, RightsEdit, TableEntry, View, ViewDialect};
use levee_error::{Notice, Result, error, refuse};
use levee_schema::{Alteration, find_field};
use levee_sql::{CreateFunction, CreateView, IfExists, Lifetime, Name};

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange};
use crate::report::declared;

impl Binder<'_> {
    pub(super) fn create_view(&mut self, create: &CreateView) -> Result<Action> {
        self.define((&create.view, create.lifetime, create.if_exists), |binder| binder.new_view(create))
    }

    pub(super) fn create_function(&mut self, create: &CreateFunction) -> Result<Action> {
        self.define((&create.name.of_function(), create.lifetime, create.if_exists), |binder| {
            binder.new_function(create)
        })
    }

    /// Puts a view or a function in the catalog.
    fn define(
        &mut self,
        (written, lifetime, if_exists): (&Name, Lifetime, IfExists),
        make: impl FnOnce(&mut Self) -> Result<View>,
    ) -> Result<Action> {
        let name = self.search_path().new_table(written, lifetime)?;
        self.access_new(&name, if_exists == IfExists::Replace)?;
        let present = match (self.transaction.find(&name).cloned(), if_exists) {
            (Some(_), IfExists::Skip) => {
                self.notices.push(Notice::new(format!("{name} already exists. Skipped.")));
                return Ok(Action::Nothing);
            }
            (Some(_), IfExists::Refuse) => refuse!(TableExists, "{name} already exists."),
            (Some(table), _) if table.view().is_none() => {
                refuse!(WrongObjectType, "{name} is a table, and not a view.")
            }
            (present, _) => present,
        };
        // Other connections will read it too.
        self.schema_as_of = None;
        let kind = Kind::View(Arc::new(make(self)?));
        let temporary = |oid: &u32| self.transaction.by_oid(*oid).filter(|source| source.name.schema.is_temporary());
        if let Some(source) = self.sources.values().find_map(temporary).filter(|_| !name.schema.is_temporary()) {
            return Err(error!(TemporaryReference, "{name} would outlive {}, which it reads.", source.name)
                .with_hint("Write CREATE TEMPORARY."));
        }
        let edit = match present {
            // Otherwise whoever owns the schema could read with the rights of each view's owner.
            Some(present) if self.takes_over(&present) => {
                let own = RightsEdit::Own(present.oid, self.connection.user().to_owned());
                return Ok(Action::Rights(
                    vec![Edit::Redefine(TableEntry { kind, ..present }), Edit::Rights(own)],
                    None,
                ));
            }
            Some(present) => Edit::Redefine(TableEntry { kind, ..present }),
            None => Edit::Create(TableEntry::new(self.transaction.names().free_oid(), name, kind)),
        };
        Ok(Action::Catalog(CatalogChange::Edit(edit.into())))
    }

    /// Whether the user replaces a view that reads with rights which the user may not have.
    fn takes_over(&self, view: &TableEntry) -> bool {
        let (authority, owner) = (self.transaction.authority(), self.transaction.names().rights().owner(view.oid));
        !authority.administers()
            && !view.name.schema.is_temporary()
            && !owner.is_some_and(|owner| authority.acts_as(owner))
    }

    fn new_view(&mut self, create: &CreateView) -> Result<View> {
        self.lexical.dialect = create.dialect;
        let selected = self.query(&create.query).and_then(|relation| self.result(relation))?.1;

        if create.columns.len() > selected.len() {
            refuse!(Syntax, "The view names {} columns, and its query has {}.", create.columns.len(), selected.len());
        }
        let mut columns: Vec<_> = selected.iter().map(declared).collect();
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
        Ok(View {
            query,
            sources: self.sources.clone(),
            selected,
            columns,
            comment,
            dialect: ViewDialect::named(create.dialect.name),
            routine: None,
        })
    }
}

/// A view takes only comments.
pub(super) fn altered(entry: &TableEntry, mut view: View, alterations: &[Alteration]) -> Result<Action> {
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
    Ok(Action::Catalog(CatalogChange::Edit(
        Edit::Redefine(TableEntry { kind: Kind::View(Arc::new(view)), ..entry.clone() }).into(),
    )))
}
