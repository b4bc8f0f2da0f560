//! CREATE and ALTER SEQUENCE, and the sequences of serial and identity columns.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, Need, Oid, Owner, Sequence, TableEntry, TableName};
use levee_error::{Error, Notice, Result, error, refuse};
use levee_schema::{
    Alteration, ColumnPath, DataType, Definition, Field, Fit, Identity, Numbering, Privilege, find_by_any_name, fold,
    free_name, no_column,
};
use levee_sql::tree::{Expr as Sql, FunctionArguments};
use levee_sql::{Counting, DefineSequence, Lifetime, Name, SequenceOptions, parse_name, parse_stored};
use levee_store::new_id;

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Tag};
use crate::function::{function_name, plain_arguments};
use crate::typed::Typed;

pub(super) fn generated_always(column: &Field) -> Error {
    error!(GeneratedAlways, "`{}` is GENERATED ALWAYS, and so takes no value but DEFAULT.", column.name)
        .with_hint("Leave it out. An INSERT may say OVERRIDING SYSTEM VALUE.")
}

/// Refuses a load that supplies such a column, unless the input's column at that position `is_allowed`.
pub(super) fn check_generated(fit: &Fit, is_allowed: impl Fn(usize) -> bool) -> Result<()> {
    let is_refused = |(column, source): &(&Field, &levee_schema::Source)| {
        column.identity() == Some(Identity::Always) && source.as_ref().is_some_and(|(input, _)| !is_allowed(*input))
    };
    fit.columns.iter().zip(&fit.sources).find(is_refused).map_or(Ok(()), |(column, _)| Err(generated_always(column)))
}

fn range_of(data_type: &DataType) -> Result<(i64, i64)> {
    Ok(match data_type {
        DataType::Short => (i16::MIN.into(), i16::MAX.into()),
        DataType::Int => (i32::MIN.into(), i32::MAX.into()),
        DataType::Long => (i64::MIN, i64::MAX),
        other => refuse!(InvalidSequence, "A sequence counts in SMALLINT, INT or BIGINT, and not in {other}."),
    })
}

/// A new sequence, or an `old` one after an ALTER. Its owner stays.
fn configured(old: Option<&Sequence>, options: &SequenceOptions) -> Result<Sequence> {
    let data_type = options.data_type.clone().or(old.map(|old| old.data_type.clone())).unwrap_or(DataType::Long);
    let ((least, most), increment) =
        (range_of(&data_type)?, options.increment.or(old.map(|old| old.increment)).unwrap_or(1));
    // A limit that was its type's own follows the type.
    let old_range = old.map(|old| range_of(&old.data_type)).transpose()?;
    let old_min = old.zip(old_range).map(|(old, (limit, _))| if old.min == limit { least } else { old.min });
    let old_max = old.zip(old_range).map(|(old, (_, limit))| if old.max == limit { most } else { old.max });
    let min = options.min.unwrap_or(old_min).unwrap_or(if increment > 0 { 1 } else { least });
    let max = options.max.unwrap_or(old_max).unwrap_or(if increment > 0 { most } else { -1 });
    let start = options.start.or(old.map(|old| old.start)).unwrap_or(if increment > 0 { min } else { max });
    let cache = options.cache.or(old.map(|old| old.cache)).unwrap_or(1);
    let (counter, first) = match (options.restart, old) {
        (None, Some(old)) => (old.counter, old.first),
        (restart, _) => (new_id(), restart.flatten().unwrap_or(start)),
    };
    if increment == 0 || cache < 1 {
        refuse!(InvalidSequence, "A sequence's INCREMENT cannot be 0, and its CACHE is at least 1.");
    } else if min >= max || min < least || max > most {
        refuse!(InvalidSequence, "A sequence of {data_type} cannot count from {min} to {max}.");
    } else if let Some(outside) =
        [Some(start), options.restart.flatten()].into_iter().flatten().find(|value| !(min..=max).contains(value))
    {
        refuse!(InvalidSequence, "A sequence cannot start at {outside}, since it counts from {min} to {max}.");
    }
    let (cycles, owner) =
        (options.cycles.or(old.map(|old| old.cycles)).unwrap_or(false), old.and_then(|old| old.owner.clone()));
    Ok(Sequence { data_type, start, increment, min, max, cycles, cache, counter, first, owner })
}

/// A sequence's entry after an ALTER that leaves its owner.
pub(super) fn with_options(entry: &TableEntry, options: &SequenceOptions) -> Result<TableEntry> {
    let Some(old) = entry.sequence() else { refuse!(WrongObjectType, "{} is not a sequence.", entry.name) };
    Ok(TableEntry { kind: Kind::Sequence(Arc::new(configured(Some(old), options)?)), ..entry.clone() })
}

/// The name in a default that is nothing but `nextval('name')`.
fn counted_by(default: &str) -> Option<Name> {
    fn text_of(value: &Sql) -> Option<String> {
        match value {
            Sql::Nested(inner) | Sql::Cast { expr: inner, .. } => text_of(inner),
            Sql::Value(literal) => literal.value.clone().into_string(),
            _ => None,
        }
    }
    let mut value = parse_stored(default).ok()?;
    while let Sql::Nested(inner) = value {
        value = *inner;
    }
    let Sql::Function(call) = value else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [argument] = plain_arguments(&list.args).ok()?[..] else { return None };
    parse_name(&text_of(argument)?).ok().filter(|_| function_name(&call.name).is_ok_and(|name| name == "nextval"))
}

impl Binder<'_> {
    pub(super) fn define_sequence(
        &mut self,
        DefineSequence { name, creates, may_skip, options }: &DefineSequence,
    ) -> Result<(Action, Tag)> {
        let tag = Tag::plain(if creates.is_some() { "CREATE SEQUENCE" } else { "ALTER SEQUENCE" });
        let name =
            creates.map_or_else(|| self.table_name(name), |lifetime| self.search_path().new_table(name, lifetime))?;
        if creates.is_some() { self.access_new(&name, false) } else { self.access(&name, Need::Ownership) }?;
        if *may_skip && self.transaction.exists(&name) == creates.is_some() {
            let state = if creates.is_some() { "already exists" } else { "does not exist" };
            self.notices.push(Notice::new(format!("{name} {state}. Skipped.")));
            return Ok((Action::Nothing, tag));
        }
        let mut entry = match creates {
            Some(_) => TableEntry::new(
                self.transaction.names().free_oid(),
                name,
                Kind::Sequence(configured(None, options)?.into()),
            ),
            None => with_options(self.transaction.entry(&name)?, options)?,
        };
        if let (Some(owner), Kind::Sequence(sequence)) = (&options.owner, &mut entry.kind) {
            if sequence.owner.as_ref().is_some_and(|owner| owner.is_identity) {
                refuse!(Unsupported, "{} belongs to an identity column, and cannot get another owner.", entry.name);
            }
            Arc::make_mut(sequence).owner =
                owner.as_ref().map(|(table, column)| self.owning_column(&entry.name, table, column)).transpose()?;
        }
        let edit = if creates.is_some() { Edit::Create(entry) } else { Edit::Redefine(entry) };
        Ok((Action::Catalog(CatalogChange::Edit(edit.into())), tag))
    }

    fn owning_column(&mut self, sequence: &TableName, table: &Name, column: &str) -> Result<Owner> {
        self.access(&self.table_name(table)?, Need::Ownership)?;
        let table = self.delta_table(table)?;
        let (name, columns) = (&table.entry.name, &table.draft.definition().columns);
        if name.schema.key() != sequence.schema.key() {
            refuse!(WrongState, "{sequence} can belong only to a table in its own schema.");
        }
        let position =
            find_by_any_name(columns, column).ok_or_else(|| no_column(column, columns, &name.to_string()))?;
        Ok(Owner { table: table.entry.oid, column: columns[position].physical_name().to_owned(), is_identity: false })
    }

    /// A sequence as the statement leaves it.
    fn sequence(&self, oid: Oid) -> Option<TableEntry> {
        let own = |edit: &Edit| match edit {
            Edit::Create(entry) | Edit::Redefine(entry) if entry.oid == oid => Some(entry.clone()),
            _ => None,
        };
        self.edits.iter().rev().find_map(own).or_else(|| self.transaction.by_oid(oid).cloned())
    }

    pub(super) fn sequence_of(&self, column: &Field, numbering: Numbering) -> Result<TableEntry> {
        self.sequence(numbering.sequence).filter(|entry| entry.sequence().is_some()).ok_or_else(|| {
            error!(InvalidDefault, "The sequence that numbers `{}` is not in this warehouse.", column.name)
                .with_hint("Give the column a value, or another default.")
        })
    }

    /// A call that gives a column its next number.
    pub(super) fn next_number(&self, column: &Field, numbering: Numbering) -> Result<Typed> {
        Ok(Typed::new(
            self.connection.numbers_of(self.sequence_of(column, numbering)?).call(Vec::new()),
            DataType::Long,
        ))
    }

    /// Turns each default that is a call of `nextval` into the note that Levee keeps of such a column.
    pub(super) fn note_sequences(&mut self, table: &TableName, mut definition: Definition) -> Result<Definition> {
        for column in &mut definition.columns {
            let Some(written) = column.default().and_then(counted_by) else { continue };
            self.access_each(&written, &[Privilege::Usage])?;
            let entry = self.transaction.entry(&self.table_name(&written)?)?;
            if entry.sequence().is_none() {
                refuse!(WrongObjectType, "{} is not a sequence.", entry.name);
            } else if entry.name.schema.is_temporary() && !table.schema.is_temporary() {
                refuse!(TemporaryReference, "{table} would outlive {}, which numbers it.", entry.name);
            } else if !column.data_type.is_number() && !column.data_type.is_text() {
                refuse!(InvalidDefault, "A sequence cannot fill `{}`, which is {}.", column.name, column.data_type);
            }
            column.set_numbering(column.numbering().or(Some(Numbering { sequence: entry.oid, identity: None })));
            column.set_default(None);
        }
        Ok(definition)
    }

    /// A definition after what a statement says of how a column is numbered. The sequence's edit is noted.
    pub(super) fn with_numbering(
        &mut self,
        (table, oid): (&TableName, Oid),
        definition: &Definition,
        name: &str,
        counting: &Counting,
    ) -> Result<Definition> {
        let columns = &definition.columns;
        let column =
            &columns[find_by_any_name(columns, name).ok_or_else(|| no_column(name, columns, &table.to_string()))?];
        let present = column.numbering().filter(|numbering| numbering.identity.is_some());
        let numbering = match (counting, present) {
            (Counting::Add(..), _) if column.has_default() => {
                refuse!(WrongState, "`{name}` already has a default or an identity.")
            }
            (Counting::Add(..), _) if column.nullable => {
                refuse!(WrongState, "`{name}` must be NOT NULL before it gets an identity.")
            }
            (Counting::Add(identity, options), _) => {
                let owner =
                    Owner { table: oid, column: column.physical_name().to_owned(), is_identity: identity.is_some() };
                Some(Numbering { sequence: self.new_sequence(table, column, owner, options)?, identity: *identity })
            }
            _ if column.delta_identity().is_some() => {
                refuse!(Unsupported, "`{name}` counts as Databricks has defined it, and takes only SYNC IDENTITY.")
            }
            (Counting::Drop(true), None) => return Ok(definition.clone()),
            (_, None) => refuse!(WrongState, "`{name}` is not an identity column."),
            (Counting::Drop(_), Some(_)) => None,
            (Counting::Set(identity), Some(present)) => Some(Numbering { identity: Some(*identity), ..present }),
            (Counting::Alter(options), Some(present)) => {
                self.edits.push(Edit::Redefine(with_options(&self.sequence_of(column, present)?, options)?));
                Some(present)
            }
        };
        definition.altered(
            &Alteration::Number(ColumnPath::of(&column.name), numbering),
            &[],
            &table.to_string(),
            self.notices,
        )
    }

    fn new_sequence(
        &mut self,
        table: &TableName,
        column: &Field,
        owner: Owner,
        options: &SequenceOptions,
    ) -> Result<Oid> {
        let in_schema = |name: &str| TableName { name: name.to_owned(), ..table.clone() };
        let is_own = |name: &TableName| {
            self.edits.iter().any(|edit| matches!(edit, Edit::Create(entry) if entry.name.key() == name.key()))
        };
        let is_taken = |name: &str| self.transaction.exists(&in_schema(name)) || is_own(&in_schema(name));
        let name = match &options.name {
            Some(name) if name.0.len() > 1 => self.search_path().new_table(name, Lifetime::Lasting)?,
            Some(name) => in_schema(name.last()),
            None => in_schema(&free_name(&format!("{}_{}_seq", table.name, fold(&column.name)), is_taken)),
        };
        if name.schema.key() != table.schema.key() || options.owner.is_some() {
            refuse!(
                WrongState,
                "The sequence of `{}` belongs to that column, and lies in its table's schema.",
                column.name
            );
        }
        let options = SequenceOptions { data_type: Some(column.data_type.clone()), ..options.clone() };
        let kind = Kind::Sequence(Arc::new(Sequence { owner: Some(owner), ..configured(None, &options)? }));
        let oid = self.transaction.names().free_oid();
        self.edits.push(Edit::Create(TableEntry::new(oid, name, kind)));
        Ok(oid)
    }
}
