//! Carrying a transaction across a concurrent change of an online table's definition.
//!
//! ```text
//!            ┌──▶ theirs (committed) ──┐
//! base ──────┤                         ├──▶ Carry: theirs, with our changes made again
//!            └──▶ ours (staged) ───────┘
//! ```
//!
//! A file that was written under `ours` is like any older file of the table, so most changes ask nothing of it. A
//! [`Carry`] says what the others do ask: a default to fill in, a constraint to check, or a new physical name.

use std::collections::BTreeSet;

use levee_error::{Class, Result};

use crate::mapping::renumber;
use crate::rebase::{Rebase, clash, three_way};
use crate::{Change, ChangeKind, ColumnPath, Definition, Field, KeyKind, diff, pair_columns};

/// What Delta notes in the metadata of a generated or an identity column.
const COMPUTED: [&str; 3] = ["delta.generationExpression", "delta.identity.start", "delta.identity.step"];

/// Gives the paths that a CHECK constraint's text mentions.
pub type Mentions<'a> = &'a dyn Fn(&str) -> Result<Vec<ColumnPath>>;

/// How a transaction commits after a change that it has not seen.
#[derive(Debug)]
pub struct Carry {
    /// The table's definition once it has.
    pub definition: Definition,
    /// The transaction's own definition, in which a column that both have added has the other's physical name.
    pub ours: Definition,
    /// Whether a column that it has added has another physical name, id or type now than in its files.
    pub rewrites_files: bool,
    /// The columns that are new to it and have a default, by position.
    pub defaults: Vec<usize>,
    /// Whether its rows have to be checked again.
    pub checks_rows: bool,
    /// The ids of the columns and fields in which it has put a value.
    pub filled: BTreeSet<i64>,
    /// The ids of those that were dropped before it began, and are back.
    pub returned: Vec<i64>,
}

impl Definition {
    /// Whether a commit that goes from `older` to this lets writers and streams go on, as far as the two tell.
    pub fn is_online_change_from(&self, older: &Self) -> bool {
        let settings = |of: &Self| {
            let properties = &of.properties;
            let of_rows = (properties.append_only(), properties.row_tracking(), properties.conflicts_by_row());
            (properties.is_online(), properties.mapping(), properties.change_data_feed(), of_rows)
        };
        fn computed(of: &Definition) -> BTreeSet<(&str, &str, String)> {
            let rules = of.columns.iter().flat_map(|column| COMPUTED.map(|key| (column, key)));
            rules
                .filter_map(|(column, key)| Some((column.physical_name(), key, column.metadata.get(key)?.to_string())))
                .collect()
        }
        self.properties.is_online()
            && settings(self) == settings(older)
            && computed(self) == computed(older)
            && self.reads_files_of(older)
    }

    /// Whether a row that `older` has accepted may break a constraint of this definition.
    pub fn is_stricter_than(&self, older: &Self, mentions: Mentions<'_>) -> Result<bool> {
        let changes = diff(&older.columns, &self.columns);
        let is_required = |change: &Change| match (change.kind, Field::at(&self.columns, &change.path.0)) {
            (ChangeKind::Nullability, Some(field)) => !field.nullable,
            (ChangeKind::Add, Some(field)) => demands_value(field),
            _ => false,
        };
        Ok(changes.iter().any(is_required) || !self.checks_since(older, mentions)?.is_empty())
    }

    /// The name and text of each CHECK that `older` lacks, or in which a name has another meaning or type there.
    pub fn checks_since(&self, older: &Self, mentions: Mentions<'_>) -> Result<Vec<(&str, &str)>> {
        let (changes, mut new) = (diff(&older.columns, &self.columns), Vec::new());
        for check in self.properties.checks() {
            new.extend((!means_the_same(check, older, &changes, mentions)?).then_some(check));
        }
        Ok(new)
    }

    /// Makes again, on top of `theirs`, the changes that lead from `base` to this definition. `filled` has the ids of
    /// the columns and fields in which the transaction has put a value.
    ///
    /// Fails with `MetadataChanged` if the two cannot both stand.
    pub fn carry(&self, base: &Self, theirs: &Self, filled: &BTreeSet<i64>, mentions: Mentions<'_>) -> Result<Carry> {
        let mut ours = self.clone();
        let mut rebase = Rebase::new(base, theirs, filled);
        let columns = rebase.fields(&base.columns, &mut ours.columns, &theirs.columns, &ColumnPath::default())?;
        let definition = match self == base {
            true => theirs.clone(),
            false => merged(base, &ours, theirs, columns, mentions)?,
        };
        let is_unseen = pair_columns(&ours.columns, &definition.columns).into_iter().map(|source| source.is_none());
        let defaults = definition.columns.iter().zip(is_unseen).map(|(new, unseen)| unseen && new.has_default());
        let (known, last_known) = (Field::ids(&base.columns), base.properties.max_column_id());
        Ok(Carry {
            rewrites_files: rebase.rewrites_files,
            defaults: defaults.enumerate().filter_map(|(position, has_one)| has_one.then_some(position)).collect(),
            checks_rows: definition.is_stricter_than(&ours, mentions)?,
            filled: filled.range(..=last_known).copied().chain(rebase.shared).collect(),
            returned: Field::ids(&theirs.columns)
                .range(..=last_known)
                .filter(|id| !known.contains(id))
                .copied()
                .collect(),
            definition,
            ours,
        })
    }
}

/// Whether NULL is no value for it. It is none for a struct with a NOT NULL field.
fn demands_value(field: &Field) -> bool {
    !field.nullable || (field.data_type.is_struct() && field.data_type.parts().iter().any(demands_value))
}

/// Whether `older` has this CHECK, and none of the `changes` since has given one of its names another meaning.
fn means_the_same(check: (&str, &str), older: &Definition, changes: &[Change], mentions: Mentions<'_>) -> Result<bool> {
    let is_touched = |path: &ColumnPath| changes.iter().any(|change| change.affects_readers_of(path));
    Ok(older.properties.checks().any(|known| known == check)
        && (changes.is_empty() || !mentions(check.1)?.iter().any(is_touched)))
}

/// The whole definition around columns that are merged already.
fn merged(
    base: &Definition,
    ours: &Definition,
    theirs: &Definition,
    columns: Vec<Field>,
    mentions: Mentions<'_>,
) -> Result<Definition> {
    if ours.properties.mapping() != base.properties.mapping() {
        return Err(clash("changed the schema or properties, while this transaction turns column mapping on"));
    }
    let comment = three_way(&base.comment, &ours.comment, &theirs.comment).clone();
    let clustering = three_way(&base.clustering, &ours.clustering, &theirs.clustering).clone();
    let mut new = Definition { columns, comment, clustering, ..theirs.clone() };
    new.follow_names_of(theirs);

    // Our keys name our columns, and so first take the names that those have in the end.
    let mut renamed = Definition { columns: new.columns.clone(), ..ours.clone() };
    renamed.follow_names_of(ours);
    let keys: BTreeSet<_> = base.properties.0.keys().chain(ours.properties.0.keys()).collect();
    for key in keys.into_iter().filter(|key| ours.properties.get(key) != base.properties.get(key)) {
        if base.properties.get(key).is_none() && theirs.properties.has_constraint_at(key) {
            return Err(clash("added a constraint of the same name"));
        }
        match renamed.properties.get(key) {
            Some(value) => new.properties.0.insert(key.clone(), value.to_owned()),
            None => new.properties.0.remove(key),
        };
    }
    new.properties.raise_max_column_id(theirs.properties.max_column_id());
    if new.properties.keys().filter(|key| key.kind == KeyKind::Primary).count() > 1 {
        return Err(clash("added another primary key"));
    }
    for (name, text) in new.properties.checks() {
        let holds_for =
            |side: &Definition| means_the_same((name, text), side, &diff(&side.columns, &new.columns), mentions);
        if !holds_for(ours)? && !holds_for(theirs)? {
            return Err(clash(format_args!("and this one disagree on a column of the constraint `{name}`")));
        }
    }
    let (last_known, mut max_id) = (base.properties.max_column_id(), new.properties.max_column_id());
    if theirs.properties.max_column_id() > last_known {
        renumber(&mut new.columns, last_known, &theirs.columns, &mut max_id);
        new.properties.raise_max_column_id(max_id);
    }
    match new.validate("the table") {
        Err(invalid) if invalid.class != Class::LimitExceeded => {
            Err(clash("changed the schema so that this transaction's change no longer fits")
                .with_detail(&invalid.message))
        }
        outcome => outcome.map(|()| new),
    }
}
