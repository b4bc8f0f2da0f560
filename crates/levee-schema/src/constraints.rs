//! Adding, renaming and dropping a table's CHECK constraints, keys and indexes, which share one set of names.

use levee_error::{Error, Notice, Result, error, refuse, suggestion};

use crate::{Definition, Key, KeyKind, Properties, same_name};

/// What whoever adds a key is told, unless it is enforced.
pub(crate) fn unenforced(key: &Key) -> Option<Notice> {
    let Key { name, kind, enforced, .. } = key;
    match kind {
        _ if *enforced => None,
        KeyKind::Index => Some(Notice::new(format!(
            "The index `{name}` is recorded, and nothing is built. Later files carry Bloom filters for its columns."
        ))),
        _ => Some(Notice::warning(
            format!("The {} `{name}` is recorded, and not enforced.", kind.keywords()),
            Some("Write ENFORCED after it, or SET levee.dialect = postgres.".to_owned()),
        )),
    }
}

impl Definition {
    /// Whether a CHECK constraint, a key or an index has this name.
    pub fn has_constraint(&self, name: &str) -> bool {
        self.properties.constraint_names().any(|known| same_name(&known, name))
    }

    pub(crate) fn check_unused(&self, name: &str, table: &str) -> Result<()> {
        if self.has_constraint(name) {
            refuse!(ConstraintExists, "{table} already has the constraint `{name}`.");
        }
        Ok(())
    }

    fn no_constraint(&self, name: &str, table: &str) -> Error {
        let nearest = suggestion(name, self.properties.constraint_names());
        error!(ConstraintNotFound, "{table} has no constraint `{name}`.{nearest}")
    }

    pub(crate) fn add_check(&mut self, name: &str, expression: &str, table: &str) -> Result<()> {
        self.check_unused(name, table)?;
        self.properties.0.insert(Properties::check_key(name), expression.to_owned());
        Ok(())
    }

    pub(crate) fn drop_constraint(&mut self, name: &str, table: &str) -> Result<()> {
        let was_there =
            self.properties.0.remove(&Properties::check_key(name)).is_some() || self.properties.remove_key(name);
        if was_there { Ok(()) } else { Err(self.no_constraint(name, table)) }
    }

    pub(crate) fn rename_constraint(&mut self, old: &str, new: &str, table: &str) -> Result<()> {
        let (key, check) =
            (self.properties.key(old), self.properties.get(&Properties::check_key(old)).map(str::to_owned));
        self.drop_constraint(old, table)?;
        self.check_unused(new, table)?;
        key.into_iter().for_each(|key| self.properties.put_key(&Key { name: new.to_owned(), ..key }));
        check.map_or(Ok(()), |expression| self.add_check(new, &expression, table))
    }

    /// The caller checks the rows.
    pub(crate) fn mark_valid(&mut self, name: &str, table: &str) -> Result<()> {
        match self.properties.key(name) {
            Some(key) if key.enforced => self.properties.put_key(&Key { not_valid: false, ..key }),
            Some(_) => refuse!(WrongState, "`{name}` is only recorded. To check it, add it again with ENFORCED."),
            None if self.has_constraint(name) => {}
            None => return Err(self.no_constraint(name, table)),
        }
        Ok(())
    }
}
