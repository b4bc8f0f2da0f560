//! Statements that change only the catalog's names.

use levee_catalog::{Kind, Need, TableName};
use levee_error::{Result, error, refuse};
use levee_schema::Alteration;
use levee_sql::{Level, Lifetime, Name, Naming};
use levee_txn::Participant;

use super::view::altered;
use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Dropped, Tag};

pub(super) fn catalog_name(name: &Name) -> Result<String> {
    match &name.0[..] {
        [catalog] => Ok(catalog.clone()),
        parts => refuse!(Syntax, "A catalog's name has one part, unlike `{}`.", parts.join(".")),
    }
}

impl Binder<'_> {
    pub(super) fn naming(&mut self, naming: &Naming) -> Result<(Action, Tag)> {
        let (change, tag) = match naming {
            Naming::CreateCatalog { name, if_not_exists } => (
                CatalogChange::CreateCatalog { name: catalog_name(name)?, if_not_exists: *if_not_exists },
                "CREATE DATABASE".to_owned(),
            ),
            Naming::CreateSchema { name, if_not_exists } => (
                CatalogChange::CreateSchema { name: self.search_path().schema(name)?, if_not_exists: *if_not_exists },
                "CREATE SCHEMA".to_owned(),
            ),
            Naming::Rename { level: Level::Index, table, if_exists, new } => {
                return Ok((self.rename_index(table, new, *if_exists)?, Tag::plain("ALTER INDEX")));
            }
            Naming::Rename { level: Level::Function, .. } => {
                refuse!(Unsupported, "A function cannot be renamed; create it again under the new name.")
            }
            Naming::Rename { level, table, if_exists, new } => {
                // As in Postgres, ALTER TABLE renames a view or a sequence too.
                let from = if *level == Level::Table { self.table_name(table)? } else { self.of_level(table, *level)? };
                let to = match &new.0[..] {
                    [name] => TableName { schema: from.schema.clone(), name: name.clone() },
                    _ => self.search_path().new_table(new, Lifetime::Lasting)?,
                };
                (CatalogChange::Rename { from, to, if_exists: *if_exists }, format!("ALTER {}", level.keyword()))
            }
            Naming::CommentOnFunction { function: (name, parameters), comment } => {
                let name = self.function_taking(name, parameters.as_deref())?;
                let entry = self.transaction.entry(&name)?.clone();
                self.access(&name, Need::Ownership)?;
                let view = entry.view().ok_or_else(|| error!(WrongObjectType, "{name} is no function."))?;
                let action = altered(&entry, (**view).clone(), &[Alteration::TableComment(comment.clone())])?;
                return Ok((action, Tag::plain("COMMENT")));
            }
            Naming::Owner { level, name, parameters, if_exists, user } => {
                return Ok((
                    self.give_owner((*level, name, parameters.as_deref()), *if_exists, user)?,
                    Tag::Plain(format!("ALTER {}", level.keyword())),
                ));
            }
            Naming::Drop { level: Level::Index, names, if_exists, cascade } => {
                return Ok((self.drop_indexes(names, *if_exists, *cascade)?, Tag::plain("DROP INDEX")));
            }
            Naming::Undrop(table) => return Ok((self.undrop(table)?, Tag::plain("UNDROP TABLE"))),
            Naming::UndropById(id) => return Ok((self.undrop_by_id(id)?, Tag::plain("UNDROP TABLE"))),
            Naming::DropFunctions { functions, if_exists, cascade } => {
                let mut objects = Vec::new();
                for (name, parameters) in functions {
                    match self.function_taking(name, parameters.as_deref()) {
                        Ok(name) => objects.push(Dropped::Relation(name)),
                        Err(missing) => drop(self.skip_if(*if_exists, missing)?),
                    }
                }
                (CatalogChange::Drop { objects, if_exists: *if_exists, cascade: *cascade }, "DROP FUNCTION".to_owned())
            }
            Naming::Drop { level, names, if_exists, cascade } => {
                let object = |name| match level {
                    Level::Catalog => catalog_name(name).map(Dropped::Catalog),
                    Level::Schema => self.search_path().schema(name).map(Dropped::Schema),
                    _ => self.of_level(name, *level).map(Dropped::Relation),
                };
                (
                    CatalogChange::Drop {
                        objects: names.iter().map(object).collect::<Result<_>>()?,
                        if_exists: *if_exists,
                        cascade: *cascade,
                    },
                    format!("DROP {}", level.keyword()),
                )
            }
        };
        Ok((Action::Catalog(change), Tag::Plain(tag)))
    }

    /// The full name of what the statement calls a table, a view or a sequence. If it is there, it must be that.
    pub(super) fn of_level(&self, written: &Name, level: Level) -> Result<TableName> {
        let name = self.table_name(written)?;
        let actual = match self.transaction.find(&name).map(|entry| &entry.kind) {
            None => level,
            Some(Kind::View(_)) => Level::View,
            Some(Kind::Sequence(_)) => Level::Sequence,
            Some(_) => Level::Table,
        };
        if actual != level {
            return Err(error!(WrongObjectType, "{name} is a {}.", actual.keyword().to_lowercase())
                .with_hint(format!("Write {} for {}.", actual.keyword(), level.keyword())));
        }
        Ok(name)
    }

    /// Brings what the catalog has copied of a table up to date with its log.
    pub(super) fn sync_metadata(&mut self, table: &Name) -> Result<Action> {
        let Participant { entry, draft, .. } = self.delta_table(table)?;
        let edit = draft.base().and_then(|committed| entry.summary_update(&committed.definition));
        Ok(edit.map_or(Action::Nothing, |edit| Action::Catalog(CatalogChange::Edit(edit.into()))))
    }
}
