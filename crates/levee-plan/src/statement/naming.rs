//! Statements that change only the catalog's names.

use levee_catalog::TableName;
use levee_error::{Result, error, refuse};
use levee_sql::{Level, Lifetime, Name, Naming};
use levee_txn::Participant;

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Dropped, Tag};

fn catalog_name(name: &Name) -> Result<String> {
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
                "CREATE DATABASE",
            ),
            Naming::CreateSchema { name, if_not_exists } => (
                CatalogChange::CreateSchema { name: self.search_path().schema(name)?, if_not_exists: *if_not_exists },
                "CREATE SCHEMA",
            ),
            Naming::Rename { level, table, if_exists, new } => {
                // As in Postgres, ALTER TABLE renames a view too.
                let (from, tag) = if *level == Level::View {
                    (self.of_level(table, *level)?, "ALTER VIEW")
                } else {
                    (self.table_name(table)?, "ALTER TABLE")
                };
                let to = match &new.0[..] {
                    [name] => TableName { schema: from.schema.clone(), name: name.clone() },
                    _ => self.search_path().new_table(new, Lifetime::Lasting)?,
                };
                (CatalogChange::Rename { from, to, if_exists: *if_exists }, tag)
            }
            Naming::Undrop(table) => return Ok((self.undrop(table)?, Tag::plain("UNDROP TABLE"))),
            Naming::UndropById(id) => return Ok((self.undrop_by_id(id)?, Tag::plain("UNDROP TABLE"))),
            Naming::Drop { level, names, if_exists, cascade } => {
                let object = |name| match level {
                    Level::Catalog => catalog_name(name).map(Dropped::Catalog),
                    Level::Schema => self.search_path().schema(name).map(Dropped::Schema),
                    Level::Table | Level::View => self.of_level(name, *level).map(Dropped::TableOrView),
                };
                let tag = match level {
                    Level::Catalog => "DROP DATABASE",
                    Level::Schema => "DROP SCHEMA",
                    Level::Table => "DROP TABLE",
                    Level::View => "DROP VIEW",
                };
                (
                    CatalogChange::Drop {
                        objects: names.iter().map(object).collect::<Result<_>>()?,
                        if_exists: *if_exists,
                        cascade: *cascade,
                    },
                    tag,
                )
            }
        };
        Ok((Action::Catalog(change), Tag::plain(tag)))
    }

    /// The full name of what the statement calls a table or a view. If it is there, it must be that.
    fn of_level(&self, written: &Name, level: Level) -> Result<TableName> {
        let name = self.table_name(written)?;
        match (self.transaction.find(&name).map(|entry| entry.view().is_some()), level) {
            (Some(true), Level::Table) => {
                Err(error!(WrongObjectType, "{name} is a view.").with_hint("Write VIEW for TABLE."))
            }
            (Some(false), Level::View) => {
                Err(error!(WrongObjectType, "{name} is a table.").with_hint("Write TABLE for VIEW."))
            }
            _ => Ok(name),
        }
    }

    /// Brings what the catalog has copied of a table up to date with its log.
    pub(super) fn sync_metadata(&mut self, table: &Name) -> Result<Action> {
        let Participant { entry, draft, .. } = self.delta_table(table)?;
        let edit = draft.base().and_then(|committed| entry.summary_update(&committed.definition));
        Ok(edit.map_or(Action::Nothing, |edit| Action::Catalog(CatalogChange::Edit(edit.into()))))
    }
}
