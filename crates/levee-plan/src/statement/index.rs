//! CREATE, DROP and ALTER INDEX. An index is a part of its table's definition, so each is an ALTER TABLE.

use levee_catalog::{Need, SchemaName, TableEntry, TableName};
use levee_error::{Notice, Result, error, refuse};
use levee_schema::{Alteration, Key, no_column};
use levee_sql::{AlterTable, Lifetime, Name, stored_paths};

use crate::binder::Binder;
use crate::bound::Action;
use crate::names::full_name;

impl Binder<'_> {
    pub(super) fn create_index(&mut self, table: &Name, key: &Key, if_not_exists: bool) -> Result<Action> {
        self.access(&self.table_name(table)?, Need::Ownership)?;
        let table = self.delta_table(table)?;
        let (definition, table) = (table.draft.definition(), table.entry.name.clone());
        let index = TableName { name: key.name.clone(), ..table.clone() };
        if definition.has_constraint(&key.name)
            || self.transaction.exists(&index)
            || !self.index_owners(&index).is_empty()
        {
            return self.skip_if(if_not_exists, error!(TableExists, "{index} already exists."));
        }
        for text in key.index.iter().flat_map(|index| index.expressions()) {
            if let Some(path) = stored_paths(text)?
                .iter()
                .find(|path| levee_schema::find_field(&definition.columns, &path.0[0]).is_none())
            {
                return Err(no_column(&path.0[0], &definition.columns, &table.to_string()));
            }
        }
        self.alter_tables(vec![(table, vec![Alteration::AddKey(key.clone())])], false)
    }

    pub(super) fn drop_indexes(&mut self, indexes: &[Name], if_exists: bool, cascade: bool) -> Result<Action> {
        let mut tables: Vec<(TableName, Vec<Alteration>)> = Vec::new();
        for index in indexes {
            let Some((table, key)) = self.index(index, if_exists)? else { continue };
            if key.index.is_none() {
                return Err(error!(DependentObjects, "`{}` is the index of a constraint of {table}.", key.name)
                    .with_hint("Use ALTER TABLE … DROP CONSTRAINT."));
            }
            let alteration = Alteration::DropConstraint { name: key.name, if_exists: true };
            match tables.iter_mut().find(|(known, _)| *known == table) {
                Some((_, alterations)) => alterations.push(alteration),
                None => tables.push((table, vec![alteration])),
            }
        }
        self.alter_tables(tables, cascade)
    }

    pub(super) fn rename_index(&mut self, index: &Name, new: &Name, if_exists: bool) -> Result<Action> {
        let Some((table, key)) = self.index(index, if_exists)? else { return Ok(Action::Nothing) };
        let renamed = TableName { name: new.last().to_owned(), ..table.clone() };
        if new.0.len() > 1 {
            refuse!(WrongObjectType, "An index stays in the schema of its table.");
        } else if !self.index_owners(&renamed).is_empty() {
            refuse!(TableExists, "{renamed} already exists.");
        }
        self.alter_tables(vec![(table, vec![Alteration::RenameConstraint(key.name, renamed.name)])], false)
    }

    /// The index of a name, with its table. If there is none and it `may_be_missing`, that is a notice.
    pub(super) fn index(&mut self, index: &Name, may_be_missing: bool) -> Result<Option<(TableName, Key)>> {
        let on_path = [SchemaName::temporary().name].into_iter().chain(self.connection.search_path());
        let candidates: Vec<_> = match &index.0[..] {
            [name] => on_path.map(|schema| Name(vec![schema, name.clone()])).collect(),
            _ => vec![index.clone()],
        };
        for candidate in candidates {
            let name = self.search_path().new_table(&candidate, Lifetime::Lasting)?;
            match &self.index_owners(&name)[..] {
                [] => {}
                [TableEntry { name: table, .. }] => {
                    self.access(table, Need::Ownership)?;
                    if let Some(key) = self.participant(table)?.draft.definition().properties.key(&name.name) {
                        return Ok(Some((table.clone(), key)));
                    }
                }
                [first, second, ..] => {
                    return Err(error!(
                        AmbiguousReference,
                        "Both {} and {} have an index `{}`.", first.name, second.name, name.name
                    )
                    .with_hint("ALTER TABLE … DROP CONSTRAINT and RENAME CONSTRAINT take an index too."));
                }
            }
        }
        self.skip_if(may_be_missing, error!(UndefinedObject, "There is no index `{}`.", index.0.join(".")))
            .map(|_| None)
    }

    /// If it `may_skip`, a refusal is only a notice.
    pub(super) fn skip_if(&mut self, may_skip: bool, refusal: levee_error::Error) -> Result<Action> {
        if !may_skip {
            return Err(refusal);
        }
        self.notices.push(Notice::new(format!("{} Skipped.", refusal.message)));
        Ok(Action::Nothing)
    }

    fn alter_tables(&mut self, tables: Vec<(TableName, Vec<Alteration>)>, cascade: bool) -> Result<Action> {
        let mut writes = Vec::new();
        for (table, alterations) in tables {
            writes.extend(self.alter_delta_table(&AlterTable {
                table: full_name(&table),
                alterations,
                cascade,
                ..AlterTable::default()
            })?);
        }
        Ok(Action::Writes(writes))
    }
}
