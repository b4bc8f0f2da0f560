//! From the actions of an ALTER TABLE to the alterations that they come to.
//!
//! Most are one. `ADD COLUMN a INT DEFAULT 1 NOT NULL` is three, and has the old rows filled. Where the dialect alters
//! freely, a CHECK follows its column, and a new type that old files cannot be read under becomes a conversion.

use std::sync::Arc;

use levee_catalog::TableEntry;
use levee_error::{Class, Notice, Result};
use levee_schema::{
    Alteration, ColumnPath, DataType, Definition, Field, NewColumn, Properties, casts_on_assignment, find_by_any_name,
    same_name,
};
use levee_sql::tree::{Expr as Sql, Ident};
use levee_sql::{
    AlterTable, Counting, Dialect, SPARKS, SequenceOptions, parse_stored, stored_paths, with_column_renamed,
};

use super::convert::fields_along;
use super::target::dependencies;
use crate::binder::Binder;
use crate::writes::Redefinition;

/// What the actions so far have come to.
pub(super) struct Altered {
    pub target: Redefinition,
    /// The fields that lead to each place that is converted, and the expression for it.
    pub converted: Vec<(Vec<Field>, Sql)>,
    /// The new columns that the old rows get a value in, each with the default that it was added with.
    pub filled: Vec<Field>,
    /// The names after VALIDATE CONSTRAINT.
    pub validated: Vec<String>,
}

impl Altered {
    fn column(&self, name: &str) -> Option<&Field> {
        find_by_any_name(&self.target.new.columns, name).map(|position| &self.target.new.columns[position])
    }

    /// The path under the names that its fields really have.
    fn real(&self, path: &ColumnPath) -> ColumnPath {
        Field::real_path(&self.target.new.columns, path).0
    }
}

fn mentions(text: &str, path: &ColumnPath) -> bool {
    stored_paths(text).is_ok_and(|paths| paths.iter().any(|mentioned| mentioned.overlaps(path)))
}

impl Binder<'_> {
    pub(super) fn altered(&mut self, alter: &AlterTable) -> Result<Altered> {
        let target = self.target(&alter.table, None)?;
        target.require_present()?;
        let entry = self.transaction.entry(&target.table)?.clone();
        let mut state = Altered { target, converted: Vec::new(), filled: Vec::new(), validated: Vec::new() };
        let (mut conversions, mut numbered) = (alter.conversions.iter(), alter.numbered.clone());
        for alteration in &alter.alterations {
            match alteration {
                Alteration::Add { columns, if_not_exists } => {
                    self.add_columns(&mut state, (columns, *if_not_exists), &entry, &mut numbered)?
                }
                Alteration::Drop { paths, .. } => {
                    paths.iter().for_each(|path| self.drop_readers(&mut state, path));
                    self.alter_once(&mut state, alteration)?;
                }
                Alteration::Rename(path, name) if path.0.len() == 1 => self.rename_column(&mut state, path, name)?,
                Alteration::Retype(path, to) if self.lexical.dialect.alters_freely => {
                    self.retype_freely(&mut state, path, to)?
                }
                Alteration::Convert(path, to) if let Some(value) = conversions.next() => {
                    self.convert_column(&mut state, path, to, value.clone())?
                }
                Alteration::AddKey(key) => {
                    let key = self.resolved_key(key, &entry, &state.target.new)?;
                    self.alter_once(&mut state, &Alteration::AddKey(key))?;
                }
                _ => self.alter_once(&mut state, alteration)?,
            }
            if let Alteration::ValidateConstraint(name) = alteration {
                state.validated.push(name.clone());
            }
        }
        for (column, counting) in numbered.into_iter().chain(retyped_identities(&state.target)) {
            state.target.new =
                self.with_numbering((&entry.name, entry.oid), &state.target.new, &column, &counting)?.into();
        }
        Ok(state)
    }

    fn alter_once(&mut self, Altered { target, .. }: &mut Altered, alteration: &Alteration) -> Result<()> {
        // The CHECKs that read a column are tested again after it has another type.
        let is_free = self.lexical.dialect.alters_freely && matches!(alteration, Alteration::Retype(..));
        let mut needed = dependencies(&target.new)?;
        needed.retain(|needed| !is_free || needed.is_of_column());
        let altered = target.new.altered(alteration, &needed, &target.table.to_string(), self.notices)?;
        let altered = self.note_sequences(&target.table, altered)?;
        target.new = Arc::new(self.respelled(altered, &target.new)?);
        Ok(())
    }

    /// This takes what `numbered` says of the new columns out of that.
    fn add_columns(
        &mut self,
        state: &mut Altered,
        (written, if_not_exists): (&[NewColumn], bool),
        table: &TableEntry,
        numbered: &mut Vec<(String, Counting)>,
    ) -> Result<()> {
        let (mut columns, mut declared) = (written.to_vec(), Vec::new());
        for NewColumn { field, .. } in columns.iter_mut().filter(|column| column.parent.0.is_empty()) {
            let counting = numbered
                .iter()
                .position(|(name, counting)| *name == field.name && matches!(counting, Counting::Add(..)));
            let counting = counting.map(|position| numbered.remove(position).1);
            declared.extend(state.column(&field.name).is_none().then(|| (field.clone(), counting.clone())));
            field.nullable |= field.has_default() || counting.is_some() || self.lexical.dialect.alters_freely;
            field.set_default(None);
        }
        self.alter_once(state, &Alteration::Add { columns, if_not_exists })?;
        for (field, counting) in declared {
            let path = ColumnPath::of(&field.name);
            let default = field.default().map(|default| Alteration::Default(path.clone(), Some(default.to_owned())));
            let required = (!field.nullable).then_some(Alteration::SetNotNull(path));
            default.into_iter().chain(required).try_for_each(|alteration| self.alter_once(state, &alteration))?;
            if let Some(counting) = counting {
                state.target.new =
                    self.with_numbering((&table.name, table.oid), &state.target.new, &field.name, &counting)?.into();
            }
            let has_value =
                |column: &&Field| column.has_default() && !column.default().is_some_and(|text| same_name(text, "NULL"));
            state.filled.extend(state.column(&field.name).filter(has_value).cloned());
        }
        Ok(())
    }

    /// Drops the indexes whose expressions read a path, and where the dialect alters freely the CHECKs too.
    fn drop_readers(&mut self, state: &mut Altered, path: &ColumnPath) {
        let properties = &mut Arc::make_mut(&mut state.target.new).properties;
        let reads = |key: &levee_schema::Key| {
            key.index.iter().flat_map(|index| index.expressions()).any(|text| mentions(text, path))
        };
        for key in properties.keys().filter(reads).collect::<Vec<_>>() {
            properties.remove_key(&key.name);
        }
        for name in self.readers(properties, path).into_iter().map(|(name, _)| name) {
            self.notices.push(Notice::new(format!("The constraint `{name}` is dropped too.")));
            properties.0.remove(&Properties::check_key(&name));
        }
    }

    /// The name and text of each CHECK that goes along with a path.
    fn readers(&self, properties: &Properties, path: &ColumnPath) -> Vec<(String, String)> {
        let readers =
            properties.checks().filter(|(_, text)| self.lexical.dialect.alters_freely && mentions(text, path));
        readers.map(|(name, text)| (name.to_owned(), text.to_owned())).collect()
    }

    fn rename_column(&mut self, state: &mut Altered, path: &ColumnPath, name: &str) -> Result<()> {
        let old = state.real(path);
        let renamed = |text: &str| with_column_renamed(text, old.name(), name);
        let properties = &mut Arc::make_mut(&mut state.target.new).properties;
        let checks = self.readers(properties, &old);
        checks.iter().for_each(|(check, _)| drop(properties.0.remove(&Properties::check_key(check))));
        self.alter_once(state, &Alteration::Rename(path.clone(), name.to_owned()))?;

        let Definition { properties, .. } = Arc::make_mut(&mut state.target.new);
        for (check, text) in checks {
            // Levee becomes the author of the new text, so one that had Spark's meaning has to say so.
            let is_foreign = self.dialect_of_stored(&text, &parse_stored(&text)?)? == Dialect::SPARK;
            properties.0.insert(Properties::check_key(&check), renamed(&text) + if is_foreign { SPARKS } else { "" });
        }
        for mut key in properties.keys().filter(|key| key.index.is_some()).collect::<Vec<_>>() {
            key.index.iter_mut().flat_map(|index| index.expressions_mut()).for_each(|text| *text = renamed(text));
            properties.put_key(&key);
        }
        Ok(())
    }

    fn retype_freely(&mut self, state: &mut Altered, path: &ColumnPath, to: &DataType) -> Result<()> {
        let from = Field::at(&state.target.new.columns, &state.real(path).0).map(|field| field.data_type.clone());
        if from.as_ref() == Some(to) {
            return Ok(());
        }
        let needs_rewrite = [Class::UnsupportedTypeChange, Class::WideningOff, Class::RetypeToArray];
        match self.alter_once(state, &Alteration::Retype(path.clone(), to.clone())) {
            Err(refusal)
                if needs_rewrite.contains(&refusal.class)
                    && from.is_some_and(|from| casts_on_assignment(&from, to)) =>
            {
                // The expression sees the row as it was before the statement.
                let along = fields_along(&state.target.new.columns, path);
                let then = along
                    .first()
                    .and_then(|column| state.target.old.columns.iter().find(|old| old.is_same_column(column)));
                let names = [then.ok_or(refusal)?]
                    .into_iter()
                    .chain(&along[1..])
                    .map(|field| Ident::with_quote('"', &field.name));
                let value = Sql::CompoundIdentifier(names.collect());
                self.convert_column(state, path, to, value)
            }
            outcome => outcome,
        }
    }

    fn convert_column(&mut self, state: &mut Altered, path: &ColumnPath, to: &DataType, value: Sql) -> Result<()> {
        self.alter_once(state, &Alteration::Convert(path.clone(), to.clone()))?;
        state.converted.push((fields_along(&state.target.new.columns, path), value));
        Ok(())
    }
}

/// An identity column's sequence takes each type that the column gets.
fn retyped_identities(Redefinition { old, new, .. }: &Redefinition) -> Vec<(String, Counting)> {
    let is_retyped = |column: &&Field| {
        old.columns.iter().any(|then| then.is_same_column(column) && then.data_type != column.data_type)
    };
    let follow = |column: &Field| {
        (
            column.name.clone(),
            Counting::Alter(SequenceOptions {
                data_type: Some(column.data_type.clone()),
                ..SequenceOptions::default()
            }),
        )
    };
    new.columns
        .iter()
        .filter(|column| column.numbering().is_some() && column.identity().is_some())
        .filter(is_retyped)
        .map(follow)
        .collect()
}
