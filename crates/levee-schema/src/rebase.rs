//! Making one transaction's changes to the columns again, on top of another's.
//!
//! A column that both knew is found by its physical name, and each of its attributes comes from the side that has
//! changed it. A column that both have added is found by its name, and becomes one.

use std::collections::BTreeSet;

use levee_error::{Error, Result, error};
use serde_json::Value;

use crate::diff::moved;
use crate::pairing::counterpart;
use crate::widen::{record_widenings, widens_by_evolution};
use crate::{ColumnPath, DataType, Definition, Field, find_by_any_name};

pub(crate) struct Rebase<'a> {
    filled: &'a BTreeSet<i64>,
    widens: bool,
    /// The highest column ids that had been given out in the base, and have been now.
    last_ids: (i64, i64),
    /// Whether a column that we have added is stored otherwise now.
    pub rewrites_files: bool,
    /// The ids of the columns and fields that both have added.
    pub shared: BTreeSet<i64>,
}

pub(crate) fn clash(what: impl std::fmt::Display) -> Error {
    error!(MetadataChanged, "A concurrent commit {what}.").with_hint("Run the transaction again.")
}

/// Our value if we have changed it, and otherwise theirs.
pub(crate) fn three_way<T: PartialEq>(base: T, ours: T, theirs: T) -> T {
    if ours == base { theirs } else { ours }
}

/// The same for what only one side may change.
fn one_sided<T: PartialEq>([base, ours, theirs]: [T; 3], verb: &str, path: &ColumnPath) -> Result<T> {
    if ours != base && theirs != base {
        return Err(clash(format_args!("{verb} {path}, and so does this transaction")));
    }
    Ok(three_way(base, ours, theirs))
}

impl<'a> Rebase<'a> {
    pub(crate) fn new(base: &Definition, theirs: &Definition, filled: &'a BTreeSet<i64>) -> Self {
        Self {
            filled,
            widens: theirs.properties.type_widening(),
            last_ids: (base.properties.max_column_id(), theirs.properties.max_column_id()),
            rewrites_files: false,
            shared: BTreeSet::new(),
        }
    }

    /// The fields of one struct. In `ours`, each that both have added gets their physical name.
    pub(crate) fn fields(
        &mut self,
        base: &[Field],
        ours: &mut [Field],
        theirs: &[Field],
        parent: &ColumnPath,
    ) -> Result<Vec<Field>> {
        let (we_moved, they_moved) = (moved(base, ours), moved(base, theirs));
        let mut merged = theirs.to_vec();
        for (position, old) in base.iter().enumerate() {
            let path = parent.child(&old.name);
            let at = merged.iter().position(|field| field.is_same_column(old));
            match (ours.iter_mut().find(|field| field.is_same_column(old)), at) {
                (Some(own), Some(at)) => {
                    one_sided([false, we_moved[position], they_moved[position]], "moved", &path)?;
                    merged[at] = self.field(old, own, &merged[at], &path)?;
                }
                (None, Some(at)) if merged[at] == *old && !they_moved[position] => drop(merged.remove(at)),
                (None, Some(_)) => return Err(clash(format_args!("changed {path}, which this transaction drops"))),
                (None, None) => return Err(clash(format_args!("dropped {path}, and so does this transaction"))),
                (Some(own), None) if own != old || we_moved[position] => {
                    return Err(clash(format_args!("dropped {path}, which this transaction changes")));
                }
                (Some(_), None) if old.id().is_some_and(|id| self.filled.contains(&id)) => {
                    return Err(clash(format_args!("dropped {path}, in which this transaction has put a value")));
                }
                (Some(_), None) => {}
            }
        }
        let last_known = ours.iter().rposition(|own| counterpart(base, own).is_some());
        for index in 0..ours.len() {
            let field = match base.iter().position(|old| old.is_same_column(&ours[index])) {
                Some(position) if we_moved[position] => take(&mut merged, &ours[index]),
                Some(_) => None,
                None => self.added(&mut ours[index], &mut merged, (base, theirs), parent)?,
            };
            let place_of = |own: &Field| merged.iter().position(|field| field.is_same_column(own));
            let place = match last_known.is_none_or(|last| index > last) {
                true => merged.len(),
                false => ours[..index].iter().rev().find_map(place_of).map_or(0, |before| before + 1),
            };
            merged.splice(place..place, field);
        }
        Ok(merged)
    }

    /// A field that both knew.
    fn field(&mut self, base: &Field, ours: &mut Field, theirs: &Field, path: &ColumnPath) -> Result<Field> {
        if ours == base && theirs == base {
            return Ok(base.clone());
        }
        let is_alike = base.data_type.nests_like(&ours.data_type) && base.data_type.nests_like(&theirs.data_type);
        let data_type = match is_alike {
            true => self.parts(base.data_type.parts(), &mut ours.data_type, &theirs.data_type, path)?,
            false => one_sided([&base.data_type, &ours.data_type, &theirs.data_type], "retyped", path)?.clone(),
        };
        // A column that was void may have become a struct, whose fields are ours and have ids.
        self.note_ids(if is_alike { &[] } else { ours.data_type.parts() });
        Ok(Field {
            name: one_sided([&base.name, &ours.name, &theirs.name], "renamed", path)?.clone(),
            nullable: three_way(base.nullable, ours.nullable, theirs.nullable),
            data_type,
            metadata: metadata(base, ours, theirs),
        })
    }

    fn parts(&mut self, base: &[Field], ours: &mut DataType, theirs: &DataType, path: &ColumnPath) -> Result<DataType> {
        Ok(theirs.with_parts(self.fields(base, ours.parts_mut(), theirs.parts(), path)?))
    }

    /// A field that we have added, unless it becomes one with a field of `merged` that they have added.
    fn added(
        &mut self,
        ours: &mut Field,
        merged: &mut [Field],
        (base, theirs): (&[Field], &[Field]),
        parent: &ColumnPath,
    ) -> Result<Option<Field>> {
        let path = parent.child(&ours.name);
        if ours.id().is_some_and(|id| id <= self.last_ids.0) {
            return Err(clash(format_args!("changed the schema, while this transaction brings {path} back")));
        }
        let Some(shared) = find_by_any_name(merged, &ours.name).map(|index| &mut merged[index]) else {
            self.note_ids(std::slice::from_ref(ours));
            return Ok(Some(ours.clone()));
        };
        if counterpart(base, shared).is_some() || counterpart(theirs, shared).is_none() {
            return Err(clash(format_args!("gave another column the name {path}, which this transaction adds")));
        }
        let before = shared.clone();
        shared.data_type = self.shared_type(&mut ours.data_type, &before.data_type, &path)?;
        shared.nullable &= ours.nullable;
        shared.set_comment(ours.comment().or(before.comment()));
        shared.set_default(ours.default().or(before.default()));
        for alias in ours.aliases().filter(|alias| !before.has_alias(alias)) {
            shared.add_alias(alias);
        }
        if !before.data_type.is_struct() {
            record_widenings(std::slice::from_ref(&before), std::slice::from_mut(shared));
        }
        self.rewrites_files |= ours.physical_name() != before.physical_name();
        self.shared.extend(Field::ids(std::slice::from_ref(&before)));
        ours.store_as(&before);
        Ok(None)
    }

    fn shared_type(&mut self, ours: &mut DataType, theirs: &DataType, path: &ColumnPath) -> Result<DataType> {
        let widens =
            |from: &DataType, to: &DataType| *from == DataType::Void || (self.widens && widens_by_evolution(from, to));
        if ours.is_struct() && theirs.is_struct() {
            self.parts(&[], ours, theirs, path)
        } else if ours.nests_like(theirs) {
            let mut shared = theirs.clone();
            for (part, own) in shared.parts_mut().iter_mut().zip(ours.parts_mut()) {
                part.data_type = self.shared_type(&mut own.data_type, &part.data_type, &path.child(&part.name))?;
            }
            Ok(shared)
        } else if ours == theirs || widens(theirs, ours) {
            self.note_ids(ours.parts());
            Ok(ours.clone())
        } else if widens(ours, theirs) {
            self.rewrites_files = true;
            Ok(theirs.clone())
        } else {
            Err(clash(format_args!("added {path} as {theirs}, and this transaction adds it as {ours}")))
        }
    }

    /// Takes note of fields that stay ours. If they have given out ids meanwhile, ours will get others.
    fn note_ids(&mut self, added: &[Field]) {
        self.rewrites_files |= self.last_ids.1 > self.last_ids.0 && !Field::ids(added).is_empty();
    }
}

fn take(fields: &mut Vec<Field>, wanted: &Field) -> Option<Field> {
    fields.iter().position(|field| field.is_same_column(wanted)).map(|index| fields.remove(index))
}

/// Key by key. A list, such as that of the aliases, gains and loses what it does on either side.
fn metadata(base: &Field, ours: &Field, theirs: &Field) -> serde_json::Map<String, Value> {
    let mut merged = theirs.metadata.clone();
    for key in base.metadata.keys().chain(ours.metadata.keys()) {
        let [old, own, other] = [base, ours, theirs].map(|side| side.metadata.get(key));
        let value = if own.or(old).is_some_and(Value::is_array) {
            let [old, own, other] =
                [old, own, other].map(|list| list.and_then(Value::as_array).map_or(&[][..], |list| list));
            let kept = other.iter().filter(|item| own.contains(item) || !old.contains(item));
            let list: Vec<_> =
                kept.chain(own.iter().filter(|item| !old.contains(item) && !other.contains(item))).cloned().collect();
            (!list.is_empty()).then(|| list.into())
        } else {
            three_way(old, own, other).cloned()
        };
        match value {
            Some(value) => merged.insert(key.clone(), value),
            None => merged.shift_remove(key),
        };
    }
    merged
}
