//! Aliases: further names of a column or struct field, by which older programs still find it.
//!
//! They lie in the field's metadata, which other readers ignore. Among siblings each name, real or not, means one
//! field.

use levee_error::{Error, Result, error};
use serde_json::json;

use crate::{ColumnPath, DataType, Field, Shape, Source, find_field, quote_name, same_name};

const ALIASES: &str = "levee.aliases";

/// A statement's use of an alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AliasUse {
    /// The name that it has used.
    pub alias: String,
    /// The real name.
    pub name: String,
}

impl Field {
    /// Its other names.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.metadata
            .get(ALIASES)
            .and_then(|list| list.as_array())
            .into_iter()
            .flatten()
            .filter_map(|name| name.as_str())
    }

    /// Whether this is one of its other names, in any case.
    pub fn has_alias(&self, name: &str) -> bool {
        self.aliases().any(|alias| same_name(alias, name))
    }

    /// What calling it by this name is, if that is an alias.
    pub fn alias_use(&self, name: &str) -> Option<AliasUse> {
        self.has_alias(name).then(|| AliasUse { alias: name.to_owned(), name: self.name.clone() })
    }

    pub(crate) fn set_aliases(&mut self, aliases: Vec<String>) {
        match aliases.is_empty() {
            true => self.metadata.shift_remove(ALIASES),
            false => self.metadata.insert(ALIASES.to_owned(), json!(aliases)),
        };
    }

    pub(crate) fn add_alias(&mut self, alias: &str) {
        self.set_aliases(self.aliases().chain([alias]).map(str::to_owned).collect());
    }

    pub(crate) fn retain_aliases(&mut self, keeps: impl Fn(&str) -> bool) {
        self.set_aliases(self.aliases().filter(|alias| keeps(alias)).map(str::to_owned).collect());
    }

    /// The [plain](Self::plain) field, with its aliases and those inside it.
    pub fn plain_with_aliases(&self) -> Self {
        let mut plain = Self::new(&self.name, self.data_type.plain_with_aliases());
        plain.set_aliases(self.aliases().map(str::to_owned).collect());
        plain
    }

    /// A path under `fields` with real names in place of aliases, and the first alias that it had.
    pub fn real_path(mut fields: &[Self], path: &ColumnPath) -> (ColumnPath, Option<AliasUse>) {
        let (mut real, mut used) = (path.clone(), None);
        for name in &mut real.0 {
            let Some(index) = find_by_any_name(fields, name) else { break };
            if let Some(alias) = fields[index].alias_use(name) {
                name.clone_from(&alias.name);
                used.get_or_insert(alias);
            }
            fields = fields[index].data_type.parts();
        }
        (real, used)
    }
}

impl DataType {
    /// The [plain](Self::plain) type, whose fields still have their aliases.
    pub fn plain_with_aliases(&self) -> Self {
        let mut plain = self.plain();
        for (part, own) in plain.parts_mut().iter_mut().zip(self.parts()) {
            part.data_type = own.data_type.plain_with_aliases();
            part.set_aliases(own.aliases().map(str::to_owned).collect());
        }
        plain
    }
}

/// The position of the field that has this name, or else this alias.
pub fn find_by_any_name(fields: &[Field], name: &str) -> Option<usize> {
    find_field(fields, name).or_else(|| fields.iter().position(|field| field.has_alias(name)))
}

/// The first of some `given` fields, at any depth, that is named by an alias of the field that it fills.
pub fn alias_in_use(targets: &[Field], given: &[Field], sources: &[Source]) -> Option<AliasUse> {
    targets.iter().zip(sources).find_map(|(target, source)| {
        let (index, shape) = source.as_ref()?;
        let inside = || match shape {
            Shape::Parts(parts) => alias_in_use(target.data_type.parts(), given[*index].data_type.parts(), parts),
            Shape::Cast => None,
        };
        target.alias_use(&given[*index].name).or_else(inside)
    })
}

/// The error for a write that gives a column values under two of its names.
pub fn supplied_twice(first: &str, second: &str) -> Error {
    error!(AliasConflict, "`{first}` and `{second}` are two names of one column, and the write gives it both.")
}

/// Refuses a new name for a child of `parent` that is an alias of one of `siblings`.
pub(crate) fn check_not_alias(siblings: &[Field], name: &str, parent: &ColumnPath, table: &str) -> Result<()> {
    let Some(owner) = siblings.iter().find(|sibling| sibling.has_alias(name)) else { return Ok(()) };
    let path = parent.child(name);
    Err(error!(AliasConflict, "{path} is an alias of {}.", quote_name(&owner.name))
        .with_hint(format!("ALTER TABLE {table} DROP ALIAS {path}")))
}

/// Gives each field that `new` has renamed its old name as an alias, if `always` or if the new name was one.
pub(crate) fn keep_old_names(old: &[Field], new: &mut [Field], always: bool) {
    for field in new {
        let Some(before) = old.iter().find(|before| before.is_same_column(field)) else { continue };
        if !same_name(&before.name, &field.name) && (always || before.has_alias(&field.name)) {
            field.add_alias(&before.name);
        }
        let name = field.name.clone();
        field.retain_aliases(|alias| !same_name(alias, &name));
        keep_old_names(before.data_type.parts(), field.data_type.parts_mut(), always);
    }
}

/// Removes each alias that is a sibling's name or an earlier alias. Another program may have added such a sibling.
pub(crate) fn drop_shadowed(fields: &mut [Field]) {
    // delta-rs writes metadata that it does not know back as a string.
    for list in fields.iter_mut().filter_map(|field| field.metadata.get_mut(ALIASES)) {
        if let Some(parsed) = list.as_str().and_then(|text| text.parse().ok()) {
            *list = parsed;
        }
    }
    for index in 0..fields.len() {
        let mut kept: Vec<String> = Vec::new();
        for alias in fields[index].aliases() {
            if find_by_any_name(fields, alias) == Some(index)
                && kept.iter().chain([&fields[index].name]).all(|name| !same_name(name, alias))
            {
                kept.push(alias.to_owned());
            }
        }
        fields[index].set_aliases(kept);
        drop_shadowed(fields[index].data_type.parts_mut());
    }
}

/// Refuses fields among which one's alias is another's name or alias.
pub(crate) fn check_distinct(fields: &[Field], parent: &ColumnPath, table: &str) -> Result<()> {
    for (index, field) in fields.iter().enumerate() {
        if field.aliases().next().is_some() {
            let others = fields.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, other)| other);
            for name in others.flat_map(|other| other.aliases().chain([other.name.as_str()])) {
                check_not_alias(std::slice::from_ref(field), name, parent, table)?;
            }
        }
        if field.data_type.is_nested() {
            check_distinct(field.data_type.parts(), &parent.child(&field.name), table)?;
        }
    }
    Ok(())
}
